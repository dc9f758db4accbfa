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
from faultwatch.app.errors import ForbiddenError, InvalidError
from faultwatch.app.ingest.batch import Batch

SHORT_BYTES = 32 * 1024
# A longer body is parsed on another thread, so that it holds up no other request.
INLINE_BYTES = 512 * 1024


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


def keep_permitted(caller: Caller, batch: Batch) -> None:
    """Reject readings for assets that the token may not write to."""
    allowed = caller.identity.assets
    refusals = []

    def objection(asset: str) -> str | None:
        if asset in allowed:
            return None
        refusals.append(f"The token {caller.identity.name!r} may not send readings for {asset!r}.")
        return refusals[-1]

    if allowed:
        batch.blocks = [batch.without(block, objection) for block in batch.blocks]
    if refusals and not any(batch.blocks):
        raise ForbiddenError(refusals[-1], "asset")


def _gunzip(body: bytes) -> bytes:
    try:
        plain = gzip.GzipFile(fileobj=io.BytesIO(body)).read(limits.BODY_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise InvalidError(f"The body is marked as gzip, but is not: {error}.", "body") from None
    if len(plain) > limits.BODY_BYTES:
        raise too_large(limits.BODY_BYTES)
    return plain
