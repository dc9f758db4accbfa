from contextlib import closing

import pytest
from playwright.sync_api import expect

from faultwatch.app import tokens
from faultwatch.app.db.database import Database
from tests.dashboard.tools import chromium
from tests.harness import TOKEN, Server

expect.set_options(timeout=30_000)


@pytest.fixture(scope="package")
def site(tmp_path_factory):
    """One server for the tests that keep to assets of their own, with a token for each role."""
    with Server(tmp_path_factory.mktemp("site")) as server:
        with closing(Database(server.database)) as db, db.write() as tx:
            roles = ("ingest", "viewer", "operator")
            server.tokens = {role: tokens.create(tx, f"our {role}", role) for role in roles}
        server.tokens["admin"] = TOKEN
        yield server


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def visit(browser):
    """Opens a page by way of the sign-in form. Console errors and outside requests fail the test."""
    contexts, trouble = [], []

    def visit(server, path, token=TOKEN, tolerate=(), **options):
        def logged(message):
            if message.type == "error" and not any(text in message.text for text in tolerate):
                trouble.append(message.text)

        def requested(request):
            if not request.url.startswith((f"{server.url}/", "data:")):
                trouble.append(request.url)

        contexts.append(browser.new_context(base_url=server.url, locale="en-GB", **options))
        page = contexts[-1].new_page()
        page.on("console", logged)
        page.on("request", requested)
        page.on("pageerror", lambda error: trouble.append(str(error)))
        page.goto(path)
        if token:
            page.get_by_label("Token").fill(token)
            page.keyboard.press("Enter")
            page.wait_for_url(lambda url: "/sign-in" not in url)
        return page

    yield visit
    for context in contexts:
        context.close()
    assert trouble == []
