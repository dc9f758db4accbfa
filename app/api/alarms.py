"""/alarms and /labels"""

from collections.abc import Callable
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request

from faultwatch.app import schemas
from faultwatch.app.actions import labelling
from faultwatch.app.alarms import decisions
from faultwatch.app.alarms import records as alarms
from faultwatch.app.api import downloads
from faultwatch.app.api.access import Caller, Operator, Viewer
from faultwatch.app.api.parameters import AnyName, Format, From, Pages, PathId, Search, To
from faultwatch.app.assets import labels
from faultwatch.app.db.database import Tx
from faultwatch.app.queries import alarm_lists, fleet
from faultwatch.app.times import parse_range

router = APIRouter(tags=["alarms and labels"])


@router.get("/alarms", response_model=schemas.Page[schemas.Alarm], responses=downloads.DECLARED)
def list_alarms(
    request: Request,
    caller: Viewer,
    paging: Pages,
    asset: AnyName = None,
    state: schemas.AlarmState | None = None,
    kind: schemas.AlarmKind | None = None,
    acknowledged: bool | None = None,
    area: AnyName = None,
    type: AnyName = None,
    priority: schemas.Priority | None = None,
    fault: Annotated[
        AnyName, Query(description="Labelled with this name, or resembling it.")
    ] = None,
    q: Search = "",
    view: alarm_lists.View = "all",
    sort: Literal["newest", "priority"] = "newest",
    start: From = None,
    end: To = None,
    format: Format = None,
) -> Any:
    """Newest first. `from` and `to` keep the alarms that overlap that range."""
    with caller.read() as tx:
        span = parse_range(start, end, fleet.timezone(tx, asset))
        wanted = alarm_lists.Filter(
            asset, state, kind, *span, acknowledged, area, type, priority, fault, q.strip(), view
        )
        if downloads.wanted(request, format):
            return downloads.alarms(caller.runtime.db, wanted, sort == "priority")
        return alarm_lists.listing(tx, wanted, paging, sort == "priority")


@router.post("/alarms/acknowledge", response_model=schemas.Page[schemas.Alarm])
def acknowledge_many(caller: Operator, many: schemas.ManyAcknowledged) -> Any:
    """All of them, or none."""
    return _each(caller, many, lambda tx, key: decisions.acknowledge(tx, key, many.note))


@router.post("/alarms/shelve", response_model=schemas.Page[schemas.Alarm])
def shelve_many(caller: Operator, many: schemas.ManyShelved) -> Any:
    return _each(caller, many, lambda tx, key: decisions.shelve(tx, key, many.until, many.reason))


@router.post("/alarms/label", response_model=schemas.Labelled)
def label_many(caller: Operator, many: schemas.ManyLabelled) -> Any:
    """Each gets a label of its own."""
    same, overruled = many.model_dump(exclude={"alarms"}), []

    def label(tx: Tx, key: int) -> None:
        if labelling.create(tx, schemas.NewLabel(alarm=key, **same))["overlaps"]:
            overruled.append(str(key))

    answer = _each(caller, many, label)
    warning = f"Alarm {', '.join(overruled)} has another label: undo it, as a fault or ignore beats normal."
    return answer | {"message": warning if overruled else None}


def _each(caller: Caller, many: schemas.Many, answer: Callable[[Tx, int], object]) -> Any:
    ids = list(dict.fromkeys(many.alarms))
    with caller.write() as tx:
        decisions.lock(tx, ids)
        for alarm_id in ids:
            answer(tx, alarm_id)
        return {"items": [alarms.view(alarms.fetch(tx, key), tx.now) for key in ids], "next": None}


@router.get("/alarms/{id}", response_model=schemas.AlarmDetail)
def get_alarm(caller: Viewer, id: PathId) -> Any:
    with caller.read() as tx:
        return alarms.describe(tx, id)


@router.post("/alarms/{id}/acknowledge", response_model=schemas.AlarmDetail)
def acknowledge(caller: Operator, id: PathId, given: schemas.Acknowledgement | None = None) -> Any:
    """It comes back unacknowledged if it gets clearly worse."""
    with caller.write() as tx:
        return decisions.acknowledge(tx, id, given.note if given else None)


@router.delete("/alarms/{id}/acknowledge", response_model=schemas.AlarmDetail)
def unacknowledge(caller: Operator, id: PathId) -> Any:
    """It calls for an answer again."""
    with caller.write() as tx:
        return decisions.unacknowledge(tx, id)


@router.post("/alarms/{id}/comments", status_code=201, response_model=schemas.AlarmDetail)
def comment(caller: Operator, id: PathId, comment: schemas.Comment) -> Any:
    """It joins the alarm's `events`, and changes nothing else."""
    with caller.write() as tx:
        return decisions.comment(tx, id, comment.text)


@router.post("/alarms/{id}/shelve", response_model=schemas.AlarmDetail)
def shelve(caller: Operator, id: PathId, shelving: schemas.Shelving) -> Any:
    """It notifies nobody until then, unless it gets clearly worse."""
    with caller.write() as tx:
        return decisions.shelve(tx, id, shelving.until, shelving.reason)


@router.delete("/alarms/{id}/shelve", response_model=schemas.AlarmDetail)
def unshelve(caller: Operator, id: PathId) -> Any:
    with caller.write() as tx:
        return decisions.unshelve(tx, id)


@router.post("/labels", status_code=201, response_model=schemas.LabelAnswer)
def add_label(caller: Operator, label: schemas.NewLabel) -> Any:
    """Label an alarm or a range, and retrain."""
    with caller.write() as tx:
        return labelling.create(tx, label)


@router.get("/labels", response_model=schemas.Page[schemas.Label])
def list_labels(caller: Viewer, paging: Pages, asset: AnyName = None) -> Any:
    with caller.read() as tx:
        return labels.listing(tx, asset, paging)


@router.delete("/labels/{id}", status_code=204)
def delete_label(caller: Operator, id: PathId) -> None:
    """Retrain without it."""
    with caller.write() as tx:
        labelling.delete(tx, id)
