"""Alarms, and the labels that answer them."""

from typing import Literal, Self

from pydantic import BaseModel, Field, model_validator

from faultwatch.app.schemas.common import (
    AlarmKind,
    AlarmState,
    Id,
    LabelKind,
    Name,
    Note,
    Request,
    Time,
    TimeIn,
    example,
)


class AlarmSensor(BaseModel):
    name: str
    share: float
    observed: float | None
    expected: float | None


class Resembled(BaseModel):
    asset: str
    start: Time
    label: int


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
    resembled: Resembled | None = Field(None, description="The labelled fault most like it.")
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
    model_config = example(alarm=1, kind="fault", name="blocked inlet")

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
