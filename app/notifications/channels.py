"""Sending a message by Standard Webhooks, Alertmanager or Apprise."""

import re
from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import replace
from functools import cache, partial
from typing import Any

import httpx

from faultwatch.app.db.database import to_json
from faultwatch.app.notifications.message import Message, details, headline
from faultwatch.app.times import SECOND, format_time, to_datetime

# A receiver that has taken a message and is slow to say so would get it again and again.
LONGEST_SECONDS = 60
# Alertmanager resolves an alert that is not repeated, so each says how long it is good for.
ALERT_LIFE = 600 * SECOND
# It takes an end that is ahead of its own clock for an alert that still fires, so ends are dated back.
CLOCK_ERROR = 60 * SECOND
# Of the alarms in one body. With its text, that stays under the 20 kB that Standard Webhooks advises.
ALARMS_BYTES = 12_000

Part = Callable[[], None]


class DeliveryError(Exception):
    """Its text never holds the URL, which may hold a secret."""

    def __init__(self, reason: str, status: int | None = None) -> None:
        super().__init__(reason)
        self.status = status


def parts(destination: Any, message: Message, now: int) -> dict[str, Part]:
    """The calls that deliver a message, by "recipient/number". Each may fail and be repeated alone."""
    if destination.kind == "apprise":
        return {
            f"{who}/{number}": part
            for who, service in enumerate(_recipients(destination.url))
            for number, part in enumerate(_apprise_parts(service, message))
        }
    send = _webhook if destination.kind == "webhook" else _alertmanager
    pieces = enumerate(message.split(ALARMS_BYTES))
    return {f"0/{number}": partial(send, destination, piece, now) for number, piece in pieces}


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
            "startsAt": min(alarm["created"], format_time(now - CLOCK_ERROR)),
            "endsAt": format_time(
                now - CLOCK_ERROR if alarm["end"] or alarm["shelved_until"] else now + ALERT_LIFE
            ),
            "generatorURL": message.link(alarm),
        }
        for alarm in message.alarms
    ]
    base = destination.url.rstrip("/").removesuffix("/api/v2/alerts")
    _post(f"{base}/api/v2/alerts", to_json(alerts), {})


def _recipients(url: str) -> Iterator[Any]:
    """Apprise's service for each recipient by itself, since it reports only whether all succeeded."""
    import apprise

    service: Any
    for service in apprise.Apprise(url):
        service.socket_read_timeout = max(service.socket_read_timeout, LONGEST_SECONDS)
        targets = getattr(service, "targets", None)
        if service.protocol == "mailto":
            copies = sorted({*service.cc, *service.bcc} - {address for _, address in targets or ()})
            targets = [*service.targets, *((False, address) for address in copies)]
            service.cc, service.bcc = set(), set()
            service.socket_connect_timeout = LONGEST_SECONDS  # SMTP's only timeout
        elif (
            _keeps_incidents(service)
            or not isinstance(targets, list)
            or len(service) != len(targets)
        ):
            targets = None
        if not targets:
            yield service
        for target in targets or ():
            alone = copy(service)
            alone.targets = [target]
            yield alone


def _keeps_incidents(service: Any) -> bool:
    return service.secure_protocol in ("pagerduty", "opsgenie")


def _apprise_parts(service: Any, message: Message) -> list[Part]:
    if not _keeps_incidents(service):
        return [partial(_apprise, service, message)]
    # An incident for each alarm, as those that began together need not end together.
    each = [replace(message, alarms=[alarm]) for alarm in message.alarms]
    if message.event == "test":
        each.append(replace(message, event="cleared"))
    return [partial(_incident, copy(service), one) for one in each]


def _incident(service: Any, message: Message) -> None:
    [alarm] = message.alarms
    key = f"faultwatch-{alarm['id']}-{re.sub(r'[^0-9]', '', alarm['created'])}"
    if service.secure_protocol == "pagerduty":
        service.dedup, service.action = key, "map"
        return _apprise(service, message)
    service.alias = key
    if message.event != "cleared":
        return _apprise(service, message)
    # Apprise closes only by ids that it has kept on disk, and our replicas share no disk.
    from apprise.plugins.opsgenie import OPSGENIE_API_LOOKUP

    url = f"{OPSGENIE_API_LOOKUP[service.region_name]}/{key}/close?identifierType=alias"
    return _post(url, b'{"source":"Faultwatch"}', {"authorization": f"GenieKey {service.apikey}"})


def _apprise(service: Any, message: Message) -> None:
    import apprise

    kind = apprise.NotifyType.SUCCESS if message.event == "cleared" else apprise.NotifyType.WARNING
    # Saying that the body is text makes Apprise escape it for services that take HTML.
    text = apprise.NotifyFormat.TEXT
    if not apprise.Apprise(service).notify(message.text, message.title, kind, body_format=text):
        raise DeliveryError("The service refused the message, or could not be reached.")


@cache
def _client() -> httpx.Client:
    return httpx.Client(
        timeout=httpx.Timeout(LONGEST_SECONDS, connect=10),
        headers={"content-type": "application/json"},
    )


def _post(url: str, body: bytes, headers: dict[str, str]) -> None:
    # Streamed, so that the receiver's answer is never read: only its status matters.
    with _client().stream("POST", url, content=body, headers=headers) as response:
        if not response.is_success:
            raise DeliveryError(
                f"The receiver answered {response.status_code}.", response.status_code
            )
