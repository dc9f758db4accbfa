"""The commands' side of the HTTP API."""

import time
from typing import Any
from urllib.parse import quote

import httpx
import orjson

from faultwatch.app.errors import (
    FaultwatchError,
    ForbiddenError,
    InvalidError,
    NotFoundError,
    TooLargeError,
    UnavailableError,
)

RETRY_SECONDS = 60
TRAINING_SECONDS = 600


class Client:
    def __init__(self, url: str, token: str | None) -> None:
        self.url = url.rstrip("/")
        headers = {"content-type": "application/json"}
        if token:
            headers["authorization"] = f"Bearer {token.strip()}"
        self._http = httpx.Client(headers=headers, timeout=httpx.Timeout(330, connect=5))

    def __call__(self, method: str, route: str, body: Any = None, **params: Any) -> Any:
        """The answer's JSON. A 503 stored nothing, so it is tried again for a while."""
        content = None if body is None else orjson.dumps(body)
        deadline = time.monotonic() + RETRY_SECONDS
        while True:
            try:
                response = self._http.request(
                    method, self.url + route, content=content, params=params
                )
            except (httpx.HTTPError, httpx.InvalidURL) as error:
                raise UnavailableError(
                    f"Cannot reach Faultwatch at {self.url} ({error}). Is it running? --url names another."
                ) from None
            if response.status_code != 503 or time.monotonic() > deadline:
                break
            time.sleep(2)
        if response.is_success:
            return orjson.loads(response.content) if response.content else None
        if response.status_code == 401:
            raise FaultwatchError(
                "The service wants a valid token: set FAULTWATCH_TOKEN, or pass --token."
            )
        if response.status_code == 413:  # also from a proxy
            raise TooLargeError(f"{self.url} takes no request of {len(content or b''):,} bytes.")
        if response.headers.get("content-type") != "application/problem+json":
            raise FaultwatchError(
                f"{self.url} answered {response.status_code}. Is that Faultwatch?"
            )
        kind = {403: ForbiddenError, 404: NotFoundError, 422: InvalidError}.get(
            response.status_code, FaultwatchError
        )
        raise kind(response.json()["detail"])

    def settled(self, asset: str) -> dict[str, Any]:
        """The asset, once its training has ended."""
        deadline = time.monotonic() + TRAINING_SECONDS
        while (found := self("GET", path("assets", asset)))["training"]:
            if time.monotonic() > deadline:
                raise UnavailableError(
                    f"{asset!r} has waited too long for a trainer. Check the service's log."
                )
            time.sleep(0.05)
        return found


def path(*segments: str) -> str:
    return "".join(f"/{quote(segment, safe='')}" for segment in segments)
