"""Who is asking, and whether they may."""

import base64
import binascii
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Depends, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.security import HTTPBearer

from faultwatch.app.db.database import Tx
from faultwatch.app.errors import ForbiddenError, UnauthenticatedError
from faultwatch.app.runtime import Runtime
from faultwatch.app.tokens import Identity

COOKIE = "faultwatch_session"
# Another site's page can make a browser send our cookie, but not this header.
SAME_SITE_HEADER = "x-requested-with"
_BEARER = HTTPBearer(auto_error=False, scheme_name="token")
SECURITY: list[dict[str, list[str]]] = [{"token": []}]


@dataclass(slots=True)
class Caller:
    runtime: Runtime
    identity: Identity

    @contextmanager
    def read(self) -> Iterator[Tx]:
        with self.runtime.db.read() as tx:
            yield tx

    @contextmanager
    def write(self) -> Iterator[Tx]:
        with self.runtime.db.write(self.identity.name) as tx:
            yield tx
        self.runtime.trainer.nudge()


async def authorise(request: Request, role: str | None, influx: bool = False) -> Caller:
    """`role` None takes any token. `influx` also takes it in the ways that InfluxDB's clients send it."""
    runtime: Runtime = request.app.state.runtime
    keyring = runtime.keyring
    identity = None
    if token := _token(request, influx):
        identity = keyring.recall(token) or await run_in_threadpool(keyring.by_token, token)
    elif session := request.cookies.get(COOKIE):
        if request.method not in ("GET", "HEAD") and SAME_SITE_HEADER not in request.headers:
            raise ForbiddenError(
                "A change made with the session cookie needs the X-Requested-With header."
            )
        identity = await run_in_threadpool(keyring.by_session, session)
    if identity is None:
        raise UnauthenticatedError(
            "Send a valid token as `Authorization: Bearer TOKEN`. `faultwatch token create` makes one.",
            "Authorization",
        )
    request.scope["actor"] = identity.name
    if role and not identity.may(role):
        raise ForbiddenError(
            f"This needs the role `{role}`, and the token {identity.name!r} is `{identity.role}`."
        )
    return Caller(runtime, identity)


def _token(request: Request, influx: bool) -> str | None:
    scheme, _, value = request.headers.get("authorization", "").partition(" ")
    scheme = scheme.lower()
    if scheme == "bearer" or (influx and scheme == "token"):
        return value.strip()
    if influx and scheme == "basic":
        try:
            return base64.b64decode(value).decode(errors="replace").partition(":")[2]
        except binascii.Error, ValueError:
            return None
    return request.query_params.get("p") if influx else None


def _needs(role: str) -> Any:
    async def check(request: Request, _: Annotated[object, Depends(_BEARER)]) -> Caller:
        return await authorise(request, role)

    return Depends(check)


Viewer = Annotated[Caller, _needs("viewer")]
Operator = Annotated[Caller, _needs("operator")]
Admin = Annotated[Caller, _needs("admin")]
