"""What the charts draw, as JSON. Times are Unix milliseconds, as in the browser."""

import gzip
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response

from faultwatch.app.actions import maintenance
from faultwatch.app.alarms import records as alarms
from faultwatch.app.api.access import Viewer
from faultwatch.app.api.parameters import From, PathId, PathName, To
from faultwatch.app.assets import labels
from faultwatch.app.assets import records as assets
from faultwatch.app.assets.records import Asset
from faultwatch.app.dashboard import files, wording
from faultwatch.app.db.database import Tx, to_json
from faultwatch.app.db.paging import Paging
from faultwatch.app.errors import NotFoundError
from faultwatch.app.queries import charts, evidence
from faultwatch.app.queries import forecasts as trends
from faultwatch.app.schemas import Name
from faultwatch.app.times import SECOND, parse_range

router = APIRouter(prefix="/ui")

MOST_SENSORS = 12


@router.get("/assets/{asset}/chart")
def asset_chart(
    request: Request,
    caller: Viewer,
    asset: PathName,
    sensor: Annotated[list[Name], Query(max_length=MOST_SENSORS, default_factory=list)],
    start: From = None,
    end: To = None,
    last: Annotated[float | None, Query(gt=0, le=1e9)] = None,
    buckets: Annotated[int, Query(ge=10, le=2000)] = 600,
    forecasts: bool = True,
) -> Response:
    """`from` to `to`, or the `last` seconds up to the newest reading, or everything.

    Without `to`, it goes on into the future for as far as a forecast needs, up to twice its length.
    """
    with caller.read() as tx:
        found = assets.load(tx, asset)
        first, final = parse_range(start, end, found.settings.timezone)
        if end is None:
            final = tx.now if found.last_time is None else found.last_time
        if start is None:
            first = final if found.first_time is None else found.first_time
            first = final - int(last * SECOND) if last else min(first, final - SECOND)
        final = max(final, first + 1000)
        slots = {known.name: known.slot for known in found.sensors}
        if unknown := [name for name in sensor if name not in slots]:
            raise NotFoundError(f"{asset!r} has no sensor {unknown[0]!r}.", "sensor")
        wanted = [slots[name] for name in sensor]
        score, *traces = charts.reduce(tx, found, wanted, first, final, buckets)
        ahead = trends.of(tx, [found]).get(found.id, {}) if forecasts else {}
        ahead = {name: ahead[name] for name in sensor if name in ahead and final >= found.span[1]}
        if ahead and end is None:
            final = min(max(x["latest"] for x in ahead.values()), final + 2 * (final - first))
        sensors = [
            {
                "sensor": found.sensors[slot],
                "trace": trace,
                "forecast": _in_ms(ahead.get(found.sensors[slot].name)),
            }
            for slot, trace in zip(wanted, traces, strict=True)
        ]
        return _answer(request, tx, found, first, final, score=score, sensors=sensors)


@router.get("/alarms/{id}/chart")
def alarm_chart(
    request: Request, caller: Viewer, id: PathId, latest: bool = False, resembled: bool = False
) -> Response:
    with caller.read() as tx:
        return _answer(request, tx, **evidence.around(tx, id, latest, resembled))


def _in_ms(forecast: dict[str, Any] | None) -> dict[str, Any] | None:
    return forecast and {key: x if key == "limit" else x / 1000 for key, x in forecast.items()}


def _answer(
    request: Request, tx: Tx, asset: Asset, start: int, end: int, **content: Any
) -> Response:
    spans = _spans(tx, asset, start, end)
    body = to_json({"start": start / 1000, "end": end / 1000, "spans": spans, **content})
    headers = {"Cache-Control": "no-store"}
    if files.compressed(request):
        body, headers["Content-Encoding"] = gzip.compress(body, 1), "gzip"
    return Response(body, headers=headers, media_type="application/json")


def _spans(tx: Tx, asset: Asset, start: int, end: int) -> list[dict[str, Any]]:
    """What is shaded behind the lines."""
    spans = [
        ("baseline", period.start, min(period.until, asset.span[1]), "Baseline", "")
        for period in asset.state.periods
        if period.kind != "sensor"
    ]
    for row in alarms.find(tx, asset, alarms.overlaps(start, end)):
        until = (
            max(asset.span[1], min(tx.now, end) * (row.kind == "silent"))
            if row.end_time is None
            else row.end_time
        )
        asks = wording.before_learning(alarms.view(row, tx.now), tx.now)
        spans.append(("alarm", row.start_time, until, f"Alarm {row.id}", asks))
    for label in labels.find(tx, asset, start, end):
        text = wording.LABELS[label["kind"]] + (f": {label['name']}" if label["name"] else "")
        spans.append((label["kind"], label["start"], label["end"], text, ""))
    for change in maintenance.list_changes(tx, asset.name, Paging())["items"]:
        spans.append(("change", change["time"], change["time"], "Maintenance", ""))
    return [
        {
            "kind": kind,
            "start": max(first, start) / 1000,
            "end": min(last, end) / 1000,
            "text": text,
            "asks": asks,
        }
        for kind, first, last, text, asks in spans
        if first <= end and last >= start
    ]
