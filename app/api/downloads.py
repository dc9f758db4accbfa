"""Readings and alarms as CSV: streamed, and safe to open in a spreadsheet."""

import csv
import io
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import quote

import numpy as np
from fastapi import Request
from fastapi.responses import StreamingResponse

from faultwatch.app import schemas
from faultwatch.app.assets.records import Asset, load
from faultwatch.app.db import rows as stored
from faultwatch.app.db.database import Database, to_json
from faultwatch.app.db.paging import Paging
from faultwatch.app.queries import alarm_lists
from faultwatch.app.times import EARLIEST, LATEST, format_time, format_times

DECLARED: dict[int | str, dict[str, Any]] = {
    200: {"content": {"text/csv": {"schema": {"type": "string"}}}}
}
_PAGE_CELLS = 100_000


def wanted(request: Request, format: str | None) -> bool:
    return format == "csv" or (
        format is None and request.headers.get("accept", "").startswith("text/csv")
    )


def readings(db: Database, asset: Asset, start: int, end: int) -> StreamingResponse:
    def pages(start: int) -> Iterator[str]:
        yield _lines(
            [["time", *(sensor.name for sensor in asset.sensors), "score", "outlier", "model"]]
        )
        while True:
            # A transaction a page: a slow download must not pin the database's log.
            with db.read() as tx:
                width = load(tx, asset.id).width
                rows = stored.read(tx, asset.id, width, start, end, _PAGE_CELLS // (width + 4))
            if not len(rows):
                return
            start = int(rows.times[-1]) + 1
            # JSON's numbers are the shortest that read back exactly, and far quicker than repr.
            numbers = to_json(np.column_stack([rows.values[:, : asset.width], rows.scores]))
            cells = numbers.decode().replace("null", "")[2:-2].split("],[")
            results = zip(rows.scores.tolist(), rows.models.tolist(), strict=True)
            flags = [
                f"{int(score > 1)},{int(model)}" if score == score else ","
                for score, model in results
            ]
            yield "".join(
                map("{},{},{}\r\n".format, format_times(rows.times), cells, flags, strict=True)
            )

    return _attachment(pages(start), _file_name(asset.name, "readings", span=(start, end)))


def alarms(db: Database, wanted: alarm_lists.Filter, by_priority: bool) -> StreamingResponse:
    def pages() -> Iterator[str]:
        yield _lines([list(schemas.Alarm.model_fields)])
        cursor = None
        while True:
            with db.read() as tx:
                page = alarm_lists.listing(tx, wanted, Paging(2000, cursor), by_priority)
            items = [schemas.Alarm.model_validate(item).model_dump() for item in page["items"]]
            for item in items:
                item["sensors"] = "; ".join(
                    f"{s['name']} ({s['share']:.0%})" for s in item["sensors"]
                )
                like = item["resembled"]
                item["resembled"] = like and f"{like['asset']}, {like['start']}"
            yield _lines(item.values() for item in items)
            if (cursor := page["next"]) is None:
                return

    chosen = wanted.asset, wanted.area, wanted.type, wanted.fault, wanted.text, wanted.priority
    which = wanted.state, wanted.view != "all" and wanted.view, wanted.kind
    return _attachment(
        pages(), _file_name(*chosen, *which, "alarms", span=(wanted.start, wanted.end))
    )


def report(found: dict[str, Any]) -> StreamingResponse:
    """One table, with a row for each figure and for each entry of a list."""
    content = schemas.Report.model_validate(found).model_dump(by_alias=True)
    columns = [
        "date",
        "asset",
        "sensor",
        "kind",
        "alarm",
        "priority",
        "start",
        "end",
        "alarms",
        "share",
        "shelved",
        "reason",
    ]
    rows: list[list[Any]] = [["measure", "name", "value", *columns]]
    for measure, value in content.items():
        parts = (
            value
            if isinstance(value, dict)
            else {"items" if isinstance(value, list) else None: value}
        )
        rows += [[measure, name, figure] for name, figure in parts.items() if name != "items"]
        rows += [[measure, None, None, *map(item.get, columns)] for item in parts.get("items", [])]
    padded = (row + [None] * (len(rows[0]) - len(row)) for row in rows)
    name = _file_name(found["area"], "alarm report", span=(found["from"], found["to"]))
    return _attachment(iter([_lines(padded)]), name)


def _file_name(*words: Any, span: tuple[int, int]) -> str:
    """It says which rows the file holds."""
    ends = zip(("from", "to"), span, (EARLIEST, LATEST), strict=True)
    times = [
        f"{word} {format_time(t)[:19].replace(':', '')}Z"
        for word, t, open_end in ends
        if t != open_end
    ]
    return " ".join(filter(None, [*words, *times])) + ".csv"


def _lines(rows: Iterable[Iterable[Any]]) -> str:
    text = io.StringIO()
    # Quoted, so that a spreadsheet which splits on semicolons finds no new cell inside a name.
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(
        [_inert(cell) for cell in row] for row in rows
    )
    return text.getvalue()


def _inert(cell: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    risky = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if risky else cell


def _attachment(pages: Iterator[str], name: str) -> StreamingResponse:
    def marked() -> Iterator[str]:
        yield "\ufeff" + next(pages)  # without the mark, Excel does not read UTF-8
        yield from pages

    disposition = f"attachment; filename*=UTF-8''{quote(name, safe='')}"
    return StreamingResponse(
        marked(), headers={"Content-Disposition": disposition}, media_type="text/csv"
    )
