"""The operator's dashboard."""

from fastapi import FastAPI


def install(app: FastAPI) -> None:
    """Add the dashboard's pages and files."""
