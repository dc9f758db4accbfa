"""The alarm report."""

from pydantic import BaseModel, Field

from faultwatch.app.schemas.common import AlarmKind, Priority, Time


class Listed[Item](BaseModel):
    count: int
    items: list[Item] = Field(description="The first 50.")


class Day(BaseModel):
    date: str
    alarms: int


class Waits(BaseModel):
    """Seconds from an alarm to its first answer, of the `alarms` that had one."""

    alarms: int
    median: float | None
    nine_in_ten: float | None


class Flood(BaseModel):
    start: Time
    end: Time
    alarms: int


class BadActor(BaseModel):
    asset: str
    alarms: int
    share: float


class Chattering(BaseModel):
    asset: str
    kind: AlarmKind
    alarms: int


class Standing(BaseModel):
    alarm: int
    asset: str
    kind: AlarmKind
    start: Time
    priority: Priority
    shelved: bool


class Unwatched(BaseModel):
    asset: str
    sensor: str | None
    reason: str


class Report(BaseModel):
    start: Time = Field(alias="from")
    end: Time = Field(alias="to")
    area: str | None
    timezone: str
    assets: int
    alarms: int
    alarms_a_day: float
    days: list[Day]
    priorities: dict[str, int]
    kinds: dict[str, int]
    outcomes: dict[str, int]
    time_to_acknowledge: Waits
    time_in_flood: float = Field(description="As a share of the period.")
    floods: Listed[Flood]
    worst_assets: list[BadActor]
    chattering: Listed[Chattering]
    standing: Listed[Standing] = Field(description="For over a day, at the end of the period.")
    unwatched: Listed[Unwatched] = Field(description="As of now.")
