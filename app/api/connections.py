"""Dropping clients that never finish their headers, which uvicorn would keep for ever."""

import asyncio
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from faultwatch.app import limits


class TimedProtocol(HttpToolsProtocol):
    """One timer for each connection looks in now and then, since one for each request would be dear."""

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._waiting_since: float | None = self.loop.time()
        self._timer: asyncio.TimerHandle = self.loop.call_later(limits.HEADER_SECONDS, self._look)

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes | memoryview) -> None:
        if self._waiting_since is None and (self.cycle is None or self.cycle.response_complete):
            self._waiting_since = self.loop.time()
        super().data_received(data)

    def on_message_begin(self) -> None:
        self._waiting_since = self._waiting_since or self.loop.time()
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._waiting_since = None
        super().on_headers_complete()

    def _look(self) -> None:
        waited = 0.0 if self._waiting_since is None else self.loop.time() - self._waiting_since
        if waited >= limits.HEADER_SECONDS:
            self.transport.close()
        else:
            self._timer = self.loop.call_later(max(limits.HEADER_SECONDS - waited, 0.1), self._look)
