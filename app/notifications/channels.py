"""Sending one message by Standard Webhooks, Alertmanager or Apprise."""

from functools import cache
from typing import Any

import httpx

from faultwatch.app.db.database import to_json
from faultwatch.app.notifications.message import Message, details, headline
from faultwatch.app.times import SECOND, format_time, to_datetime

TIMEOUT_SECONDS = 10
# Alertmanager resolves an alert that is not repeated, so each says how long it is good for.
ALERT_LIFE = 600 * SECOND


class DeliveryError(Exception):
    """Its text never holds the URL, which may hold a secret."""

    def __init__(self, reason: str, status: int | None = None) -> None:
        super().__init__(reason)
        self.status = status


def send(destination: Any, message: Message, now: int) -> None:
    try:
        _CHANNELS[destination.kind](destination, message, now)
    except DeliveryError:
        raise
    except (
        Exception
    ) as error:  # Apprise alone has a hundred plug-ins, each with its own ways to fail
        raise DeliveryError(
            f"The receiver could not be reached ({type(error).__name__})."
        ) from None


def _webhook(destination: Any, message: Message, now: int) -> None:
    from standardwebhooks import Webhook

    alarms = [alarm | {"url": message.link(alarm)} for alarm in message.alarms]
    data = {"title": message.title, "text": message.text, "alarms": alarms}
    body = to_json(
        {"type": f"alarm.{message.event}", "timestamp": format_time(message.created), "data": data}
    )
    signature = Webhook(destination.secret).sign(message.id, to_datetime(now), body.decode())
    headers = {
        "webhook-id": message.id,
        "webhook-timestamp": str(now // SECOND),
        "webhook-signature": signature,
    }
    _post(destination.url, body, headers)


def _alertmanager(destination: Any, message: Message, now: int) -> None:
    alerts = [
        {
            # Labels are the alert's identity, so whatever changes goes in annotations.
            "labels": {
                "alertname": "FaultwatchTest" if message.event == "test" else "FaultwatchAlarm",
                **{name: str(alarm[name]) for name in ("asset", "kind")},
                "alarm": str(alarm["id"]),
            },
            "annotations": {
                "summary": headline(alarm),
                "description": details(alarm),
                **{name: alarm[name] for name in ("priority", "area") if alarm.get(name)},
                **{name: f"{alarm[name]:.3g}" for name in ("score", "peak_score") if alarm[name]},
            },
            "startsAt": min(alarm["created"], format_time(now)),
            "endsAt": format_time(
                now if alarm["end"] or alarm["shelved_until"] else now + ALERT_LIFE
            ),
            "generatorURL": message.link(alarm),
        }
        for alarm in message.alarms
    ]
    base = destination.url.rstrip("/").removesuffix("/api/v2/alerts")
    _post(f"{base}/api/v2/alerts", to_json(alerts), {})


def _apprise(destination: Any, message: Message, now: int) -> None:
    import apprise

    kind = apprise.NotifyType.SUCCESS if message.event == "cleared" else apprise.NotifyType.WARNING
    # Saying that the body is text makes Apprise escape it for services that take HTML.
    text = apprise.NotifyFormat.TEXT
    if not apprise.Apprise(destination.url).notify(
        message.text, message.title, kind, body_format=text
    ):
        raise DeliveryError("The service refused the message, or could not be reached.")


@cache
def _client() -> httpx.Client:
    return httpx.Client(timeout=TIMEOUT_SECONDS, headers={"content-type": "application/json"})


def _post(url: str, body: bytes, headers: dict[str, str]) -> None:
    # Streamed, so that the receiver's answer is never read: only its status matters.
    with _client().stream("POST", url, content=body, headers=headers) as response:
        if not response.is_success:
            raise DeliveryError(
                f"The receiver answered {response.status_code}.", response.status_code
            )


_CHANNELS = {"webhook": _webhook, "alertmanager": _alertmanager, "apprise": _apprise}
