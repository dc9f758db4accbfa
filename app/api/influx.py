"""Enough of InfluxDB's API, versions 1 to 3, for an unchanged Telegraf."""

from typing import Any
from urllib.parse import parse_qs

from fastapi import APIRouter, Request, Response

from faultwatch.app.api import intake
from faultwatch.app.api.access import SECURITY, authorise
from faultwatch.app.api.problems import STATUSES, problem
from faultwatch.app.errors import FaultwatchError, ForbiddenError, InvalidError
from faultwatch.app.inputs import line_protocol

router = APIRouter(tags=["line protocol"])

_VERSION = {"X-Influxdb-Version": "1.8-faultwatch", "X-Influxdb-Build": "OSS"}
_CODES = {401: "unauthorized", 403: "forbidden", 413: "request too large", 503: "unavailable"}
_WRITE = {
    "security": SECURITY,
    "parameters": [
        {"name": "precision", "in": "query", "schema": {"enum": list(line_protocol.NANOSECONDS)}}
    ],
    "requestBody": {
        "content": {
            "text/plain": {
                "schema": {"type": "string"},
                "example": "pump,asset=pump-1 pressure=3.1",
            }
        }
    },
}


@router.post("/write", status_code=204, openapi_extra=_WRITE)
@router.post("/api/v2/write", status_code=204, openapi_extra=_WRITE)
async def write(request: Request) -> Response:
    """Good lines are stored even when others are bad, which gives 400 and names them."""
    return await _write(request, "ns", partial=True)


@router.post("/api/v3/write_lp", status_code=204, openapi_extra=_WRITE)
async def write_3(request: Request) -> Response:
    """The same, with `precision=auto` by default. With `accept_partial=false`, a line that cannot be
    parsed stores none."""
    return await _write(request, "auto", request.query_params.get("accept_partial") != "false")


async def _write(request: Request, precision: str, partial: bool) -> Response:
    try:
        caller = await authorise(request, "ingest", influx=True)
        settings = caller.runtime.settings
        naming = line_protocol.Naming(settings.line_asset_tag, tuple(settings.line_drop))
        precision = request.query_params.get("precision") or precision
        body = await intake.read_body(request)
        batch = await intake.parse(
            caller, body, lambda body: line_protocol.to_batch(body, precision, naming)
        )
        batch.history = request.query_params.get("history") == "true"
        if batch.rejected and not partial:
            batch.blocks = []
        outcome = await intake.store(caller, batch, "line")
    except FaultwatchError as error:
        intake.note_refusal(request, error)
        # Telegraf retries a 403 for ever, and these lines would hold up all that follow them.
        hopeless = isinstance(error, ForbiddenError) and error.field == "asset"
        return _refusal(InvalidError(str(error), "asset") if hopeless else error)
    if not outcome.rejected:
        return Response(status_code=204, headers=_VERSION)
    first = sorted(outcome.rejected.items())[:10]
    named = " ".join(f"Line {i + 1}: {why}" for i, why in first)
    stored = "partial write: " * bool(outcome.status.any())
    text = f"{stored}unable to parse or store. {named} dropped={len(outcome.rejected)}"
    lines = [{"line_number": i + 1, "error_message": why} for i, why in first]
    return _refusal(InvalidError(text, "body"), data=lines)


@router.post("/query", openapi_extra={"security": SECURITY}, response_model=None)
@router.get("/query", include_in_schema=False, response_model=None)
async def query(request: Request) -> Response | dict[str, Any]:
    """Takes `CREATE DATABASE`, which Telegraf sends as it starts, and does nothing."""
    try:
        await authorise(request, "ingest", influx=True)
        form = parse_qs((await intake.read_body(request)).decode(errors="replace"))
        statement = request.query_params.get("q") or form.get("q", [""])[0]
        if statement.upper().split()[:2] != ["CREATE", "DATABASE"]:
            raise InvalidError(
                "The only statement is CREATE DATABASE. GET /readings reads data.", "q"
            )
    except FaultwatchError as error:
        return _refusal(error)
    return {"results": [{"statement_id": 0}]}


@router.get("/ping", status_code=204, openapi_extra={"security": SECURITY})
@router.head("/ping", include_in_schema=False)
async def ping(request: Request) -> Response:
    await authorise(request, None, influx=True)
    return Response(status_code=204, headers=_VERSION)


def _refusal(error: FaultwatchError, **more: Any) -> Response:
    """A problem document that also has the fields which each version's clients look for."""
    status = 400 if isinstance(error, InvalidError) else STATUSES[type(error)]
    text = str(error)
    response = problem(
        status,
        text,
        error.field,
        error=text,
        message=text,
        code=_CODES.get(status, "invalid"),
        **more,
    )
    response.headers.update(_VERSION)
    return response
