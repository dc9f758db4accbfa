"""What every request passes through: limits on its body, and a line in the log."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Mapping

from fastapi import Request, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from faultwatch.app import limits
from faultwatch.app.api import problems
from faultwatch.app.errors import TooLargeError, UnavailableError

log = logging.getLogger("faultwatch.access")

Endpoint = Callable[[Request], Awaitable[Response]]


class Guard:
    def __init__(self, app: ASGIApp, reading_routes: Mapping[str, Endpoint], root: str) -> None:
        """A POST to `reading_routes` is answered here: routing it would cost more than scoring it.
        `root` is the sub-path that people reach the service under, which a proxy may or may not strip."""
        self.root = root
        self.app = app
        self.reading_routes = reading_routes
        self.in_flight = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        # Routes match the path as it was sent, so that a name may hold an encoded slash.
        path = scope["raw_path"].decode("latin-1")
        if self.root and f"{path}/".startswith(f"{self.root}/"):
            path = path.removeprefix(self.root) or "/"
        scope["root_path"], scope["path"] = self.root, self.root + path
        takes_readings = scope["method"] == "POST" and self.reading_routes.get(path)
        limit = limits.BODY_BYTES if takes_readings else limits.SMALL_BODY_BYTES
        started, received, held, status = time.monotonic(), 0, 0, 500
        complete = False

        def hold(size: int) -> None:
            nonlocal held
            held += size
            self.in_flight += size
            if self.in_flight > limits.BYTES_IN_FLIGHT and held > limits.SMALL_BODY_BYTES // 64:
                raise UnavailableError("Too many large requests are under way. Try again shortly.")

        async def limited() -> Message:
            nonlocal received, complete
            if complete:
                return await receive()
            if not received:
                for name, value in scope["headers"]:
                    if name == b"content-length" and int(value) > limit:
                        raise too_large(limit)
            try:
                async with asyncio.timeout(started + limits.BODY_SECONDS - time.monotonic()):
                    message = await receive()
            except TimeoutError:
                raise UnavailableError(
                    f"The body must arrive within {limits.BODY_SECONDS} seconds. Try again."
                ) from None
            complete = not message.get("more_body")
            received += (size := len(message.get("body", b"")))
            if received > limit:
                raise too_large(limit)
            hold(size)
            return message

        async def noting(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], (b"x-content-type-options", b"nosniff")]
            await send(message)

        scope["hold"], scope["app"] = hold, self.app
        try:
            if takes_readings:
                response = await problems.answer(takes_readings(Request(scope, limited)))
                await response(scope, limited, noting)
            else:
                await self.app(scope, limited, noting)
        finally:
            self.in_flight -= held
            routine = status < 400 and (takes_readings or scope["method"] in ("GET", "HEAD"))
            level = logging.DEBUG if routine else logging.INFO
            if log.isEnabledFor(level):
                # Never the query, where InfluxDB's clients may put a token.
                facts = {"method": scope["method"], "path": path[:300], "status": status}
                facts |= {"seconds": round(time.monotonic() - started, 4), "by": scope.get("actor")}
                log.log(level, "Request", extra=facts)


def too_large(limit: int) -> TooLargeError:
    return TooLargeError(
        f"The limit for this body is {limit // 2**20} MiB, after decompression. Send it in parts.",
        "body",
    )
