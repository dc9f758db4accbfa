"""A file of any type, as numbered rows of text cells."""

from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass, field
from itertools import islice

from faultwatch.app.errors import TooLargeError

Row = tuple[int, list[str]]
Rows = Generator[Row]

SAMPLE_ROWS = 1000
SAMPLE_CELLS = 60_000
MAX_COLUMNS = 16_384


@dataclass
class Source:
    rows: Callable[[], Rows]  # from the top at every call, without the blank ones
    separator: str | None = None
    notes: list[str] = field(default_factory=list)
    decimal: str | None = None  # where the type of file settles it

    def sample(self) -> list[Row]:
        """The first rows, with their cells trimmed."""
        sample: list[Row] = []
        cells = 0
        with closing(self.rows()) as rows:
            for line, row in islice(rows, SAMPLE_ROWS):
                sample.append((line, [cell.strip() for cell in row]))
                cells += len(row)
                if cells > SAMPLE_CELLS and len(sample) >= 30:
                    break
        return sample


def check_size(size: int, limit: int | None) -> None:
    if limit is not None and size > limit:
        raise TooLargeError(
            f"The file unpacks to more than {limit:,} bytes: split it, or use `faultwatch import`."
        )
