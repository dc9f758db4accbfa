"""The operator's dashboard. Its pages only read: every change goes through the JSON API."""

from fastapi import FastAPI

from faultwatch.app.dashboard import asset_pages, chart_data, files, pages, sign_in


def install(app: FastAPI) -> None:
    """Add the dashboard's pages and files."""
    for module in (pages, asset_pages, chart_data, sign_in, files):
        app.include_router(module.router, include_in_schema=False)
