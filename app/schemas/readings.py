"""Readings, and the receipt for them."""

from pydantic import BaseModel, Field

from faultwatch.app.schemas.common import Time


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
