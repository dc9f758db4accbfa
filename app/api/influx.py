"""Enough of InfluxDB's API, versions 1 and 2, for an unchanged Telegraf."""

from typing import Any
from urllib.parse import parse_qs

from fastapi import APIRouter, Request, Response

from faultwatch.app.api import intake
from faultwatch.app.api.access import SECURITY, authorise
from faultwatch.app.api.problems import STATUSES, problem
from faultwatch.app.errors import FaultwatchError, InvalidError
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
    try:
        caller = await authorise(request, "ingest", influx=True)
        settings = caller.runtime.settings
        naming = line_protocol.Naming(settings.line_asset_tag, tuple(settings.line_drop))
        precision = request.query_params.get("precision") or "ns"
        body = await intake.read_body(request)
        batch = await intake.parse(
            caller, body, lambda body: line_protocol.to_batch(body, precision, naming)
        )
        batch.history = request.query_params.get("history") == "true"
        intake.keep_permitted(caller, batch)
        outcome = await caller.runtime.writer.write(batch, "line")
    except FaultwatchError as error:
        return _refusal(error)
    if not outcome.rejected:
        return Response(status_code=204, headers=_VERSION)
    named = " ".join(f"Line {i + 1}: {why}" for i, why in sorted(outcome.rejected.items())[:10])
    partial = "partial write: " * bool(outcome.status.any())
    return _refusal(
        InvalidError(
            f"{partial}unable to parse or store. {named} dropped={len(outcome.rejected)}", "body"
        )
    )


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


def _refusal(error: FaultwatchError) -> Response:
    """A problem document that also has the fields which each version's clients look for."""
    status = 400 if isinstance(error, InvalidError) else STATUSES[type(error)]
    text = str(error)
    response = problem(
        status, text, error.field, error=text, message=text, code=_CODES.get(status, "invalid")
    )
    response.headers.update(_VERSION)
    return response
