"""The pages about the whole plant. Each is whole HTML, which its script fetches again to stay live."""

from datetime import date, datetime, time, timedelta
from typing import Annotated, Any, Literal
from urllib.parse import urlencode
from zoneinfo import ZoneInfo

from fastapi import APIRouter, Query, Request, Response
from pydantic import BeforeValidator, Field

from faultwatch.app import tokens
from faultwatch.app.actions import types
from faultwatch.app.alarms import records as alarms
from faultwatch.app.api.access import Admin, Caller, Viewer
from faultwatch.app.api.parameters import AnyName, PathId, PathName, Search
from faultwatch.app.assets import labels
from faultwatch.app.assets import records as assets
from faultwatch.app.dashboard.rendering import PageRoute, page, reader_zone, zones
from faultwatch.app.db.database import Tx
from faultwatch.app.db.paging import Paging
from faultwatch.app.limits import PAGE_ITEMS
from faultwatch.app.notifications import destinations
from faultwatch.app.queries import alarm_lists, overview, report
from faultwatch.app.refusals import REASONS
from faultwatch.app.schemas import AlarmKind, AssetSettings, Priority
from faultwatch.app.times import EARLIEST, EPOCH, LATEST, MICROSECOND, format_time

router = APIRouter(route_class=PageRoute)

PageNumber = Annotated[int, Query(ge=1, alias="page")]
_Date = Annotated[date, Field(ge=date(1901, 1, 1), le=date(9990, 1, 1))]
_Day = Annotated[_Date | None, BeforeValidator(lambda text: text or None)]
FirstDay = Annotated[_Day, Query(alias="from")]
LastDay = Annotated[_Day, Query(alias="to")]


@router.get("/")
def alarm_list(
    request: Request,
    caller: Viewer,
    view: alarm_lists.View = "open",
    kind: AlarmKind | Literal[""] = "",
    priority: Priority | Literal[""] = "",
    asset: AnyName = None,
    area: Search = "",
    type: Search = "",
    fault: Search = "",
    q: Search = "",
    first: FirstDay = None,
    last: LastDay = None,
    number: PageNumber = 1,
) -> Response:
    span = _days(request, first, last)
    chosen: dict[str, Any] = {"asset": asset, "kind": kind, "priority": priority, "area": area}
    chosen |= {"type": type, "fault": fault, "view": view}
    wanted = alarm_lists.Filter(**chosen, start=span[0], end=span[1], text=q.strip())
    with caller.read() as tx:
        if not overview.has_readings(tx):
            return _welcome(request, caller, tx)
        found = alarm_lists.most_urgent(tx, wanted, number)
        return page(
            "alarms.html",
            request,
            caller,
            tx,
            found=found,
            wanted=wanted,
            filtered=view != "open"
            or any([asset, kind, priority, area, type, fault, q, first, last]),
            download=_address("/alarms", span, **chosen, q=wanted.text, format="csv"),
            units=overview.units(tx, {alarm["asset_id"] for alarm in found.items}),
            fault_names=overview.fault_names(tx),
            assets=overview.count_assets(tx),
            **_groups(tx),
        )


@router.get("/ui/alarms/{id}")
def alarm_page(request: Request, caller: Viewer, id: PathId) -> Response:
    with caller.read() as tx:
        alarm = alarms.describe(tx, id)
        asset = assets.load(tx, alarm["asset_id"])
        return page(
            "alarm.html",
            request,
            caller,
            tx,
            alarm=alarm,
            asset=asset,
            label=alarm["label_id"] and labels.fetch(tx, alarm["label_id"]),
            units=overview.units(tx, {asset.id}),
            fault_names=overview.fault_names(tx),
        )


@router.get("/ui/fleet")
def fleet_page(
    request: Request,
    caller: Viewer,
    q: Search = "",
    type: Search = "",
    area: Search = "",
    order: overview.Order = "worst",
    group: overview.Grouping = "",
    number: PageNumber = 1,
) -> Response:
    choice = overview.Choice(q.strip(), type, area, order, group)
    with caller.read() as tx:
        if not (total := overview.count_assets(tx)):
            return _welcome(request, caller, tx)
        found = overview.asset_list(tx, choice, number)
        return page(
            "fleet.html",
            request,
            caller,
            tx,
            found=found,
            assets=total,
            choice=choice,
            **_groups(tx),
        )


@router.get("/ui/report")
def report_page(
    request: Request,
    caller: Viewer,
    area: Search = "",
    first: FirstDay = None,
    last: LastDay = None,
) -> Response:
    zone = reader_zone(request)
    with caller.read() as tx:
        span = report.period(tx, *_days(request, first, last))
        found = report.build(tx, *span, area or None, zone)
        address = _address("/report", span, area=area, timezone=zone)
        return page(
            "report.html",
            request,
            caller,
            tx,
            report=found,
            address=address,
            areas=overview.areas(tx),
        )


@router.get("/ui/types")
def type_list(request: Request, caller: Viewer) -> Response:
    with caller.read() as tx:
        return page("types.html", request, caller, tx, types=types.listing(tx))


@router.get("/ui/types/{name}")
def type_page(request: Request, caller: Viewer, name: PathName) -> Response:
    with caller.read() as tx:
        [kind] = types.listing(tx, name)
        given = {key: kind[key] for key in AssetSettings.model_fields if kind.get(key) is not None}
        settings = AssetSettings.model_validate(given).model_dump() | {"features": kind["features"]}
        return page(
            "type.html",
            request,
            caller,
            tx,
            kind=kind,
            settings=settings,
            zones=zones(),
            **_groups(tx),
        )


@router.get("/ui/import")
def import_page(request: Request, caller: Admin) -> Response:
    with caller.read() as tx:
        return page("import.html", request, caller, tx, zones=zones(), **_groups(tx))


@router.get("/ui/inputs")
def inputs_page(request: Request, caller: Viewer) -> Response:
    found = caller.runtime.refusals
    with caller.read() as tx:
        return page(
            "inputs.html",
            request,
            caller,
            tx,
            refusals=found.listing(),
            reasons=REASONS,
            mqtt=bool(caller.runtime.settings.mqtt_url),
            broker_trouble=found.broker_trouble,
        )


@router.get("/ui/admin")
def admin_page(request: Request, caller: Admin) -> Response:
    with caller.read() as tx:
        found = destinations.listing(tx, Paging(PAGE_ITEMS))["items"]
        return page(
            "admin.html",
            request,
            caller,
            tx,
            tokens=tokens.listing(tx),
            destinations=found,
            **_groups(tx),
        )


def _groups(tx: Tx) -> dict[str, Any]:
    return {"areas": overview.areas(tx), "type_names": overview.type_names(tx)}


def _welcome(request: Request, caller: Caller, tx: Tx) -> Response:
    return page("welcome.html", request, caller, tx, site=caller.runtime.settings.url)


def _days(request: Request, first: date | None, last: date | None) -> tuple[int, int]:
    """From the start of one day to the end of another, where the reader is."""

    def midnight(day: date) -> int:
        return (
            datetime.combine(day, time(), ZoneInfo(reader_zone(request))) - EPOCH
        ) // MICROSECOND

    if first and last and first > last:
        first, last = last, first
    return midnight(first) if first else EARLIEST, midnight(
        last + timedelta(1)
    ) - 1 if last else LATEST


def _address(path: str, span: tuple[int, int], **query: Any) -> str:
    """Of the API's own view of what a page shows."""
    ends = zip(("from", "to"), span, strict=True)
    query |= {name: format_time(end) for name, end in ends if end not in (EARLIEST, LATEST)}
    return f"{path}?{urlencode({key: value for key, value in query.items() if value})}"
