"""Alarms, and the labels that answer them."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field, model_validator

from faultwatch.app import limits
from faultwatch.app.schemas.common import (
    AlarmKind,
    AlarmState,
    Id,
    LabelKind,
    Name,
    Note,
    Page,
    Priority,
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
    resembled: Resembled | None = Field(None, description="The labelled fault most like it.")
    priority: Priority
    area: str | None
    type: str | None


class AlarmEvent(BaseModel):
    created: Time
    author: str
    event: str
    note: str | None = Field(description="A note, a comment or the reason for shelving.")


class AlarmDetail(Alarm):
    events: list[AlarmEvent]
    label_model: int | None = Field(description="The model version that its label produced.")


class Acknowledgement(Request):
    note: Note | None = None


class Comment(Request):
    text: Annotated[Note, Field(pattern=r"^[^\x00]*[^\s\x00][^\x00]*$")]


class Shelving(Request):
    until: TimeIn
    reason: Note | None = None


class Many(Request):
    alarms: list[Id] = Field(min_length=1, max_length=limits.ALARMS_AN_ANSWER)


class ManyAcknowledged(Many, Acknowledgement):
    pass


class ManyShelved(Many, Shelving):
    pass


class ManyLabelled(Many):
    kind: LabelKind
    name: Name | None = None
    note: Note | None = None


class Happening(BaseModel):
    kind: Literal["alarm", "comment", "label", "maintenance", "model"]
    created: Time
    author: str
    text: str
    note: str | None
    alarm: int | None
    start: Time | None = Field(description="Of the readings that it is about.")
    end: Time | None
    undo: str | None = Field(description="The method and path of the call that takes it back.")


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


class Labelled(Page[Alarm]):
    message: str | None = Field(None, description="Only where labels contradict one another.")
