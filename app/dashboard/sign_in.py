"""Trading a token for a session cookie, and ending the session."""

import re
from typing import Annotated
from urllib.parse import urlsplit

from fastapi import APIRouter, Form, Request, Response

from faultwatch.app import tokens
from faultwatch.app.api.access import COOKIE
from faultwatch.app.dashboard.rendering import FORM_COOKIE, PageRoute, redirect, render
from faultwatch.app.errors import ForbiddenError
from faultwatch.app.runtime import Runtime

router = APIRouter(route_class=PageRoute)

_OUR_PAGE = re.compile(r"/(ui/[!-~]*|\?[!-~]*)?")


@router.get("/sign-in")
def sign_in_page(
    request: Request, next: str = "/", token: str = "", ended: bool = False
) -> Response:
    # A token in an address ends up in histories and logs, so only the throw-away demo takes one.
    if token and request.app.state.sign_in_links:
        return _sign_in(request, token, next)
    problem = "You were signed out: your token was revoked, or the session ran out." * ended
    return render("sign_in.html", request, next=_safe(next), problem=problem)


@router.post("/sign-in")
def sign_in(
    request: Request,
    token: Annotated[str, Form()] = "",
    next: Annotated[str, Form()] = "/",
    key: Annotated[str, Form()] = "",
) -> Response:
    _refuse_other_sites(request, key)
    return _sign_in(request, token.strip(), next)


@router.post("/sign-out")
def sign_out(request: Request, key: Annotated[str, Form()] = "") -> Response:
    _refuse_other_sites(request, key)
    if session := request.cookies.get(COOKIE):
        with request.app.state.runtime.db.write() as tx:
            tokens.close_session(tx, session)
    response = redirect(request, "/sign-in")
    response.delete_cookie(COOKIE, httponly=True, secure=_is_https(request))
    return response


def _sign_in(request: Request, token: str, next: str) -> Response:
    runtime: Runtime = request.app.state.runtime
    identity = runtime.keyring.by_token(token)
    if identity is None:
        problem = "That token is not known here. It may be incomplete, or have been revoked."
        return render("sign_in.html", request, 401, next=_safe(next), problem=problem)
    if not identity.may("viewer"):
        problem = "That token only sends readings. Use a viewer, operator or admin token."
        return render("sign_in.html", request, 403, next=_safe(next), problem=problem)
    request.scope["actor"] = identity.name
    with runtime.db.write(identity.name) as tx:
        if previous := request.cookies.get(COOKIE):
            tokens.close_session(tx, previous)
        session = tokens.open_session(tx, token)
    response = redirect(request, _safe(next))
    # Lax and not Strict, so that a link in a notification opens signed in.
    response.set_cookie(
        COOKIE,
        session,
        max_age=tokens.SESSION_SECONDS,
        httponly=True,
        samesite="lax",
        secure=_is_https(request),
    )
    return response


def _safe(next: str) -> str:
    return next if _OUR_PAGE.fullmatch(next) else "/"


def _is_https(request: Request) -> bool:
    """The browser's own word counts, since a proxy may speak plain HTTP to us."""
    return request.scope["scheme"] == "https" or request.headers.get("origin", "").startswith(
        "https://"
    )


def _refuse_other_sites(request: Request, key: str) -> None:
    """Browsers say where a form came from. A client that does not say is no browser."""
    headers = request.headers
    if site := headers.get("sec-fetch-site"):
        ours = site in ("same-origin", "none")
    elif origin := headers.get("origin"):  # all that they send over plain HTTP
        public = urlsplit(request.app.state.runtime.settings.url).netloc
        ours = origin.partition("://")[2] in (headers.get("host"), public)
        ours |= bool(key) and key == request.cookies.get(FORM_COOKIE)  # a proxy may rewrite Host
    else:
        ours = True
    if not ours:
        raise ForbiddenError("This form came from another site. Use Faultwatch's own page.")
