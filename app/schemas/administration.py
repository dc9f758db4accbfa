"""Destinations and tokens."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field

from faultwatch.app.schemas.common import (
    Area,
    Name,
    Priority,
    Request,
    Role,
    Seconds,
    Time,
    example,
)


class Routing(Request):
    """Which alarms a destination gets. By default all, at once."""

    areas: Annotated[list[Area], Field(max_length=1000)] | None = None
    min_priority: Priority | None = None
    unacknowledged_for: Seconds | None = None


class NewDestination(Routing):
    model_config = example(name="on-call", kind="webhook", url="https://example.com/hooks/plant")

    name: Name
    kind: Literal["webhook", "alertmanager", "apprise"]
    url: Annotated[str, Field(max_length=2000, pattern=r"^[^\x00-\x1f]*$")]
    secret: (
        Annotated[
            str,
            Field(
                pattern=r"^whsec_([A-Za-z0-9+/]{4}){7,22}([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?$"
            ),
        ]
        | None
    ) = None


class Destination(BaseModel):
    name: str
    kind: str
    url: str = Field(description="With its secrets hidden.")
    enabled: bool
    error: str | None
    queued: int
    areas: list[str] | None
    min_priority: Priority
    unacknowledged_for: float | None
    secret: str | None = Field(None, description="A webhook's signing secret, shown only once.")


class NewToken(Request):
    model_config = example(name="gateway", role="ingest")

    name: Name
    role: Role
    assets: Annotated[list[Name], Field(max_length=1000)] | None = Field(
        None, description="For an `ingest` token: the only ones that it may send to."
    )


class Token(BaseModel):
    name: str
    role: Role
    assets: list[str]
    created: Time


class MadeToken(Token):
    token: str
