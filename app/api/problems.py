"""Errors as RFC 9457 problem documents."""

import logging
from collections.abc import Awaitable
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from faultwatch.app import errors, metrics
from faultwatch.app.db.database import to_json
from faultwatch.app.schemas import Problem

log = logging.getLogger(__name__)

MEDIA_TYPE = "application/problem+json"
STATUSES: dict[type[errors.FaultwatchError], int] = {
    errors.UnauthenticatedError: 401,
    errors.ForbiddenError: 403,
    errors.NotFoundError: 404,
    errors.ConflictError: 409,
    errors.TooLargeError: 413,
    errors.InvalidError: 422,
    errors.InternalError: 500,
    errors.UnavailableError: 503,
}
DECLARED: dict[int | str, dict[str, Any]] = {
    status: {
        "description": (kind.__doc__ or "").strip(),
        "content": {MEDIA_TYPE: {"schema": Problem.model_json_schema()}},
    }
    for kind, status in STATUSES.items()
}
DECLARED[400] = DECLARED[422] | {"description": "The request cannot be read."}
_FAILED = "Faultwatch itself has failed. Its log has the details."
_GONE = "The connection closed before the body was complete."
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "2"}}


def problem(status: int, detail: str, field: str | None = None, **extra: Any) -> Response:
    metrics.ERRORS.labels(status).inc()
    detail = detail.encode(errors="backslashreplace").decode()
    document = Problem(title=HTTPStatus(status).phrase, status=status, detail=detail, field=field)
    return Response(
        to_json(document.model_dump() | extra), status, _HEADERS.get(status), MEDIA_TYPE
    )


def for_error(error: errors.FaultwatchError) -> Response:
    # An error from another thread is in a cycle with its frames, which hold the request's body.
    error.__traceback__ = error.__context__ = error.__cause__ = None
    return problem(STATUSES[type(error)], str(error), error.field)


async def answer(endpoint: Awaitable[Response]) -> Response:
    """For an endpoint that is called outside the handlers that `install` adds."""
    try:
        return await endpoint
    except errors.FaultwatchError as error:
        return for_error(error)
    except ClientDisconnect:
        return problem(400, _GONE)
    except Exception:
        log.exception("A request failed")
        return problem(500, _FAILED)


def install(app: FastAPI) -> None:
    @app.exception_handler(errors.FaultwatchError)
    async def ours(_: Request, error: errors.FaultwatchError) -> Response:
        return for_error(error)

    @app.exception_handler(RequestValidationError)
    async def invalid(_: Request, error: RequestValidationError) -> Response:
        found = [
            (_field(item), item["msg"].removeprefix("Value error, ")) for item in error.errors()[:5]
        ]
        return problem(422, " ".join(f"`{field}`: {why}." for field, why in found), found[0][0])

    @app.exception_handler(HTTPException)
    async def routing(_: Request, error: HTTPException) -> Response:
        if isinstance(error.__cause__, errors.FaultwatchError):  # raised while the body was read
            return for_error(error.__cause__)
        response = problem(
            error.status_code, f"{error.detail}. /docs lists the routes and their bodies."
        )
        response.headers.update(error.headers or {})
        return response

    @app.exception_handler(ClientDisconnect)
    async def gone(_: Request, error: ClientDisconnect) -> Response:
        return problem(400, _GONE)

    @app.exception_handler(Exception)
    async def unexpected(_: Request, error: Exception) -> Response:
        return problem(500, _FAILED)


def _field(item: Any) -> str:
    path = [part for part in item["loc"][1:] if part not in ("str", "float")]
    if item["type"] == "json_invalid" or not path:
        return "body"
    return ".".join(map(str, path)).encode(errors="backslashreplace").decode()[:200]
