"""What the routes that take readings share: the body, the token's assets, and the commit."""

import gzip
import io
import zlib
from collections.abc import Callable

from fastapi import Request
from fastapi.concurrency import run_in_threadpool

from faultwatch.app import limits
from faultwatch.app.api.access import Caller
from faultwatch.app.api.guard import too_large
from faultwatch.app.errors import (
    FaultwatchError,
    ForbiddenError,
    InvalidError,
    TooLargeError,
    UnauthenticatedError,
    UnavailableError,
)
from faultwatch.app.ingest.batch import Batch, Outcome

SHORT_BYTES = 32 * 1024
# A longer body is parsed on another thread, so that it holds up no other request.
INLINE_BYTES = 512 * 1024
_REASONS = {
    UnauthenticatedError: "token",
    ForbiddenError: "forbidden",
    TooLargeError: "too_large",
    UnavailableError: "busy",
}


async def read_body(request: Request) -> bytes:
    body = await request.body()
    encoding = request.headers.get("content-encoding", "identity").lower()
    if encoding == "gzip":
        body = await run_in_threadpool(_gunzip, body)
        request.scope["hold"](len(body))
    elif encoding != "identity":
        raise InvalidError("The only Content-Encoding that is taken is gzip.", "Content-Encoding")
    return body


async def parse(caller: Caller, body: bytes, parser: Callable[[bytes], Batch]) -> Batch:
    if len(body) > SHORT_BYTES:
        await caller.runtime.writer.lull()
    return parser(body) if len(body) <= INLINE_BYTES else await run_in_threadpool(parser, body)


async def store(caller: Caller, batch: Batch, source: str) -> Outcome:
    """Raises ForbiddenError, about `asset`, if the token may write none of it."""
    forbidden = _keep_permitted(caller, batch) if caller.identity.assets else {}
    if forbidden and not any(batch.blocks):
        raise ForbiddenError(forbidden[max(forbidden)], "asset")
    outcome = await caller.runtime.writer.write(batch, source)
    if outcome.rejected:
        invalid = {index: why for index, why in outcome.rejected.items() if index not in forbidden}
        for reason, found in (("forbidden", forbidden), ("invalid", invalid)):
            if found:
                detail = found[max(found)]
                caller.runtime.refusals.note(caller.identity.name, reason, detail, len(found))
    return outcome


def note_refusal(request: Request, error: FaultwatchError) -> None:
    """Count a request that was refused whole."""
    sender, reason = request.scope.get("actor", "unknown"), _REASONS.get(type(error), "invalid")
    request.app.state.runtime.refusals.note(sender, reason, str(error))


def _keep_permitted(caller: Caller, batch: Batch) -> dict[int, str]:
    """Reject readings for assets that the token may not write to, and return those."""
    token, before = caller.identity, set(batch.rejected)

    def objection(asset: str) -> str | None:
        refusal = f"The token {token.name!r} may not send readings for {asset!r}."
        return None if asset in token.assets else refusal

    batch.blocks = [batch.without(block, objection) for block in batch.blocks]
    return {index: why for index, why in batch.rejected.items() if index not in before}


def _gunzip(body: bytes) -> bytes:
    try:
        plain = gzip.GzipFile(fileobj=io.BytesIO(body)).read(limits.BODY_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise InvalidError(f"The body is marked as gzip, but is not: {error}.", "body") from None
    if len(plain) > limits.BODY_BYTES:
        raise too_large(limits.BODY_BYTES)
    return plain
