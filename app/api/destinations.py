"""/destinations: where alarms are sent."""

from typing import Any

from fastapi import APIRouter

from faultwatch.app import schemas
from faultwatch.app.api.access import Admin
from faultwatch.app.api.parameters import Pages, PathName
from faultwatch.app.notifications import destinations

router = APIRouter(prefix="/destinations", tags=["notifications"])


@router.post("", status_code=201, response_model=schemas.Destination)
def add_destination(caller: Admin, destination: schemas.NewDestination) -> Any:
    destinations.check(destination)
    with caller.write() as tx:
        return destinations.create(tx, destination)


@router.get("", response_model=schemas.Page[schemas.Destination])
def list_destinations(caller: Admin, paging: Pages) -> Any:
    with caller.read() as tx:
        return destinations.listing(tx, paging)


@router.patch("/{name}", response_model=schemas.Destination)
def route_destination(caller: Admin, name: PathName, change: schemas.Routing) -> Any:
    """Change which alarms it gets."""
    with caller.write() as tx:
        return destinations.reroute(tx, name, change)


@router.delete("/{name}", status_code=204)
def delete_destination(caller: Admin, name: PathName) -> None:
    """With whatever is queued for it."""
    with caller.write() as tx:
        destinations.delete(tx, name)


@router.post("/{name}/test", status_code=204)
def test_destination(caller: Admin, name: PathName) -> None:
    """Send a test message now. 409 says why it was not delivered."""
    destinations.send_test(caller.runtime.db, name, caller.runtime.settings.url)
