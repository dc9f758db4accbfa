"""Setting an asset up from a file: uploads, suggestions and trials."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field

from faultwatch.app.schemas.alarms import AlarmSensor
from faultwatch.app.schemas.assets import RunningWhen, Zone
from faultwatch.app.schemas.common import AlarmKind, Name, Request, Time
from faultwatch.app.schemas.training import RangeIn


class HowToRead(Request):
    """The options of `faultwatch import`."""

    timezone: Zone | None = None
    day_first: bool | None = None
    decimal: Literal[".", ","] | None = None
    time_column: Name | None = None
    asset_column: Name | None = None
    sheet: Name | None = None
    encoding: Name | None = None
    spread: bool | None = None
    exclude: Annotated[list[Name], Field(max_length=1000)] | None = None


class WhereToLoad(Request):
    asset: Name | None = Field(None, description="For a file with no `asset_column`.")
    type: Name | None = None


class FileSummary(BaseModel):
    """With many machines, the sensors and the sample are the first one's."""

    machines: list[str]
    sensors: list[str]
    rows: int
    readings: int
    lost: int
    first: Time
    last: Time
    notes: list[str]
    problems: list[str]
    sample: list[tuple[Time, list[float | None]]]


class Upload(BaseModel):
    id: str
    state: Literal["receiving", "reading", "unreadable", "read", "loading", "failed", "loaded"]
    bytes: int
    done: int = Field(description="Rows read so far, or readings stored.")
    problem: str | None
    field: str | None = Field(description="The option that may cure the problem.")
    columns: list[str]
    summary: FileSummary | None
    assets: list[str] = Field(description="Those that it was loaded into.")
    rejected: int


class Suggestion(BaseModel):
    sensor: str
    reason: str


class SwitchSuggestion(Suggestion):
    above: float


class Suggestions(BaseModel):
    context: list[Suggestion]
    running_when: SwitchSuggestion | None


class NewTrial(RangeIn):
    context: list[Name] = Field([], max_length=1000)
    running_when: RunningWhen | None = None


class TrialAlarm(BaseModel):
    kind: AlarmKind
    start: Time
    end: Time | None
    peak_score: float | None
    sensors: list[AlarmSensor]


class Trial(BaseModel):
    baseline: int = Field(description="Readings in the range.")
    judged: int = Field(description="Readings outside it.")
    in_alarm: float = Field(description="The share of those that an alarm would have covered.")
    count: int
    alarms: list[TrialAlarm] = Field(description="The first 200.")
