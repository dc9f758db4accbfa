"""The service's settings. Each is also the environment variable FAULTWATCH_<NAME>."""

from typing import Annotated, Literal

from pydantic import Field, SecretStr, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

PORT = 8000
Words = Annotated[list[str], NoDecode]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="FAULTWATCH_", env_ignore_empty=True)

    host: str = "127.0.0.1"
    port: int = Field(PORT, ge=0, le=65535)
    database: str = "faultwatch.db"
    public_url: str | None = None
    admin_token: SecretStr | None = None
    metrics_token: SecretStr | None = None
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    future_seconds: float = Field(600, ge=0, le=1e10)
    retention_days: float | None = Field(None, gt=0, le=36500)

    cache_mb: float = Field(700, ge=0)

    trainers: int = Field(1, ge=0)
    training_timeout: float = Field(300, gt=0)
    dask_scheduler: str | None = None

    line_asset_tag: str = "asset"
    line_drop: Words = []

    mqtt_url: SecretStr | None = None
    mqtt_topics: Words = ["faultwatch/readings"]
    mqtt_client_id: str | None = None
    mqtt_group: str | None = None
    mqtt_ca_file: str | None = None

    @field_validator("port", mode="before")
    @classmethod
    def _own_port(cls, value: object) -> object:
        """Kubernetes sets FAULTWATCH_PORT=tcp://… in every pod beside a Service of that name."""
        return PORT if str(value).startswith("tcp://") else value

    @field_validator("line_drop", "mqtt_topics", mode="before")
    @classmethod
    def _split(cls, value: object) -> object:
        if isinstance(value, str):
            return [word.strip() for word in value.split(",") if word.strip()]
        return value

    @property
    def url(self) -> str:
        """Where people reach the service, for links in messages."""
        if self.public_url:
            return self.public_url.rstrip("/")
        host = "localhost" if self.host in ("0.0.0.0", "::") else self.host
        return f"http://[{host}]:{self.port}" if ":" in host else f"http://{host}:{self.port}"
