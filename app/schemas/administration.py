"""Destinations and tokens."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field

from faultwatch.app.schemas.common import Name, Request, example


class NewDestination(Request):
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
    secret: str | None = Field(None, description="A webhook's signing secret, shown only once.")
