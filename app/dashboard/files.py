"""/static: our own scripts and styles, and the chart library from the installed plotly package."""

import gzip
import hashlib
import re
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

from fastapi import APIRouter, Request, Response

from faultwatch.app.errors import NotFoundError

router = APIRouter()

PLOTLY = f"plotly-{version('plotly')}.min.js"
_OURS = {path.name: path for path in Path(__file__).with_name("static").iterdir()}
_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}


@dataclass(frozen=True)
class File:
    plain: bytes
    packed: bytes
    tag: str


def compressed(request: Request) -> bool:
    return "gzip" in request.headers.get("accept-encoding", "")


@router.get("/static/{name}")
def static_file(request: Request, name: str) -> Response:
    path = _plotly() if name == PLOTLY else _OURS.get(name)
    if path is None or path.suffix not in _TYPES:
        raise NotFoundError("There is no such file. Reload the page that asked for it.")
    file = _load(path)
    # Only Plotly has its version in its name; ours are checked on each use.
    keep = "public, max-age=31536000, immutable" if name == PLOTLY else "no-cache"
    headers = {"ETag": file.tag, "Cache-Control": keep, "Vary": "Accept-Encoding"}
    if request.headers.get("if-none-match") == file.tag:
        return Response(status_code=304, headers=headers)
    if compressed(request):
        return Response(
            file.packed, 200, headers | {"Content-Encoding": "gzip"}, _TYPES[path.suffix]
        )
    return Response(file.plain, 200, headers, _TYPES[path.suffix])


@cache
def plotly_style_ids() -> list[str]:
    """Plotly adds inline styles for maps, which our policy refuses, unless these ids are taken."""
    path = _plotly()
    return (
        re.findall(r'getElementById\("([0-9a-f]{64})"\)', path.read_text("utf-8")) if path else []
    )


def _plotly() -> Path | None:
    spec = find_spec("plotly")  # found, and not imported: the server needs none of its Python
    if spec is None or spec.origin is None:
        return None
    return Path(spec.origin).parent / "package_data" / "plotly.min.js"


@cache
def _load(path: Path) -> File:
    plain = path.read_bytes()
    return File(plain, gzip.compress(plain, 5), f'W/"{hashlib.sha256(plain).hexdigest()[:20]}"')
