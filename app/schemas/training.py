"""Maintenance, baselines and model versions."""

from pydantic import BaseModel, Field

from faultwatch.app.schemas.common import Answer, Note, Request, Time, TimeIn, example


class NewChange(Request):
    model_config = example(time="2026-05-01T10:00:00Z", note="New impeller")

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
    model_config = example(**{"from": "2026-05-01T00:00:00Z", "to": "2026-05-08T00:00:00Z"})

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
    siblings: list[str] = Field(description="The assets whose baselines it starts from.")
    features: list[ModelFeature]
