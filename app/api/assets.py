"""/assets, with their sensors, changes and models."""

import asyncio
import time
from typing import Any

from fastapi import APIRouter
from fastapi.concurrency import run_in_threadpool

from faultwatch.app import schemas
from faultwatch.app.actions import (
    baselines,
    configuration,
    deletion,
    maintenance,
    rollback,
    sensors,
)
from faultwatch.app.api.access import Admin, Viewer
from faultwatch.app.api.parameters import AnyName, Pages, PathId, PathName
from faultwatch.app.assets import records as assets
from faultwatch.app.errors import UnavailableError
from faultwatch.app.queries import fleet, timeline
from faultwatch.app.scoring import registry
from faultwatch.app.times import EARLIEST, LATEST, SECOND

router = APIRouter(prefix="/assets", tags=["assets"])


@router.get("", response_model=schemas.Page[schemas.Asset])
def list_assets(caller: Viewer, paging: Pages, type: AnyName = None, area: AnyName = None) -> Any:
    with caller.read() as tx:
        return fleet.listing(tx, paging, type, area)


@router.get("/{asset}", response_model=schemas.Asset)
def get_asset(caller: Viewer, asset: PathName) -> Any:
    with caller.read() as tx:
        return fleet.describe(tx, asset)


@router.patch("/{asset}", response_model=schemas.AssetAnswer, response_model_exclude_unset=True)
def configure_asset(caller: Admin, asset: PathName, settings: schemas.SettingsChange) -> Any:
    """Create the asset, or change those of its settings that are given."""
    with caller.write() as tx:
        return configuration.configure(tx, asset, settings)


@router.delete("/{asset}", status_code=204)
def delete_asset(caller: Admin, asset: PathName) -> None:
    """With its readings, alarms, labels and models."""
    deletion.thin_out(caller.runtime.db, asset, EARLIEST, LATEST)
    with caller.write() as tx:
        configuration.delete(tx, asset)


@router.get("/{asset}/timeline", response_model=schemas.Page[schemas.Happening])
def get_timeline(caller: Viewer, asset: PathName, paging: Pages) -> Any:
    """Its alarms, comments, labels, maintenance and models, newest first."""
    with caller.read() as tx:
        return timeline.listing(tx, asset, paging)


@router.post(
    "/{asset}/features",
    status_code=201,
    response_model=schemas.FeatureAnswer,
    response_model_exclude_unset=True,
)
def register_sensor(caller: Admin, asset: PathName, sensor: schemas.NewSensor) -> Any:
    """Register a sensor, or bring back a retired one. The multi-task retrain is then due."""
    with caller.write() as tx:
        return sensors.add(tx, asset, sensor)


@router.patch(
    "/{asset}/features/{name}",
    response_model=schemas.FeatureAnswer,
    response_model_exclude_unset=True,
)
def change_sensor(
    caller: Admin, asset: PathName, name: PathName, change: schemas.SensorChange
) -> Any:
    with caller.write() as tx:
        return sensors.change(tx, asset, name, change)


@router.delete("/{asset}/features/{name}", status_code=204)
def retire_sensor(caller: Admin, asset: PathName, name: PathName) -> None:
    """It keeps its data, and stays retired if more arrives."""
    with caller.write() as tx:
        sensors.retire(tx, asset, name)


@router.post(
    "/{asset}/changes",
    status_code=201,
    response_model=schemas.ChangeAnswer,
    response_model_exclude_unset=True,
)
def add_change(caller: Admin, asset: PathName, change: schemas.NewChange) -> Any:
    """Maintenance changed the machine: clear the alarms that it explains, and learn how it is now."""
    with caller.write() as tx:
        return maintenance.add_change(
            tx, asset, change, int(caller.runtime.settings.future_seconds * SECOND)
        )


@router.get("/{asset}/changes", response_model=schemas.Page[schemas.Change])
def list_changes(caller: Viewer, asset: PathName, paging: Pages) -> Any:
    with caller.read() as tx:
        return maintenance.list_changes(tx, asset, paging)


@router.delete("/{asset}/changes/{id}", status_code=204)
def delete_change(caller: Admin, asset: PathName, id: PathId) -> None:
    with caller.write() as tx:
        maintenance.delete_change(tx, asset, id)


@router.post("/{asset}/models", status_code=201, response_model=schemas.Model)
async def train(caller: Admin, asset: PathName, request: schemas.Training | None = None) -> Any:
    """Train now, and answer once the model is active. Ranges become the baseline, and end learning."""

    def ask() -> int:
        with caller.write() as tx:
            return baselines.request_model(tx, asset, request or schemas.Training())

    def look() -> dict[str, Any] | None:
        with caller.read() as tx:
            found = assets.load(tx, asset)
            if not (baselines.is_answered(found, wanted) and found.model):
                return None
            return registry.describe(tx, found, found.model)

    wanted = await run_in_threadpool(ask)
    deadline = time.monotonic() + caller.runtime.settings.training_timeout
    while time.monotonic() < deadline:
        await asyncio.sleep(0.05)
        if model := await run_in_threadpool(look):
            return model
    raise UnavailableError(
        "Training is still waiting its turn. The asset's `training` shows when it ends."
    )


@router.get("/{asset}/models", response_model=schemas.Page[schemas.Model])
def list_models(caller: Viewer, asset: PathName, paging: Pages) -> Any:
    """Newest first."""
    with caller.read() as tx:
        return registry.listing(tx, asset, paging)


@router.post("/{asset}/models/{version}/activate", response_model=schemas.Model)
def activate_model(caller: Admin, asset: PathName, version: PathId) -> Any:
    """Roll back, and hold that version until the hold is deleted."""
    with caller.write() as tx:
        return rollback.activate(tx, asset, version)


@router.delete("/{asset}/hold", status_code=204)
def release_hold(caller: Admin, asset: PathName) -> None:
    """Go back to the newest version."""
    with caller.write() as tx:
        rollback.release(tx, asset)
