"""Readings from an MQTT broker. A message is acknowledged only after its commit."""

import logging
import queue
import re
import socket
import threading
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote, urlsplit

import paho.mqtt.client as paho
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from faultwatch.app import limits, metrics
from faultwatch.app.errors import FaultwatchError, InvalidError, UnavailableError
from faultwatch.app.ingest.writer import GROUP_READINGS, Result
from faultwatch.app.inputs import json_readings
from faultwatch.app.runtime import Runtime
from faultwatch.app.times import SECOND, format_time

log = logging.getLogger(__name__)

IN_FLIGHT = 1000
MESSAGE_BYTES = 2**20
SESSION_SECONDS = 7 * 86400
# Bare values of different sensors that arrive this close together are one reading.
SAME_READING = SECOND // 4
_WORDS = {"true": 1.0, "on": 1.0, "false": 0.0, "off": 0.0, "null": None}


class Topic:
    """A topic filter in which a level may be {asset} or {sensor}."""

    def __init__(self, template: str) -> None:
        levels = template.split("/")
        named = {"{asset}": "(?P<asset>[^/]+)", "{sensor}": "(?P<sensor>[^/]+)"}
        parts = {**named, "+": "[^/]*", "#": ".*"}
        odd = [level for level in levels if level not in parts and set(level) & set("{}+#")]
        lone_sensor = "{sensor}" in levels and "{asset}" not in levels
        if (
            odd
            or lone_sensor
            or "#" in levels[:-1]
            or any(levels.count(name) > 1 for name in named)
        ):
            raise InvalidError(
                f"The MQTT topic {template!r} cannot be used. Write it like plant/readings, "
                "plant/{asset}/json or plant/{asset}/{sensor}."
            )
        self.filter = "/".join("+" if level in named else level for level in levels)
        self.wildness = "#" in levels, self.filter.count("+"), levels.count("+")
        pattern = "/".join(parts.get(level, re.escape(level)) for level in levels)
        self.pattern = re.compile(pattern.replace("/.*", "(?:/.*)?"))


def _covers(wide: str, narrow: str) -> bool:
    open_ended = narrow.endswith("#") and not wide.endswith("#")
    return paho.topic_matches_sub(wide, narrow) and not open_ended


@dataclass(slots=True)
class _Reading:
    """The reading that an asset's bare values are being gathered into."""

    time: int
    sensors: set[str] = field(default_factory=set)


class Subscriber:
    def __init__(self, runtime: Runtime) -> None:
        settings = runtime.settings
        self._runtime = runtime
        # The most literal template reads a message, and no message is subscribed to twice.
        self._topics = sorted(map(Topic, settings.mqtt_topics), key=lambda topic: topic.wildness)
        filters = {topic.filter for topic in self._topics}
        self._filters = sorted(
            f for f in filters if not any(_covers(other, f) for other in filters - {f})
        )
        self._share = f"$share/{settings.mqtt_group}/" if settings.mqtt_group else ""
        # When it is full the network thread waits, and the broker keeps the rest.
        self._inbox: queue.Queue[tuple[paho.MQTTMessage, int, int]] = queue.Queue(IN_FLIGHT)
        self._gathering: dict[str, _Reading] = {}
        self._connection = 0
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="mqtt", daemon=True)

        url = urlsplit(settings.mqtt_url.get_secret_value() if settings.mqtt_url else "")
        try:
            self._address = (
                url.hostname or "",
                url.port or {"mqtt": 1883, "mqtts": 8883}[url.scheme],
            )
        except KeyError, ValueError:
            self._address = "", 0
        if not self._address[0] or url.scheme not in ("mqtt", "mqtts"):
            raise InvalidError(
                "FAULTWATCH_MQTT_URL must look like mqtt://USER:PASSWORD@HOST:1883, or mqtts://…"
            )
        # The same id after a restart, so that the broker has kept what we missed.
        name = settings.mqtt_client_id or f"faultwatch-{socket.gethostname()}-{settings.port}"
        client = paho.Client(
            CallbackAPIVersion.VERSION2, name, protocol=paho.MQTTv5, manual_ack=True
        )
        if url.username:
            client.username_pw_set(unquote(url.username), unquote(url.password or ""))
        if url.scheme == "mqtts":
            client.tls_set(settings.mqtt_ca_file)
        client.reconnect_delay_set(1, 10)
        client.on_connect, client.on_connect_fail = self._on_connect, self._on_failure
        client.on_subscribe, client.on_message = self._on_subscribe, self._on_message
        self._client = client

    def start(self) -> None:
        properties = Properties(PacketTypes.CONNECT)
        properties.SessionExpiryInterval = SESSION_SECONDS
        properties.ReceiveMaximum = IN_FLIGHT
        self._client.connect_async(*self._address, clean_start=False, properties=properties)
        self._client.loop_start()
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join()
        self._client.disconnect()
        self._client.loop_stop()

    def _on_connect(
        self, client: paho.Client, _: Any, flags: Any, reason: Any, properties: Any
    ) -> None:
        if reason.is_failure:
            return self._on_failure(client, None, str(reason))
        self._connection += 1
        metrics.MQTT_CONNECTS.labels("connected").inc()
        log.info("Connected to the MQTT broker")
        # A retained value is old, and has no time of its own.
        options = paho.SubscribeOptions(
            qos=1, retainHandling=paho.SubscribeOptions.RETAIN_DO_NOT_SEND
        )
        client.subscribe([(self._share + topic, options) for topic in self._filters])

    def _on_failure(self, client: paho.Client, _: Any, cause: str = "no answer") -> None:
        metrics.MQTT_CONNECTS.labels("failed").inc()
        log.warning("Cannot connect to the MQTT broker", extra={"cause": cause})

    def _on_subscribe(
        self, client: paho.Client, _: Any, mid: int, reasons: Any, properties: Any
    ) -> None:
        for topic, reason in zip(self._filters, reasons, strict=False):
            level = logging.ERROR if reason.is_failure else logging.INFO
            log.log(level, "MQTT subscription", extra={"topic": topic, "answer": str(reason)})

    def _on_message(self, client: paho.Client, _: Any, message: paho.MQTTMessage) -> None:
        entry = message, self._runtime.db.clock(), self._connection
        while not self._stopping.is_set():
            try:
                return self._inbox.put(entry, timeout=0.5)
            except queue.Full:
                continue

    def _run(self) -> None:
        while not self._stopping.is_set():
            entries: list[tuple[paho.MQTTMessage, int, int]] = []
            readings: list[Any] = []
            try:
                while len(readings) < GROUP_READINGS and len(entries) < IN_FLIGHT:
                    entries.append(entry := self._inbox.get(block=not entries, timeout=0.2))
                    readings += self._readings(*entry[:2])
            except queue.Empty:
                pass
            if readings and not self._store(readings):
                return
            for message, _, connection in entries:
                if connection == self._connection:  # or the broker sends it again, under another id
                    self._client.ack(message.mid, message.qos)

    def _store(self, readings: list[Any]) -> bool:
        """False if we were stopped before the database came back."""
        answers: queue.SimpleQueue[Result] = queue.SimpleQueue()
        while True:
            try:
                batch = json_readings.to_batch(readings, self._runtime.timezone)
                self._runtime.writer.submit(batch, "mqtt", answers.put)
                if isinstance(result := answers.get(), Exception):
                    raise result
                for reason in list(result.rejected.values())[:1]:
                    log.warning(
                        "Rejected MQTT readings",
                        extra={"count": len(result.rejected), "cause": reason},
                    )
            except UnavailableError:
                if self._stopping.wait(1):
                    return False
                continue
            except Exception:
                if len(readings) > 1:  # find the one at fault, and keep the rest
                    middle = len(readings) // 2
                    return self._store(readings[:middle]) and self._store(readings[middle:])
                metrics.REJECTS.labels("mqtt").inc()
                log.exception("An MQTT reading could not be stored")
            return True

    def _readings(self, message: paho.MQTTMessage, arrived: int) -> list[Any]:
        try:
            if len(message.payload) > MESSAGE_BYTES:
                raise InvalidError(f"The limit is {MESSAGE_BYTES // 2**20} MiB a message.")
            matches = (topic.pattern.fullmatch(message.topic) for topic in self._topics)
            names = next((match.groupdict() for match in matches if match), None)
            if names is None:  # a subscription that the broker kept from earlier settings
                return []
            if "sensor" in names:
                return [
                    self._bare(names["asset"], names["sensor"], bytes(message.payload), arrived)
                ]
            document = json_readings.load(bytes(message.payload))
        except (FaultwatchError, ValueError) as error:
            metrics.REJECTS.labels("mqtt").inc()
            log.warning(
                "Rejected an MQTT message",
                extra={"topic": message._topic[:200], "cause": str(error)[:300]},
            )
            return []
        readings = document if isinstance(document, list) else [document]
        return [names | reading if isinstance(reading, dict) else reading for reading in readings]

    def _bare(self, asset: str, sensor: str, payload: bytes, arrived: int) -> dict[str, Any]:
        text = payload.decode().strip().lower()
        value = _WORDS[text] if text in _WORDS else float(text)
        reading = self._gathering.get(asset)
        if reading is None or sensor in reading.sensors or arrived - reading.time > SAME_READING:
            if len(self._gathering) > limits.ASSETS_A_REQUEST:
                self._gathering.clear()
            reading = self._gathering[asset] = _Reading(
                max(arrived, reading.time + 1 if reading else 0)
            )
        reading.sensors.add(sensor)
        return {"asset": asset, "time": format_time(reading.time), "values": {sensor: value}}
