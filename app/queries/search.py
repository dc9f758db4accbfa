"""Matching, sorting and paging names as people expect."""

import re
import unicodedata
from dataclasses import dataclass
from typing import Any

PAGE = 50


@dataclass
class Slice:
    """One page of a list. A page past the end is the last."""

    items: list[dict[str, Any]]
    page: int
    total: int

    def __post_init__(self) -> None:
        self.page = min(self.page, self.pages)

    @property
    def pages(self) -> int:
        return max(-(-self.total // PAGE), 1)

    @property
    def offset(self) -> int:
        return (self.page - 1) * PAGE


def matches(text: str, name: str) -> bool:
    """Whatever the case and the accents. Text in quotes must be the whole name."""
    if len(text) > 2 and text[0] == text[-1] == '"':
        return _plain(text[1:-1]) == _plain(name)
    return _plain(text) in _plain(name)


def natural(name: str) -> list[Any]:
    """A sort key that puts pump-2 before Pump-10."""
    parts = re.split(r"([0-9]+)", _plain(name))
    return [int(part) if place % 2 else part for place, part in enumerate(parts)]


def _plain(text: str) -> str:
    if text.isascii():
        return text.lower()
    letters = unicodedata.normalize("NFKD", text.casefold())
    return "".join(letter for letter in letters if not unicodedata.combining(letter))
