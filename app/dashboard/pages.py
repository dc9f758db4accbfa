"""The pages. Each is whole HTML, which its script fetches again to stay live."""

from functools import cache
from typing import Annotated, Any, Literal
from urllib.parse import urlencode
from zoneinfo import available_timezones

from fastapi import APIRouter, Query, Request, Response

from faultwatch.app.actions import maintenance
from faultwatch.app.alarms import records as alarms
from faultwatch.app.api.access import Caller, Viewer
from faultwatch.app.api.parameters import AnyAsset, PathId, PathName
from faultwatch.app.assets import labels
from faultwatch.app.assets import records as assets
from faultwatch.app.dashboard.chart_data import MOST_SENSORS
from faultwatch.app.dashboard.rendering import PageRoute, render
from faultwatch.app.db.database import Tx
from faultwatch.app.db.paging import Paging
from faultwatch.app.queries import fleet, overview
from faultwatch.app.schemas import AlarmKind
from faultwatch.app.scoring import registry

router = APIRouter(route_class=PageRoute)

Search = Annotated[str, Query(max_length=200, pattern=r"^[^\x00]*$")]
PageNumber = Annotated[int, Query(ge=1)]
Cursor = Annotated[str | None, Query(max_length=100)]
LISTED = 25
# The versions through which a new sensor's σ(n) is followed, and the sensors that are followed.
SIGMA_VERSIONS = 40
SIGMA_SENSORS = 6


@router.get("/")
def alarm_list(
    request: Request,
    caller: Viewer,
    view: overview.View = "open",
    kind: AlarmKind | Literal[""] = "",
    asset: AnyAsset = None,
    q: Search = "",
    page: PageNumber = 1,
) -> Response:
    with caller.read() as tx:
        if not overview.has_readings(tx):
            return _welcome(request, caller, tx)
        found = overview.alarm_list(tx, view, alarms.Filter(asset, kind=kind), q.strip(), page)
        return _page(
            "alarms.html",
            request,
            caller,
            tx,
            found=found,
            units=overview.units(tx, {alarm["asset_id"] for alarm in found.items}),
            fault_names=overview.fault_names(tx),
            assets=overview.count_assets(tx),
            chosen={"view": view, "kind": kind, "asset": asset, "q": q},
        )


@router.get("/ui/alarms/{id}")
def alarm_page(request: Request, caller: Viewer, id: PathId) -> Response:
    with caller.read() as tx:
        alarm = alarms.describe(tx, id)
        asset = assets.load(tx, alarm["asset_id"])
        near = labels.find(tx, asset, alarm["start"], alarm["end"] or asset.last_time or tx.now)
        return _page(
            "alarm.html",
            request,
            caller,
            tx,
            alarm=alarm,
            asset=asset,
            label=next((label for label in near if label["id"] == alarm["label_id"]), None),
            units=overview.units(tx, {asset.id}),
            fault_names=overview.fault_names(tx),
        )


@router.get("/ui/fleet")
def fleet_page(request: Request, caller: Viewer, q: Search = "", page: PageNumber = 1) -> Response:
    with caller.read() as tx:
        if not (total := overview.count_assets(tx)):
            return _welcome(request, caller, tx)
        found = overview.asset_list(tx, q.strip(), page)
        return _page("fleet.html", request, caller, tx, found=found, assets=total, q=q)


@router.get("/ui/assets/{asset}")
def asset_charts(
    request: Request, caller: Viewer, asset: PathName, cursor: Cursor = None
) -> Response:
    with caller.read() as tx:
        recent = alarms.listing(tx, alarms.Filter(asset), Paging(8))["items"]
        return _asset_page(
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


@router.get("/ui/assets/{asset}/sensors")
def asset_sensors(request: Request, caller: Viewer, asset: PathName) -> Response:
    with caller.read() as tx:
        return _asset_page(
            "asset_sensors.html", request, caller, tx, asset, newcomers=_newcomers(tx, asset)
        )


@router.get("/ui/assets/{asset}/models")
def asset_models(
    request: Request, caller: Viewer, asset: PathName, cursor: Cursor = None
) -> Response:
    with caller.read() as tx:
        return _asset_page(
            "asset_models.html",
            request,
            caller,
            tx,
            asset,
            models=registry.listing(tx, asset, Paging(LISTED, cursor)),
            changes=maintenance.list_changes(tx, asset, Paging())["items"],
        )


@router.get("/ui/assets/{asset}/settings")
def asset_settings(request: Request, caller: Viewer, asset: PathName) -> Response:
    with caller.read() as tx:
        return _asset_page("asset_settings.html", request, caller, tx, asset, zones=_zones())


@cache
def _zones() -> list[str]:
    return sorted(available_timezones())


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


def _welcome(request: Request, caller: Caller, tx: Tx) -> Response:
    return _page("welcome.html", request, caller, tx, site=caller.runtime.settings.url)


def _asset_page(
    template: str, request: Request, caller: Caller, tx: Tx, name: str, **context: Any
) -> Response:
    asset = fleet.describe(tx, name)
    standing = alarms.listing(tx, alarms.Filter(name, "active"), Paging(3))["items"]
    return _page(template, request, caller, tx, asset=asset, standing=standing, **context)


def _page(template: str, request: Request, caller: Caller, tx: Tx, **context: Any) -> Response:
    def link(**changes: Any) -> str:
        """This page's address, with some parameters changed or, for None, left out."""
        query = {**request.query_params, **changes}
        return "?" + urlencode({key: value for key, value in query.items() if value is not None})

    identity = caller.identity
    return render(
        template,
        me=identity,
        operator=identity.may("operator"),
        admin=identity.may("admin"),
        now=tx.now,
        tally=overview.tally(tx),
        link=link,
        query=request.query_params,
        **context,
    )
