"""Storing what the broker delivers. A message is acknowledged only after its commit."""

import logging
import queue
import threading
import time
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, NamedTuple

import paho.mqtt.client as paho

from faultwatch.app import limits, metrics
from faultwatch.app.errors import FaultwatchError, InvalidError, UnavailableError
from faultwatch.app.ingest.writer import GROUP_READINGS, Result
from faultwatch.app.inputs import json_readings, line_protocol
from faultwatch.app.inputs.mqtt import payloads
from faultwatch.app.inputs.mqtt.connection import BRIEF, IN_FLIGHT, Broker, Connection
from faultwatch.app.inputs.mqtt.topics import Topics
from faultwatch.app.runtime import Runtime
from faultwatch.app.times import SECOND, format_time

log = logging.getLogger(__name__)

MESSAGE_BYTES = 2**20
# Untimed values of different sensors that arrive this close together are one reading.
GATHER = SECOND // 4


class _Entry(NamedTuple):
    connection: Connection
    message: paho.MQTTMessage
    arrived: int | None  # None if it may have waited at the broker


@dataclass(slots=True)
class _Reading:
    """The reading that an asset's untimed values are being gathered into."""

    time: int
    sensors: set[str] = field(default_factory=set)


class Subscriber:
    def __init__(self, runtime: Runtime) -> None:
        settings = runtime.settings
        self._runtime = runtime
        self._topics = Topics(settings.mqtt_topics)
        self._naming = line_protocol.Naming(settings.line_asset_tag, tuple(settings.line_drop))
        self._broker = Broker(runtime, self._topics.filters, self._receive)
        # When it is full the network thread waits, and the broker keeps the rest.
        self._inbox: queue.Queue[_Entry] = queue.Queue(IN_FLIGHT)
        self._gathering: dict[str, _Reading] = {}
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="mqtt", daemon=True)

    def start(self) -> None:
        self._broker.start()
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join()
        self._broker.stop()

    def _receive(self, connection: Connection, message: paho.MQTTMessage) -> None:
        arrived = None if connection.behind else self._runtime.db.clock()
        while not self._stopping.is_set():
            try:
                return self._inbox.put(_Entry(connection, message, arrived), timeout=0.5)
            except queue.Full:
                continue

    def _run(self) -> None:
        while not self._stopping.is_set():
            entries: list[_Entry] = []
            readings: list[Any] = []
            try:
                while len(readings) < GROUP_READINGS and len(entries) < IN_FLIGHT:
                    entries.append(entry := self._inbox.get(block=not entries, timeout=0.2))
                    readings += self._readings(entry.message, entry.arrived)
            except queue.Empty:
                pass
            began = time.monotonic()
            if readings and not self._store(readings):
                return
            for connection, own in groupby(entries, lambda entry: entry.connection):
                if time.monotonic() - began > BRIEF:  # the broker has held back what did not fit
                    connection.fall_behind()
                if not connection.ended.is_set():  # or the broker sends them again
                    connection.acknowledge([entry.message for entry in own])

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
                    self._turn_away("invalid", reason, len(result.rejected))
            except UnavailableError:
                if self._stopping.wait(1):
                    return False
                continue
            except Exception as error:
                if len(readings) > 1:  # find the one at fault, and keep the rest
                    middle = len(readings) // 2
                    return self._store(readings[:middle]) and self._store(readings[middle:])
                metrics.REJECTS.labels("mqtt").inc()
                self._turn_away("invalid", f"It could not be stored ({type(error).__name__}).")
                log.exception("An MQTT reading could not be stored")
            return True

    def _turn_away(self, reason: str, cause: str, count: int = 1) -> None:
        self._runtime.refusals.note("MQTT", reason, cause, count)
        level = (
            logging.DEBUG if reason == "waited" else logging.WARNING
        )  # those come by the thousand
        log.log(level, "Rejected MQTT readings", extra={"count": count, "cause": cause[:500]})

    def _readings(self, message: paho.MQTTMessage, arrived: int | None) -> list[Any]:
        if message.retain:  # it is old, and comes again with every subscription
            return []
        try:
            if len(message.payload) > MESSAGE_BYTES:
                raise InvalidError(f"The limit is {MESSAGE_BYTES // 2**20} MiB a message.")
            names = self._topics.names(message.topic)
            if names is None:  # it was queued under earlier settings
                return []
            items = payloads.read(bytes(message.payload), names, self._naming)
        except (FaultwatchError, ValueError) as error:
            items = [error]
        readings = []
        for item in items:
            if isinstance(item, Exception):
                reason, cause = "invalid", str(item)
            elif not _is_untimed(item):
                readings.append(item)
                continue
            elif arrived is not None:
                readings.append(item | {"time": self._time(item, arrived)})
                continue
            else:
                reason, cause = "waited", "Send each value's time with it, to keep such values."
            metrics.REJECTS.labels("mqtt").inc()
            self._turn_away(reason, f"{message._topic[:100].decode(errors='replace')}: {cause}")
        return readings

    def _time(self, item: dict[str, Any], arrived: int) -> str:
        reading = self._gathering.get(item["asset"])
        if (
            reading is None
            or reading.sensors & item["values"].keys()
            or arrived - reading.time > GATHER
        ):
            if len(self._gathering) > limits.ASSETS_A_REQUEST:
                self._gathering.clear()
            reading = self._gathering[item["asset"]] = _Reading(
                max(arrived, reading.time + 1 if reading else 0)
            )
        reading.sensors.update(item["values"])
        return format_time(reading.time)


def _is_untimed(item: Any) -> bool:
    match item:
        case {"asset": str(), "values": dict()}:
            return item.get("time") is None
    return False
