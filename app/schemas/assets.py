"""Assets, their sensors and their types."""

from typing import Annotated, Literal
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from faultwatch.app import limits
from faultwatch.app.schemas.common import (
    Answer,
    Area,
    Name,
    Request,
    Seconds,
    SensorRole,
    Time,
    example,
)


def _timezone(name: str) -> str:
    try:
        ZoneInfo(name)
    except KeyError, ValueError, OSError:
        raise ValueError("Use a time zone's name, such as Europe/Berlin or UTC") from None
    return name


class RunningWhen(Request):
    sensor: Name
    above: float
    settle: Seconds = 0


Rate = Annotated[float, Field(ge=1e-6, le=0.5, description="Share of healthy readings flagged.")]
Zone = Annotated[str, Field(max_length=64), AfterValidator(_timezone)]
Criticality = Literal["low", "medium", "high"]


class SharedSettings(Request):
    """Settings as they are given. Null takes a value away, so that its type's or the default holds."""

    false_alarm_rate: Rate | None = None
    timezone: Zone | None = None
    learning_period: Seconds | None = None
    on_delay: Seconds | None = None
    off_delay: Seconds | None = None
    silent_after: Seconds | None = None
    running_when: RunningWhen | None = None
    area: Area | None = None
    criticality: Criticality | None = None


class SettingsChange(SharedSettings):
    model_config = example(timezone="Europe/Berlin", false_alarm_rate=0.001)

    type: Name | None = None


class AssetSettings(SettingsChange):
    """Settings as they hold."""

    false_alarm_rate: Rate = 0.001
    timezone: Zone = "UTC"
    learning_period: Seconds = 7 * 86400
    criticality: Criticality = "medium"


class SensorChange(Request):
    model_config = example(unit="bar", high=6.5)

    unit: (
        Annotated[str, Field(max_length=limits.UNIT_LENGTH, pattern=r"^[^\x00-\x1f]*$")] | None
    ) = None
    role: SensorRole | None = None
    low: float | None = None
    high: float | None = None
    max_age: Annotated[Seconds, Field(gt=0)] | None = None
    period: float | None = Field(
        None, ge=0, le=1e9, description="A full turn of an angle, such as 360. 0 is no angle."
    )


class NewSensor(SensorChange):
    model_config = example(name="vibration", unit="mm/s")

    name: Name


class NewType(SharedSettings):
    model_config = example(learning_period=86400, features=[{"name": "pressure", "high": 6.5}])

    features: list[NewSensor] | None = Field(None, max_length=limits.SENSORS_AN_ASSET)
    from_asset: Name | None = Field(
        None, description="Start from this asset's settings and sensors, and make it a member."
    )
    name: Name | None = Field(
        None, description="Ignored, so that a type can be sent as it was read."
    )
    members: int | None = Field(None, description="Ignored likewise.")


class NamedType(NewType):
    name: Name


class AssetType(SharedSettings):
    """Null is a setting that the type leaves at its default."""

    name: str
    features: list[NewSensor]
    members: int


class Forecast(BaseModel):
    limit: float
    at: Time
    earliest: Time
    latest: Time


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
    forecast: Forecast | None = Field(description="When its lasting trend reaches a limit.")
    own: list[str] = Field(description="Its settings that were made here, and not by a type.")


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
    own: list[str] = Field(description="The settings that were made here, and not by a type.")
    features: list[Feature]


class AssetAnswer(Asset, Answer):
    pass
