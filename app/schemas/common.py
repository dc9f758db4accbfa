"""The kinds of value that every request and answer is made of."""

from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictFloat,
    StrictStr,
)

from faultwatch.app import limits
from faultwatch.app.times import format_time


def _name(name: str) -> str:
    if problem := limits.name_problem(name):
        raise ValueError(f"The name {problem}")
    return name


Name = Annotated[str, Field(min_length=1, max_length=limits.NAME_LENGTH), AfterValidator(_name)]
# Typed by hand in two places, which must match.
Area = Annotated[Name, AfterValidator(lambda name: " ".join(name.split()))]
Note = Annotated[str, Field(max_length=limits.NOTE_LENGTH, pattern=r"^[^\x00]*$")]
Id = Annotated[int, Field(ge=0, lt=2**31)]
Seconds = Annotated[float, Field(ge=0, le=1e9, description="Seconds.")]
TimeIn = Annotated[
    StrictStr | StrictFloat,
    Field(
        description="RFC 3339, or Unix seconds (milliseconds from 1e11 up).",
        examples=["2026-05-01T10:00:00Z"],
    ),
]
Time = Annotated[
    str,
    BeforeValidator(lambda value: format_time(value) if isinstance(value, int) else value),
    Field(json_schema_extra={"format": "date-time"}, examples=["2026-05-01T10:00:00.000000Z"]),
]
SensorRole = Literal["monitored", "context", "ignored"]
LabelKind = Literal["fault", "normal", "ignore"]
AlarmKind = Literal["anomaly", "limit", "silent", "stuck", "unfamiliar"]
AlarmState = Literal["active", "cleared"]
Priority = Literal["low", "medium", "high"]
Role = Literal["ingest", "viewer", "operator", "admin"]


class Request(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


def example(**example: Any) -> ConfigDict:
    return ConfigDict(json_schema_extra={"examples": [example]})


class Page[Item](BaseModel):
    items: list[Item]
    next: str | None = Field(description="Pass this as `cursor` for the next page.")


class Problem(BaseModel):
    """RFC 9457."""

    type: str = "about:blank"
    title: str
    status: int
    detail: str = Field(description="The cause and the cure.")
    field: str | None = None


class Answer(BaseModel):
    message: str | None = Field(
        None, description="Only where the change must wait, or the type overrules it."
    )
