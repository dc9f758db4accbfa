"""Turning templates, and errors on the way to them, into pages."""

import secrets
from collections.abc import Callable, Coroutine
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlencode
from zoneinfo import available_timezones

import jinja2
from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, RedirectResponse
from fastapi.routing import APIRoute

from faultwatch.app import numbers
from faultwatch.app.api.access import COOKIE, Caller
from faultwatch.app.api.problems import STATUSES
from faultwatch.app.dashboard import files, wording
from faultwatch.app.db.database import Tx
from faultwatch.app.errors import FaultwatchError, UnauthenticatedError
from faultwatch.app.queries import alarm_lists

# Our forms repeat this cookie's value, which no other site can read.
FORM_COOKIE = "faultwatch_form"
# Plotly adds an empty <style> element, and fills it through the CSS object model.
_EMPTY_STYLE = "'sha256-47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU='"
HEADERS = {
    "Content-Security-Policy": (
        f"default-src 'none'; script-src 'self'; style-src 'self' {_EMPTY_STYLE}; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}

_templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals |= {"words": wording, "files": files}
_templates.filters["number"] = numbers.write
for _name in ("score", "count", "moment", "duration", "sentence", "segment", "local", "prose"):
    _templates.filters[_name] = getattr(wording, _name)


def render(template: str, request: Request, status: int = 200, **context: Any) -> Response:
    key = request.cookies.get(FORM_COOKIE) or secrets.token_urlsafe()
    context |= {"root": request.scope["root_path"], "form_key": key}
    response = HTMLResponse(_templates.get_template(template).render(context), status, HEADERS)
    if FORM_COOKIE not in request.cookies:
        response.set_cookie(FORM_COOKIE, key, httponly=True, samesite="lax")
    return response


def page(template: str, request: Request, caller: Caller, tx: Tx, **context: Any) -> Response:
    """A page for someone who is signed in."""

    def link(**changes: Any) -> str:
        """This page's address, with some parameters changed or, for None, left out."""
        query = {**request.query_params, **changes}
        return "?" + urlencode({key: value for key, value in query.items() if value is not None})

    identity = caller.identity
    return render(
        template,
        request,
        troubles=caller.runtime.refusals.troubles(),
        me=identity,
        operator=identity.may("operator"),
        admin=identity.may("admin"),
        now=tx.now,
        tally=alarm_lists.tally(tx),
        link=link,
        query=request.query_params,
        **context,
    )


@cache
def zones() -> list[str]:
    return sorted(available_timezones())


def reader_zone(request: Request) -> str:
    """As the page's script has reported it."""
    zone = unquote(request.cookies.get("faultwatch_zone", ""))
    return zone if zone in zones() else "UTC"


def redirect(request: Request, path: str) -> Response:
    return RedirectResponse(request.scope["root_path"] + path, 303, HEADERS)


class PageRoute(APIRoute):
    """A browser that navigates gets errors as pages. Any other client gets the API's problems."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handler = super().get_route_handler()

        async def handle(request: Request) -> Response:
            if "text/html" not in request.headers.get("accept", ""):
                return await handler(request)
            try:
                return await handler(request)
            except UnauthenticatedError:
                query = request.scope["query_string"].decode("latin-1")
                here = request.scope["path"].removeprefix(request.scope["root_path"]) + (
                    f"?{query}" if query else ""
                )
                why = {"next": here} if here != "/" else {}
                why |= {"ended": "true"} if COOKIE in request.cookies else {}
                return redirect(request, "/sign-in" + f"?{urlencode(why)}" * bool(why))
            except RequestValidationError:
                return render(
                    "error.html", request, 422, code=422, detail="This address cannot be read."
                )
            except FaultwatchError as error:
                code = STATUSES[type(error)]
                return render("error.html", request, code, code=code, detail=str(error))

        return handle
