"""Sending an exported file to a running service."""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from faultwatch.app import replay
from faultwatch.app.assets.schedule import FIRST_MODEL
from faultwatch.app.client import Client, path
from faultwatch.app.errors import (
    FaultwatchError,
    ForbiddenError,
    InvalidError,
    NotFoundError,
    TooLargeError,
)
from faultwatch.app.inputs.files import Chunk, Table
from faultwatch.app.queries.readings import by_name
from faultwatch.app.times import format_time, format_times


@dataclass
class Report:
    counts: Counter[str] = field(default_factory=Counter)
    problems: list[str] = field(default_factory=list)  # the first few rejections
    asset: dict[str, Any] | None = None  # None where the token may not read it
    model: dict[str, Any] | None = None


def _look_up(client: Client, asset: str) -> tuple[dict[str, Any] | None, bool]:
    """The asset if it exists, and whether this token may read assets at all."""
    try:
        return client("GET", path("assets", asset)), True
    except NotFoundError:
        return None, True
    except ForbiddenError:
        return None, False


def timezone(client: Client, asset: str | None, kind: str | None) -> str | None:
    """The zone that this asset will have, once it is of this type."""
    if kind and "timezone" not in ((asset and _look_up(client, asset)[0]) or {}).get("own", []):
        with suppress(NotFoundError):
            if zone := client("GET", path("types", kind))["timezone"]:
                return zone
    return client("POST", "/readings", [], asset=asset).get("timezone") if asset else None


def give_type(client: Client, asset: str, kind: str) -> None:
    try:
        client("GET", path("types", kind))
    except NotFoundError:
        client("PUT", path("types", kind), {})
    client("PATCH", path("assets", asset), {"type": kind})


def send(
    client: Client,
    table: Table,
    asset: str,
    healthy: bool,
    labels: bool,
    progress: Callable[[int], object],
) -> Report:
    report = Report()
    before, may_read = _look_up(client, asset)
    if (healthy or labels) and not may_read:
        raise ForbiddenError("--healthy and --labels need an administrator's token.")
    if healthy and table.readings >= FIRST_MODEL:
        client("POST", path("assets", asset, "backfill"))
    upload = _Upload(client, table, asset, report)

    def room() -> int | None:
        # A file that is to be the baseline needs no model on the way.
        if healthy or not may_read:
            return None
        if before or report.counts["accepted"]:
            return client.settled(asset)["next_check"]
        return FIRST_MODEL

    for part in replay.parts(table, room):
        upload.send(part)
        progress(len(part.times))
    upload.flush_label()
    if not may_read or not (before or report.counts["accepted"]):
        return report

    for sensor in client("GET", path("assets", asset))["features"]:
        if sensor["unit"] is None and (unit := table.units.get(sensor["name"])):
            with suppress(FaultwatchError):  # a unit is a nicety, and needs the administrator
                client("PATCH", path("assets", asset, "features", sensor["name"]), {"unit": unit})
    span = {"from": format_time(table.first), "to": format_time(table.last)}
    report.asset = client.settled(asset)
    report.model = _active_model(client, report.asset)
    covered = report.model is not None and any(
        known["from"] <= span["from"] and span["to"] <= known["to"]
        for known in report.model["baseline"]
    )
    unchanged = (
        report.asset["phase"] == "monitoring" and report.counts["duplicates"] == table.readings
    )
    if healthy and not (covered and unchanged):
        pin = {**span, "add": True, "discard_alarms": True}
        report.model = client("POST", path("assets", asset, "models"), pin)
        report.asset = client.settled(asset)
    return report


def _active_model(client: Client, asset: dict[str, Any]) -> dict[str, Any] | None:
    models = client("GET", path("assets", asset["name"], "models"), limit=10_000)["items"]
    return next((model for model in models if model["active"]), None)


class _Upload:
    def __init__(self, client: Client, table: Table, asset: str, report: Report) -> None:
        self.client, self.sensors, self.asset, self.report = client, table.sensors, asset, report
        self.fault: tuple[int, int, str] | None = None  # a run that the next part may continue
        self.most: int | None = None  # readings a request
        self.known: set[tuple[str, str]] | None = None

    def send(self, part: Chunk) -> None:
        """A proxy may take less than the service does, as nginx does by default."""
        start = 0
        while start < len(part.times):
            piece = part[start : start + (self.most or len(part.times))]
            try:
                self._send(piece)
                start += len(piece.times)
            except TooLargeError:
                if len(piece.times) == 1:
                    raise
                self.most = len(piece.times) // 2

    def _send(self, part: Chunk) -> None:
        times = format_times(part.times)
        readings = [
            {"asset": self.asset, "time": time, "values": values}
            for time, values in zip(times, by_name(self.sensors, part.values), strict=True)
        ]
        counts = self.report.counts
        try:
            receipt = self.client("POST", "/readings", readings, history="true")
        except InvalidError as error:  # every reading of this part was rejected
            counts["rejected"] += len(readings)
            self.report.problems = [*self.report.problems, f"{times[0]} and after: {error}"][:10]
            return
        counts.update({key: receipt[key] for key in ("accepted", "duplicates", "replaced")})
        flags = [result["outlier"] for result in receipt["results"] if result and result["model"]]
        counts.update(
            rejected=len(receipt["rejected"]), scored=len(flags), flagged=int(np.sum(flags))
        )
        for rejection in receipt["rejected"][: max(10 - len(self.report.problems), 0)]:
            self.report.problems.append(f"{times[rejection['index']]}: {rejection['reason']}")

        for first, last, name in (
            () if part.labels is None else replay.runs(part.times, part.labels)
        ):
            if self.fault and self.fault[2] == name:
                first = self.fault[0]
            else:
                self.flush_label()
            self.fault = None if name is None else (first, last, name)

    def flush_label(self) -> None:
        if self.fault is None:
            return
        if self.known is None:  # so that loading a file again adds none
            items = self.client("GET", "/labels", asset=self.asset, limit=10_000)["items"]
            self.known = {(x["start"], x["end"]) for x in items if x["kind"] == "fault"}
        first, last, name = self.fault
        self.fault = None
        start, end = format_time(first), format_time(last)
        if (start, end) not in self.known:
            label = {
                "asset": self.asset,
                "start": start,
                "end": end,
                "kind": "fault",
                "name": name or None,
            }
            self.client("POST", "/labels", label)
            self.report.counts["labels"] += 1
