"""/readings"""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import TypeAdapter, ValidationError

from faultwatch.app import limits, schemas
from faultwatch.app.actions import deletion
from faultwatch.app.api import downloads, intake
from faultwatch.app.api.access import SECURITY, Admin, Caller, Viewer, authorise
from faultwatch.app.api.parameters import AssetName, Format, From, Pages, To
from faultwatch.app.api.problems import problem
from faultwatch.app.assets import records as assets
from faultwatch.app.db.database import to_json
from faultwatch.app.errors import FaultwatchError, InvalidError, TooLargeError
from faultwatch.app.ingest.batch import REJECTED, Batch, Outcome
from faultwatch.app.inputs import json_readings
from faultwatch.app.queries import readings
from faultwatch.app.times import parse_range

router = APIRouter(tags=["readings"])

_BOOLEAN = TypeAdapter(bool)
_FILE_TYPES = (
    *("text/csv", "text/tab-separated-values", "application/vnd.apache.parquet"),
    *("application/vnd.openxmlformats", "application/vnd.ms-excel", "application/vnd.oasis"),
)
_READING = {
    "type": "object",
    "required": ["asset", "values"],
    "additionalProperties": False,
    "properties": {
        "asset": {"type": "string", "minLength": 1, "maxLength": limits.NAME_LENGTH},
        "time": {"type": ["string", "number", "null"], "description": "The server's, if left out."},
        "values": {
            "type": "object",
            "minProperties": 1,
            "additionalProperties": {"type": ["number", "boolean", "null"]},
        },
    },
}
_QUERY = {
    "history": ("boolean", "A backfill, whose alarms notify nobody."),
    "asset": ("string", "The asset of a file, or of readings that name none."),
    "timezone": ("string", "For a file: the zone of times with no offset. By default the asset's."),
    "day_first": ("boolean", "For a file: whether 01/02 is 1 February."),
    "decimal": ("string", "For a file: `.` or `,`."),
    "encoding": ("string", "For a file: a code page other than Unicode and Windows-1252."),
    "sheet": ("string", "For a workbook in which several hold readings."),
    "time_column": ("string", "For a file: the column of times."),
    "spread": ("boolean", "For a file whose times are coarser than its rows."),
}
# The route reads its own body and query: FastAPI's validation would cost more than the commit.
_DOCUMENTATION = {
    "security": SECURITY,
    "parameters": [
        {"name": name, "in": "query", "schema": {"type": kind}, "description": text}
        for name, (kind, text) in _QUERY.items()
    ],
    "requestBody": {
        "required": True,
        "content": {
            "application/json": {
                "schema": {"anyOf": [_READING, {"type": "array", "items": _READING}]},
                "example": {
                    "asset": "pump-1",
                    "time": "2026-05-01T10:00:00Z",
                    "values": {"pressure": 3.1, "current": 11.8},
                },
            },
            "text/csv": {
                "schema": {"type": "string"},
                "example": "time,pressure\n2026-05-01 10:00,3.1\n",
            },
        },
    },
}


@router.post("/readings", response_model=schemas.Receipt, openapi_extra=_DOCUMENTATION)
async def post_readings(request: Request) -> Response:
    """Store and score one reading, a list, or an exported file. The answer comes after the commit."""
    try:
        return await _take(request)
    except FaultwatchError as error:
        intake.note_refusal(request, error)
        raise


async def _take(request: Request) -> Response:
    caller = await authorise(request, "ingest")
    query = dict(request.query_params) if request.scope["query_string"] else {}
    body = await intake.read_body(request)
    extra: dict[str, Any] = {}
    if request.headers.get("content-type", "").lower().startswith(_FILE_TYPES):
        source = "csv"
        batch, extra = await run_in_threadpool(_read_file, caller, body, query)
    else:
        source, zones = "json", caller.runtime.timezone
        named = query.get("asset")
        batch = await intake.parse(
            caller, body, lambda body: json_readings.parse(body, zones, named)
        )
    if not batch.size and not limits.name_problem(asset := query.get("asset")):
        # All that `import` needs to know of an asset, for a token that may not read it.
        extra["timezone"] = await run_in_threadpool(caller.runtime.timezone, asset)
    batch.history = bool(_flag(query, "history"))
    return _receipt(await intake.store(caller, batch, source), extra)


@router.get("/readings", response_model=schemas.Page[schemas.Reading], responses=downloads.DECLARED)
def get_readings(
    request: Request,
    caller: Viewer,
    asset: AssetName,
    paging: Pages,
    start: From = None,
    end: To = None,
    filled: bool = False,
    format: Format = None,
) -> Response:
    """Oldest first. `filled` adds nearest-neighbour estimates for sensors that a reading predates."""
    with caller.read() as tx:
        found = assets.load(tx, asset)
        span = parse_range(start, end, found.settings.timezone)
        if downloads.wanted(request, format):
            return downloads.readings(caller.runtime.db, found, *span)
        page = readings.listing(tx, found, *span, paging, filled)
    return Response(to_json(page), media_type="application/json")


@router.delete("/readings", response_model=schemas.Deleted)
def delete_readings(caller: Admin, asset: AssetName, start: From = None, end: To = None) -> Any:
    """Undo a wrong import. Alarms that began in the range go too."""
    if start is None and end is None:
        raise InvalidError("Give `from` or `to`. To remove everything, delete the asset.", "from")
    span = parse_range(start, end, caller.runtime.timezone(asset))
    removed = deletion.thin_out(caller.runtime.db, asset, *span)
    with caller.write() as tx:
        return {"deleted": removed + deletion.delete(tx, asset, *span, removed)}


def _receipt(outcome: Outcome, extra: dict[str, Any]) -> Response:
    rejected = [{"index": i, "reason": reason} for i, reason in sorted(outcome.rejected.items())]
    if rejected and len(rejected) == len(outcome.status):
        return problem(
            422, f"No reading was stored. {rejected[0]['reason']}", "body", rejected=rejected
        )
    head = to_json({**outcome.counts(), "rejected": rejected, **extra})
    body = b'%b,"results":[%b]}' % (head[:-1], b",".join(_results(outcome)))
    return Response(body, media_type="application/json")


def _results(outcome: Outcome) -> Iterator[bytes]:
    """The results as JSON, a run at a time: within a run only the score differs."""
    scores, models, starts = outcome.scores, outcome.models, [0]
    if len(scores) > 1:
        kinds = np.where(scores == scores, 2 * models + (scores > 1), 0) - (
            outcome.status == REJECTED
        )
        starts += (np.flatnonzero(kinds[1:] != kinds[:-1]) + 1).tolist()
    for start, end in pairwise([*starts, len(scores)] if len(scores) else []):
        if start in outcome.rejected:
            yield b",".join([b"null"] * (end - start))
            continue
        [first] = readings.results(scores[start : start + 1], models[start : start + 1])
        opening, rest = b'{"score":', to_json(first).partition(b",")[2]
        column = to_json(scores[start:end])[1:-1]
        yield b"%b%b,%b" % (opening, column.replace(b",", b",%b,%b" % (rest, opening)), rest)


def _flag(query: dict[str, str], name: str) -> bool | None:
    try:
        return _BOOLEAN.validate_python(query[name]) if name in query else None
    except ValidationError:
        raise InvalidError(f"`{name}` must be true or false.", name) from None


def _read_file(caller: Caller, body: bytes, query: dict[str, str]) -> tuple[Batch, dict[str, Any]]:
    from faultwatch.app.inputs.files import FileOptions, read_file  # slow to import, seldom needed

    asset = query.get("asset")
    if asset is None or limits.name_problem(asset):
        raise InvalidError(
            "A file needs the name of its asset: POST /readings?asset=NAME.", "asset"
        )
    options = FileOptions(
        timezone=query.get("timezone") or caller.runtime.timezone(asset),
        day_first=_flag(query, "day_first"),
        decimal=query.get("decimal"),
        encoding=query.get("encoding"),
        sheet=query.get("sheet"),
        time_column=query.get("time_column"),
        spread=bool(_flag(query, "spread")),
        max_sensors=limits.SENSORS_AN_ASSET,
        max_readings=limits.READINGS_A_REQUEST,
        max_unpacked=limits.BODY_BYTES,
    )
    try:
        with read_file(body, options) as table:
            if table.readings * len(table.sensors) > limits.CELLS_A_REQUEST:
                raise TooLargeError(
                    "That file is too large for one request: use `faultwatch import`."
                )
            # Rows that cannot be stored come after the readings, which are in time order.
            batch = Batch(table.readings + len(table.problems))
            for chunk in table.chunks(max(table.readings, 1)):
                count, start = len(chunk.times), sum(map(len, batch.blocks))
                batch.add(
                    [asset] * count,
                    tuple(table.sensors),
                    chunk.times,
                    chunk.values,
                    start + np.arange(count),
                )
            batch.rejected |= dict(enumerate(table.problems, table.readings))
            return batch, {"notes": table.notes, "lost": table.lost}
    except InvalidError as error:
        cures = {"--day-first": "?day_first=true", "--month-first": "?day_first=false"}
        cures["--spread"] = "?spread=true"
        for name in ("timezone", "decimal", "encoding", "sheet", "time_column"):
            cures[f"--{name.replace('_', '-')}"] = f"?{name}="
        hints = [
            f"{option} is {parameter}"
            for option, parameter in cures.items()
            if option in str(error)
        ]
        raise InvalidError(
            f"{error}" + f" Here, {', and '.join(hints)}" * bool(hints), "body"
        ) from None
