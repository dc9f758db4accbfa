"""The tabs of one asset."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response

from faultwatch.app.actions import maintenance
from faultwatch.app.api.access import Admin, Caller, Viewer
from faultwatch.app.api.parameters import PathName
from faultwatch.app.assets import labels
from faultwatch.app.assets import records as assets
from faultwatch.app.dashboard.chart_data import MOST_SENSORS
from faultwatch.app.dashboard.rendering import PageRoute, page, zones
from faultwatch.app.db.database import Tx
from faultwatch.app.db.paging import Paging
from faultwatch.app.queries import alarm_lists, fleet, overview, timeline
from faultwatch.app.scoring import registry

router = APIRouter(prefix="/ui/assets/{asset}", route_class=PageRoute)

Cursor = Annotated[str | None, Query(max_length=100)]
LISTED = 25
# The versions through which a new sensor's σ(n) is followed, and the sensors that are followed.
SIGMA_VERSIONS = 40
SIGMA_SENSORS = 6


@router.get("")
def charts(request: Request, caller: Viewer, asset: PathName, cursor: Cursor = None) -> Response:
    with caller.read() as tx:
        recent = alarm_lists.listing(tx, alarm_lists.Filter(asset), Paging(8))["items"]
        return _tab(
            "asset_charts.html",
            request,
            caller,
            tx,
            asset,
            recent=recent,
            suspects=[s["name"] for a in recent if a["end"] is None for s in a["sensors"][:3]],
            labels=labels.listing(tx, asset, Paging(LISTED, cursor)),
            fault_names=overview.fault_names(tx),
            most_sensors=MOST_SENSORS,
        )


@router.get("/timeline")
def history(request: Request, caller: Viewer, asset: PathName, cursor: Cursor = None) -> Response:
    with caller.read() as tx:
        found = timeline.listing(tx, asset, Paging(2 * LISTED, cursor))
        return _tab("asset_timeline.html", request, caller, tx, asset, timeline=found)


@router.get("/sensors")
def sensors(request: Request, caller: Viewer, asset: PathName) -> Response:
    with caller.read() as tx:
        return _tab(
            "asset_sensors.html", request, caller, tx, asset, newcomers=_newcomers(tx, asset)
        )


@router.get("/baseline")
def baseline(request: Request, caller: Admin, asset: PathName) -> Response:
    with caller.read() as tx:
        return _tab("asset_baseline.html", request, caller, tx, asset)


@router.get("/models")
def models(request: Request, caller: Viewer, asset: PathName, cursor: Cursor = None) -> Response:
    with caller.read() as tx:
        found = registry.listing(tx, asset, Paging(LISTED, cursor))
        changes = maintenance.list_changes(tx, asset, Paging())["items"]
        return _tab("asset_models.html", request, caller, tx, asset, models=found, changes=changes)


@router.get("/settings")
def settings(request: Request, caller: Viewer, asset: PathName) -> Response:
    with caller.read() as tx:
        names = {
            "areas": overview.areas(tx),
            "type_names": overview.type_names(tx),
            "zones": zones(),
        }
        return _tab("asset_settings.html", request, caller, tx, asset, **names)


def _tab(
    template: str, request: Request, caller: Caller, tx: Tx, name: str, **context: Any
) -> Response:
    asset, stopped = fleet.describe(tx, name), assets.load(tx, name).state.stopped
    standing = alarm_lists.listing(tx, alarm_lists.Filter(name, "active"), Paging(3), True)["items"]
    return page(
        template, request, caller, tx, asset=asset, stopped=stopped, standing=standing, **context
    )


def _newcomers(tx: Tx, name: str) -> dict[str, list[dict[str, Any]]]:
    """For the sensors added last, σ(n)/σ₀ in each version that used them, oldest first."""
    asset = assets.load(tx, name)
    added = [asset.sensors[p.key or 0] for p in asset.state.periods if p.kind == "sensor"]
    steps: dict[str, list[dict[str, Any]]] = {s.name: [] for s in added[::-1] if s.in_use}
    models = registry.listing(tx, name, Paging(SIGMA_VERSIONS))["items"] if steps else []
    for model in reversed(models):
        for feature in model["features"]:
            if feature["name"] in steps and feature["sigma_ratio"] is not None:
                steps[feature["name"]].append(feature | {"version": model["version"]})
    return dict(list(steps.items())[:SIGMA_SENSORS])
