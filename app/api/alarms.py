"""/alarms and /labels"""

from typing import Any

from fastapi import APIRouter, Request

from faultwatch.app import schemas
from faultwatch.app.actions import labelling
from faultwatch.app.alarms import decisions
from faultwatch.app.alarms import records as alarms
from faultwatch.app.api import downloads
from faultwatch.app.api.access import Operator, Viewer
from faultwatch.app.api.parameters import AnyAsset, Format, From, Pages, PathId, To
from faultwatch.app.assets import labels
from faultwatch.app.queries import fleet
from faultwatch.app.times import parse_range

router = APIRouter(tags=["alarms and labels"])


@router.get("/alarms", response_model=schemas.Page[schemas.Alarm], responses=downloads.DECLARED)
def list_alarms(
    request: Request,
    caller: Viewer,
    paging: Pages,
    asset: AnyAsset = None,
    state: schemas.AlarmState | None = None,
    kind: schemas.AlarmKind | None = None,
    acknowledged: bool | None = None,
    start: From = None,
    end: To = None,
    format: Format = None,
) -> Any:
    """Newest first. `from` and `to` keep the alarms that overlap that range."""
    with caller.read() as tx:
        span = parse_range(start, end, fleet.timezone(tx, asset))
        wanted = alarms.Filter(asset, state, kind, *span, acknowledged)
        if downloads.wanted(request, format):
            return downloads.alarms(caller.runtime.db, wanted)
        return alarms.listing(tx, wanted, paging)


@router.get("/alarms/{id}", response_model=schemas.AlarmDetail)
def get_alarm(caller: Viewer, id: PathId) -> Any:
    with caller.read() as tx:
        return alarms.describe(tx, id)


@router.post("/alarms/{id}/acknowledge", response_model=schemas.AlarmDetail)
def acknowledge(caller: Operator, id: PathId) -> Any:
    """It comes back unacknowledged if it gets clearly worse."""
    with caller.write() as tx:
        return decisions.acknowledge(tx, id)


@router.post("/alarms/{id}/shelve", response_model=schemas.AlarmDetail)
def shelve(caller: Operator, id: PathId, shelving: schemas.Shelving) -> Any:
    """It notifies nobody until then, unless it gets clearly worse."""
    with caller.write() as tx:
        return decisions.shelve(tx, id, shelving.until)


@router.post("/labels", status_code=201, response_model=schemas.LabelAnswer)
def add_label(caller: Operator, label: schemas.NewLabel) -> Any:
    """Label an alarm or a range, and retrain."""
    with caller.write() as tx:
        return labelling.create(tx, label)


@router.get("/labels", response_model=schemas.Page[schemas.Label])
def list_labels(caller: Viewer, paging: Pages, asset: AnyAsset = None) -> Any:
    with caller.read() as tx:
        return labels.listing(tx, asset, paging)


@router.delete("/labels/{id}", status_code=204)
def delete_label(caller: Operator, id: PathId) -> None:
    """Retrain without it."""
    with caller.write() as tx:
        labelling.delete(tx, id)
