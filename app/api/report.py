"""/report"""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Request

from faultwatch.app import schemas
from faultwatch.app.api import downloads
from faultwatch.app.api.access import Viewer
from faultwatch.app.api.parameters import AnyName, Format, From, To
from faultwatch.app.queries import report
from faultwatch.app.times import parse_range

router = APIRouter(tags=["alarms and labels"])


@router.get("/report", response_model=schemas.Report, responses=downloads.DECLARED)
def get_report(
    request: Request,
    caller: Viewer,
    start: From = None,
    end: To = None,
    area: AnyName = None,
    timezone: Annotated[schemas.Zone, Query(description="Of its days.")] = "UTC",
    format: Format = None,
) -> Any:
    """How the alarm system did. By default, in the last seven days."""
    with caller.read() as tx:
        period = report.period(tx, *parse_range(start, end, timezone))
        found = report.build(tx, *period, area, timezone)
    return downloads.report(found) if downloads.wanted(request, format) else found
