"""Staying connected to the broker, in MQTT 5 or 3.1.1, with exactly the subscriptions that are set."""

import logging
import socket
import ssl
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from urllib.parse import unquote, urlsplit

import paho.mqtt.client as paho
import sqlalchemy as sa
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from faultwatch.app import metrics
from faultwatch.app.db.tables import subscriptions
from faultwatch.app.errors import InvalidError, UnavailableError
from faultwatch.app.runtime import Runtime

log = logging.getLogger(__name__)

IN_FLIGHT = 1000
SESSION_SECONDS = 7 * 86400
ANSWER_SECONDS = 10
LONGEST_WAIT = 10  # between attempts
# A value that can have waited only this many seconds is live.
BRIEF = 5
# If the end of the broker's queue has not been seen by then, it is taken to be past.
CATCH_UP_SECONDS = 60
_NOTHING = "faultwatch/nothing"  # unsubscribing from it is a round trip that needs no permission
_HUNG_UP = "It hung up, or did not answer. If that port speaks TLS, use mqtts://."

Deliver = Callable[["Connection", paho.MQTTMessage], None]


class Connection:
    """One attempt, and its life if it succeeds."""

    def __init__(self, client: paho.Client, deliver: Deliver) -> None:
        self.client = client
        self.answered, self.subscribed, self.ended = (threading.Event() for _ in range(3))
        self.refusal: str | None = None
        self.refused_filters: list[int] = []
        self._behind_until = 0.0
        self.heard = time.monotonic()  # when the broker was last known to be within reach
        # Of messages at QoS 1. `_window` is the most that it has sent ahead of our acknowledgements.
        self._received = self._acknowledged = self._window = 0
        # When each round trip began, and how many had been acknowledged then.
        self._probes: deque[tuple[float, int]] = deque()
        self._sending = threading.Lock()

        def on_message(client: paho.Client, _: Any, message: paho.MQTTMessage) -> None:
            if time.monotonic() - self.heard > BRIEF:  # the link has stalled, or we have
                self.fall_behind()
            self.heard = time.monotonic()
            self._received += bool(message.qos)
            self._window = max(self._window, self._received - self._acknowledged)
            deliver(self, message)

        client.on_message, client.on_disconnect = on_message, self._on_disconnect
        client.on_subscribe, client.on_unsubscribe = self._on_subscribe, self._on_unsubscribe

    @property
    def behind(self) -> bool:
        """Whether the messages that arrive now may have waited at the broker."""
        return time.monotonic() < self._behind_until

    def fall_behind(self) -> None:
        self._behind_until = time.monotonic() + CATCH_UP_SECONDS

    def acknowledge(self, messages: list[paho.MQTTMessage]) -> None:
        with self._sending:
            for message in messages:
                self._acknowledged += bool(message.qos)
                self.client.ack(message.mid, message.qos)
        if self.behind:
            self.unsubscribe([])

    def unsubscribe(self, filters: list[str]) -> None:
        """With no filters it is only a round trip, which shows whether the broker has a queue for us."""
        with self._sending:
            self._probes.append((time.monotonic(), self._acknowledged))
            self.client.unsubscribe([*filters, _NOTHING])

    def _on_unsubscribe(self, *_: Any) -> None:
        # The broker answers in order, and one with a queue keeps its window full.
        sent, acknowledged = self._probes.popleft()
        if time.monotonic() - sent > BRIEF:
            self.fall_behind()
        elif self._received - acknowledged < max(self._window, 1):
            self._behind_until = 0
        self.heard = max(self.heard, sent)
        self.subscribed.set()

    def _on_subscribe(self, client: paho.Client, _: Any, mid: int, reasons: Any, __: Any) -> None:
        self.refused_filters = [n for n, reason in enumerate(reasons) if reason.is_failure]

    def _on_disconnect(self, *_: Any) -> None:
        for event in (self.ended, self.answered, self.subscribed):
            event.set()


class Broker:
    def __init__(self, runtime: Runtime, filters: list[str], deliver: Deliver) -> None:
        self._runtime, self._deliver, settings = runtime, deliver, runtime.settings
        share = f"$share/{settings.mqtt_group}/" if settings.mqtt_group else ""
        self._unshared, self._filters = filters, [share + topic for topic in filters]
        # The same id after a restart, so that the broker has kept what we missed.
        self._name = settings.mqtt_client_id or f"faultwatch-{socket.gethostname()}-{settings.port}"
        self._url = url = urlsplit(
            settings.mqtt_url.get_secret_value() if settings.mqtt_url else ""
        )
        try:
            default = {"mqtt": 1883, "mqtts": 8883}[url.scheme]
            self._address = url.hostname or "", url.port or default
        except KeyError, ValueError:
            self._address = "", 0
        if not self._address[0]:
            raise InvalidError(
                "FAULTWATCH_MQTT_URL must look like mqtt://USER:PASSWORD@HOST:1883, or mqtts://…"
            )
        self._lost_at = -float("inf")
        self._current: Connection | None = None
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="mqtt-broker", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        if current := self._current:
            current.client.disconnect()
        self._thread.join(2)  # it may be waiting for a host that does not answer

    def _run(self) -> None:
        wait = 0
        while not self._stopping.wait(wait):
            wait = min(2 * wait or 1, LONGEST_WAIT)
            try:
                for version in (paho.MQTTv5, paho.MQTTv311):
                    if (failure := self._serve(version)) is None:
                        wait = 1
                        break
                    # An older broker refuses MQTT 5 in so many words, or just hangs up.
                    if failure[0] != "hung_up" and "protocol" not in failure[1]:
                        break
                if failure and not self._stopping.is_set():
                    self._report(*failure)
            except UnavailableError:
                pass  # the database has logged it
            except Exception:
                log.exception("The MQTT connection failed")

    def _report(self, kind: str, cause: str) -> None:
        self._runtime.refusals.broker_trouble = cause
        metrics.MQTT_CONNECTS.labels("failed").inc()
        metrics.MQTT_FAILURES.labels(kind).inc()
        log.warning("Cannot connect to the MQTT broker", extra={"cause": cause})

    def _serve(self, version: MQTTProtocolVersion) -> tuple[str, str] | None:
        """Returns once the connection has ended; or, if there was none, the kind and the cause."""
        stale = self._remember(set(self._filters), keep=True) | set(self._unshared)
        old = version == paho.MQTTv311
        client = paho.Client(
            CallbackAPIVersion.VERSION2,
            self._name,
            clean_session=False if old else None,
            protocol=version,
            reconnect_on_failure=False,
            manual_ack=True,
        )
        connection = self._current = Connection(client, self._deliver)

        def on_connect(client: paho.Client, _: Any, flags: Any, reason: Any, __: Any) -> None:
            if reason.is_failure:
                connection.refusal = str(reason)
            else:
                if flags.session_present and time.monotonic() - self._lost_at > BRIEF:
                    connection.fall_behind()
                client.subscribe([(topic, 1) for topic in self._filters])
                connection.unsubscribe(sorted(stale - set(self._filters)))
            connection.answered.set()

        client.on_connect = on_connect
        if failure := self._open(client, old):
            return failure
        client.loop_start()
        try:
            answered = connection.answered.wait(ANSWER_SECONDS)
            if connection.refusal:
                return "refused", f"It refused us: {connection.refusal.lower()}."
            if not answered or connection.ended.is_set():
                return "hung_up", _HUNG_UP
            self._stay(connection)
            return None
        finally:
            client.disconnect()
            client.loop_stop()
            metrics.MQTT_CONNECTED.set(0)

    def _open(self, client: paho.Client, old: bool) -> tuple[str, str] | None:
        url, authority = self._url, self._runtime.settings.mqtt_ca_file
        if url.username:
            client.username_pw_set(unquote(url.username), unquote(url.password or ""))
        try:
            if url.scheme == "mqtts":
                client.tls_set(authority)
        except OSError as error:
            return "ca_file", f"FAULTWATCH_MQTT_CA_FILE, {authority}, cannot be read: {error}"
        properties = Properties(PacketTypes.CONNECT)
        properties.SessionExpiryInterval, properties.ReceiveMaximum = SESSION_SECONDS, IN_FLIGHT
        session: dict[str, Any] = {} if old else {"clean_start": False, "properties": properties}
        try:
            client.connect(*self._address, **session)
        except ssl.SSLCertVerificationError as error:
            cure = "FAULTWATCH_MQTT_CA_FILE names a private authority."
            return "certificate", f"Its certificate is not trusted: {error.verify_message}. {cure}"
        except (ssl.SSLError, ConnectionResetError) as error:
            return "tls", f"TLS failed: {error}. If that port speaks no TLS, use mqtt://."
        except OSError as error:
            return "unreachable", f"It cannot be reached: {error}."
        return None

    def _stay(self, connection: Connection) -> None:
        metrics.MQTT_CONNECTS.labels("connected").inc()
        metrics.MQTT_CONNECTED.set(1)
        self._runtime.refusals.broker_trouble = None
        log.info("Connected to the MQTT broker")
        while not (connection.subscribed.wait(0.5) or self._stopping.is_set()):
            pass
        if not connection.ended.is_set():
            log.info("MQTT subscription", extra={"topics": self._filters})
            for number in connection.refused_filters:
                self._report("subscription", f"It refused the topic {self._filters[number]}.")
            with suppress(UnavailableError):  # then the next connection unsubscribes again
                self._remember(set(self._filters), keep=False)
        while not (connection.ended.wait(1) or self._stopping.is_set()):
            connection.unsubscribe([])
        self._lost_at = connection.heard
        if not self._stopping.is_set():
            self._report(
                "lost",
                "The connection was lost. If it is so again and again, another client may have the same id.",
            )

    def _remember(self, filters: set[str], keep: bool) -> set[str]:
        """Record what the session holds, since a broker cannot be asked. `keep` adds to the record."""
        own = subscriptions.c.client == self._name
        with self._runtime.db.write(current=False) as tx:
            known = set(tx.conn.scalars(sa.select(subscriptions.c.topic).where(own)))
            if not keep:
                tx.conn.execute(
                    subscriptions.delete().where(own, subscriptions.c.topic.not_in(filters))
                )
            for topic in filters - known:
                tx.conn.execute(subscriptions.insert().values(client=self._name, topic=topic))
        return known
