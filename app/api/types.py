"""/types: what assets of one kind have in common."""

from collections.abc import Callable
from typing import Any

from fastapi import APIRouter

from faultwatch.app import schemas
from faultwatch.app.actions import types
from faultwatch.app.api.access import Admin, Caller, Viewer
from faultwatch.app.api.parameters import PathName

router = APIRouter(prefix="/types", tags=["types"])


@router.get("", response_model=schemas.Page[schemas.AssetType])
def list_types(caller: Viewer) -> Any:
    with caller.read() as tx:
        return {"items": types.listing(tx), "next": None}


@router.post("", status_code=201, response_model=schemas.AssetType)
def create_type(caller: Admin, new: schemas.NamedType) -> Any:
    """As `PUT`, but it never replaces a type."""
    return _change(caller, types.create, new.name, new)


@router.get("/{name}", response_model=schemas.AssetType)
def get_type(caller: Viewer, name: PathName) -> Any:
    with caller.read() as tx:
        return types.listing(tx, name)[0]


@router.put("/{name}", response_model=schemas.AssetType)
def put_type(caller: Admin, name: PathName, new: schemas.NewType) -> Any:
    """Create it, or replace all that it holds. Members follow it, and are retrained where that matters."""
    return _change(caller, types.put, name, new)


@router.patch("/{name}", response_model=schemas.AssetType)
def configure_type(caller: Admin, name: PathName, change: schemas.SharedSettings) -> Any:
    """Change those of its settings that are given."""
    return _change(caller, types.configure, name, change)


@router.post("/{name}/features", response_model=schemas.AssetType)
def set_type_sensor(caller: Admin, name: PathName, sensor: schemas.NewSensor) -> Any:
    """Add a sensor, or change those of its settings that are given."""
    return _change(caller, types.set_sensor, name, sensor)


@router.delete("/{name}/features/{sensor}", status_code=204)
def remove_type_sensor(caller: Admin, name: PathName, sensor: PathName) -> None:
    """Members keep the sensor, without the type's settings for it."""
    _change(caller, types.remove_sensor, name, sensor)


@router.delete("/{name}", status_code=204)
def delete_type(caller: Admin, name: PathName) -> None:
    """Its members stay as they are."""
    with caller.write() as tx:
        types.delete(tx, name)


def _change(caller: Caller, action: Callable[..., None], name: str, what: object) -> Any:
    with caller.write() as tx:
        action(tx, name, what)
        answer = types.listing(tx, name)[0]
    types.update_members(caller.runtime.db, caller.identity.name)
    caller.runtime.trainer.nudge()
    return answer
