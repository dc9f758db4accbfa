"""The rows of a file with many machines, sorted by machine in a temporary database."""

import sqlite3
from collections.abc import Iterator

import orjson

from faultwatch.app import limits
from faultwatch.app.errors import InvalidError, TooLargeError
from faultwatch.app.inputs.files.header import tidy
from faultwatch.app.inputs.files.layout import Layout
from faultwatch.app.inputs.files.numbers import is_value
from faultwatch.app.inputs.files.rows import Row
from faultwatch.app.inputs.files.vocabulary import SUMMARY


class Machines:
    def __init__(self, layout: Layout, batches: Iterator[list[Row]]) -> None:
        self._layout, self._size = layout, 1
        self._numbers: dict[str, int] = {}
        self._db = sqlite3.connect("", check_same_thread=False)
        self._db.execute("CREATE TABLE rows (machine, line, cells)")
        for batch in batches:
            self._size = max(self._size, len(batch))
            named = [(self._number(*row), row[0], orjson.dumps(row[1])) for row in batch]
            self._db.executemany("INSERT INTO rows VALUES (?, ?, ?)", named)
        self._db.execute("CREATE INDEX by_machine ON rows (machine, line)")
        if not self._numbers:
            raise InvalidError("The file has no sensor values.")

    @property
    def names(self) -> list[str]:
        return list(self._numbers)

    def batches(self, name: str) -> Iterator[list[Row]]:
        sql = "SELECT line, cells FROM rows WHERE machine = ? ORDER BY line"
        found = self._db.execute(sql, (self._numbers[name],))
        while batch := found.fetchmany(self._size):
            yield [(line, orjson.loads(cells)) for line, cells in batch]

    def close(self) -> None:
        self._db.close()

    def _number(self, line: int, row: list[str]) -> int | None:
        """None for a row that belongs to no machine: a repeated header, a remark or a total."""
        layout = self._layout

        def cell(column: int | None) -> str:
            return row[column] if column is not None and column < len(row) else ""

        if (name := tidy(cell(layout.machine))) in self._numbers:
            return self._numbers[name]
        first = cell(layout.time).strip() or next(filter(None, row), "")
        if SUMMARY.match(first) or not any(is_value(cell(column)) for column in layout.values):
            return None
        if problem := limits.name_problem(name):
            raise InvalidError(
                f"Line {line}: the machine's name {problem}. Give every row one, or check --asset-column.",
                "asset_column",
            )
        if len(self._numbers) == limits.ASSETS_A_REQUEST:
            raise TooLargeError(
                f"The file names more than {limits.ASSETS_A_REQUEST:,} machines: check --asset-column."
            )
        return self._numbers.setdefault(name, len(self._numbers))
