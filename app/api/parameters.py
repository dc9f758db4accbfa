"""Path and query parameters that several routes share."""

from typing import Annotated, Literal
from urllib.parse import unquote

from fastapi import Depends, Path, Query
from pydantic import BeforeValidator

from faultwatch.app import limits
from faultwatch.app.db.paging import Paging
from faultwatch.app.schemas import Name

_TIME = "RFC 3339 or Unix seconds. Both ends are included."

PathName = Annotated[Name, BeforeValidator(unquote), Path(examples=["pump-1"])]
PathId = Annotated[int, Path(ge=0, lt=2**31, examples=[1])]
AssetName = Annotated[Name, Query(examples=["pump-1"])]
AnyName = Annotated[Name | None, Query()]
Search = Annotated[
    str,
    Query(
        max_length=200, pattern=r"^[^\x00]*$", description="Part of a name, or the whole in quotes."
    ),
]
From = Annotated[str | None, Query(alias="from", description=_TIME)]
To = Annotated[str | None, Query(alias="to", description=_TIME)]
Format = Annotated[
    Literal["json", "csv"] | None,
    Query(description="`csv` (or `Accept: text/csv`) downloads every match, in no pages."),
]


async def _paging(
    limit: Annotated[int, Query(ge=1, le=limits.PAGE_ITEMS)] = 1000,
    cursor: Annotated[str | None, Query(max_length=100)] = None,
) -> Paging:
    return Paging(limit, cursor)


Pages = Annotated[Paging, Depends(_paging)]
