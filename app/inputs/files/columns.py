"""A header's columns with their first cells, and which of them have no role yet."""

from collections.abc import Callable

from faultwatch.app.errors import InvalidError
from faultwatch.app.inputs.files import vocabulary
from faultwatch.app.inputs.files.header import Header, tidy
from faultwatch.app.inputs.files.numbers import is_value
from faultwatch.app.inputs.files.vocabulary import plain


class Columns:
    def __init__(self, header: Header) -> None:
        self.header = header
        self.notes: list[str] = []
        self._free = list(range(len(header.names)))
        self._cells = [[row[c] for row in header.body if row[c]] for c in self._free]

    def is_text(self, column: int) -> bool:
        cells = [cell for cell in self._cells[column] if cell.lower() not in vocabulary.STATUS]
        return bool(cells) and not any(map(is_value, cells[:: len(cells) // 100 + 1]))

    def _find(self, name: str) -> int | None:
        names = self.header.names
        for same in (lambda text: text, lambda text: tidy(text).casefold()):
            for spellings in (names, self.header.cells):
                for column, own in enumerate(spellings):
                    if same(own) == same(name):
                        return column
        return None

    def _named(self, name: str, option: str) -> int:
        column = self._find(name)
        if column is None:
            raise InvalidError(
                f"There is no column {name!r}: give {option} one of {self.header.names[:40]}.",
                option.strip("-").replace("-", "_"),
            )
        return column

    def _take(self, column: int | None) -> int | None:
        if column in self._free:
            self._free.remove(column)
        return column

    def _drop(self, column: int, reason: str) -> None:
        self._take(column)
        self.notes.append(f"Left out {self.header.names[column]!r}: {reason}.")

    def _called(self, words: frozenset[str]) -> list[int]:
        return [c for c in self._free if plain(self.header.names[c]) in words]

    def _mostly(self, column: int, test: Callable[[str], bool]) -> bool:
        cells = self._cells[column]
        cells = cells[:: len(cells) // 12 + 1]
        return bool(cells) and 2 * sum(map(test, cells)) >= len(cells)

    def _rises(self, column: int) -> bool:
        try:
            numbers = [float(c.replace(",", ".")) for c in self._cells[column] if is_value(c)]
        except ValueError:
            return False
        return len(set(numbers)) > 1 and numbers in (sorted(numbers), sorted(numbers)[::-1])
