"""What the API takes and gives. docs/api.md is the prose."""

from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictFloat,
    StrictStr,
    model_validator,
)

from faultwatch.app import limits
from faultwatch.app.times import format_time


def _name(name: str) -> str:
    if problem := limits.name_problem(name):
        raise ValueError(f"The name {problem}")
    return name


def _timezone(name: str) -> str:
    try:
        ZoneInfo(name)
    except KeyError, ValueError, OSError:
        raise ValueError("Use a time zone's name, such as Europe/Berlin or UTC") from None
    return name


Name = Annotated[str, Field(min_length=1, max_length=limits.NAME_LENGTH), AfterValidator(_name)]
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
Role = Literal["ingest", "viewer", "operator", "admin"]


class Request(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


def _example(**example: Any) -> ConfigDict:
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


class Result(BaseModel):
    score: float | None = Field(description="Above 1 exactly for an outlier. Null with no model.")
    outlier: bool | None
    model: int | None


class Rejection(BaseModel):
    index: int
    reason: str


class Receipt(BaseModel):
    accepted: int = Field(description="New readings, and those that added sensors to a stored one.")
    duplicates: int
    replaced: int
    rejected: list[Rejection]
    results: list[Result | None] = Field(description="In request order; null where rejected.")
    notes: list[str] = Field([], description="For a file: how it was read.")
    lost: int = Field(
        0, description="For a file: its rows that were not stored. The first are in `rejected`."
    )
    timezone: str | None = Field(
        None, description="For an empty list with `asset`: that asset's zone."
    )


class Reading(Result):
    time: Time
    values: dict[str, float]
    filled: dict[str, float] | None = Field(None, description="Only with `filled=true`.")


class Deleted(BaseModel):
    deleted: int


class RunningWhen(Request):
    sensor: Name
    above: float
    settle: Seconds = 0


class AssetSettings(Request):
    model_config = _example(timezone="Europe/Berlin", false_alarm_rate=0.001)

    false_alarm_rate: float = Field(
        0.001, ge=1e-6, le=0.5, description="Share of healthy readings flagged."
    )
    timezone: Annotated[str, Field(max_length=64), AfterValidator(_timezone)] = "UTC"
    learning_period: Seconds = 7 * 86400
    on_delay: Seconds | None = None
    off_delay: Seconds | None = None
    silent_after: Seconds | None = None
    running_when: RunningWhen | None = None


class SensorChange(Request):
    model_config = _example(unit="bar", high=6.5)

    unit: Annotated[str, Field(max_length=40, pattern=r"^[^\x00-\x1f]*$")] | None = None
    role: SensorRole = "monitored"
    low: float | None = None
    high: float | None = None
    max_age: Annotated[Seconds, Field(gt=0)] | None = None
    period: float | None = Field(
        None, ge=0, le=1e9, description="A full turn of an angle, such as 360. 0 is no angle."
    )


class NewSensor(SensorChange):
    model_config = _example(name="vibration", unit="mm/s")

    name: Name


class Feature(BaseModel):
    name: str
    unit: str | None
    role: SensorRole
    low: float | None
    high: float | None
    max_age: float | None
    period: float | None = Field(description="As set, or as recognised by the model in use.")
    retired: bool
    samples: int
    sigma_ratio: float | None = Field(description="σ(n)/σ₀; null until the model uses the sensor.")
    sensitivity: float | None = Field(
        description="About the smallest lasting step in it alone that alarms within 200 readings."
    )
    unwatched: str | None = Field(description="Why the model does not watch it now.")


class Answer(BaseModel):
    message: str | None = Field(None, description="Only where the change must wait: why.")


class FeatureAnswer(Feature, Answer):
    pass


class Asset(AssetSettings):
    model_config = ConfigDict(extra="ignore", json_schema_extra=None)

    name: str
    phase: Literal["warming_up", "learning", "monitoring"]
    waiting_for: str
    unwatched: str | None = Field(description="Why the model watches none of its sensors now.")
    readings: int
    first_time: Time | None
    last_time: Time | None
    score: float | None
    model: int | None
    held: bool
    training: bool
    training_error: str | None
    next_check: int | None = Field(
        description="No refit falls due within fewer readings than this."
    )
    features: list[Feature]


class AssetAnswer(Asset, Answer):
    pass


class AlarmSensor(BaseModel):
    name: str
    share: float
    observed: float | None
    expected: float | None


class Alarm(BaseModel):
    id: int
    asset: str
    kind: AlarmKind
    state: AlarmState
    start: Time
    end: Time | None
    created: Time = Field(description="When it was raised, by the server's clock.")
    score: float | None
    peak_score: float | None
    sensors: list[AlarmSensor]
    resembles: str | None
    provisional: bool = Field(description="Raised while the model was still learning.")
    learnt: bool = Field(description="Since learnt as healthy. A `fault` label undoes that.")
    acknowledged: bool
    acknowledged_by: str | None
    shelved_until: Time | None
    label: LabelKind | None
    label_id: int | None
    label_name: str | None
    model: int | None
    trend: Literal["worsening", "steady", "recovering"] | None = Field(
        None, description="Of an active anomaly."
    )


class AlarmEvent(BaseModel):
    created: Time
    author: str
    event: str


class AlarmDetail(Alarm):
    events: list[AlarmEvent]
    label_model: int | None = Field(description="The model version that its label produced.")


class Shelving(Request):
    until: TimeIn


class NewLabel(Request):
    model_config = _example(alarm=1, kind="fault", name="blocked inlet")

    kind: LabelKind
    alarm: Id | None = None
    asset: Name | None = None
    start: TimeIn | None = None
    end: TimeIn | None = None
    name: Name | None = None
    note: Note | None = None

    @model_validator(mode="after")
    def _alarm_or_range(self) -> Self:
        given = [value is not None for value in (self.asset, self.start, self.end)]
        if any(given[1:]) if self.alarm is not None else not all(given):
            raise ValueError("Give either `alarm`, or all of `asset`, `start` and `end`")
        return self


class Label(BaseModel):
    id: int
    asset: str
    start: Time
    end: Time
    kind: LabelKind
    name: str | None
    note: str | None
    alarm: int | None
    author: str
    created: Time
    model: int | None = Field(description="The first model version fitted with it.")


class LabelAnswer(Label):
    held: bool
    overlaps: list[int] = Field(description="Labels that this one contradicts.")
    message: str


class NewChange(Request):
    model_config = _example(time="2026-05-01T10:00:00Z", note="New impeller")

    time: TimeIn
    note: Note | None = None


class Change(BaseModel):
    id: int
    time: Time
    note: str | None
    author: str
    created: Time


class ChangeAnswer(Change, Answer):
    pass


class RangeIn(Request):
    start: TimeIn | None = Field(None, alias="from")
    end: TimeIn | None = Field(None, alias="to")


class Training(RangeIn):
    model_config = _example(**{"from": "2026-05-01T00:00:00Z", "to": "2026-05-08T00:00:00Z"})

    ranges: list[RangeIn] | None = Field(None, min_length=1, max_length=100)
    add: bool = Field(False, description="Keep the frozen baseline, and add to it.")
    discard_alarms: bool = Field(
        False,
        description="Delete the unlabelled alarms that imported history raised in these ranges.",
    )


class Range(BaseModel):
    start: Time = Field(alias="from")
    end: Time = Field(alias="to")


class ModelFeature(BaseModel):
    name: str
    effective_samples: float | None
    sigma_ratio: float | None


class Model(BaseModel):
    version: int
    active: bool
    held: bool
    reason: str
    created: Time
    author: str
    activated_by: str | None
    mu: float
    faults: int = Field(description="Labelled fault readings used as GRKneg references.")
    readings: int = Field(description="Readings that it was fitted on.")
    baseline: list[Range]
    labels: list[int]
    features: list[ModelFeature]


class NewDestination(Request):
    model_config = _example(name="on-call", kind="webhook", url="https://example.com/hooks/plant")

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
