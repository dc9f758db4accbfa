"""Read a file from top to bottom: settle its spellings, convert its rows, then sort them."""

import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from itertools import compress, dropwhile, islice
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np

from faultwatch.app.errors import InvalidError, TooLargeError
from faultwatch.app.inputs.files import plausibility, spreading, stamps, titles
from faultwatch.app.inputs.files.elapsed import Elapsed
from faultwatch.app.inputs.files.header import find_header, is_time_name
from faultwatch.app.inputs.files.layout import Layout
from faultwatch.app.inputs.files.machines import Machines
from faultwatch.app.inputs.files.numbers import MAX_PROBLEMS, DecimalSurvey, is_value
from faultwatch.app.inputs.files.options import FileOptions
from faultwatch.app.inputs.files.rows import Row, Source
from faultwatch.app.inputs.files.sensors import Columns, LabelReader, ValueReader
from faultwatch.app.inputs.files.sources import open_source
from faultwatch.app.inputs.files.spool import Spool
from faultwatch.app.inputs.files.table import Table
from faultwatch.app.inputs.files.timecolumn import NO_TIME, DateSurvey, StampReader
from faultwatch.app.inputs.files.vocabulary import MARKER, SUMMARY
from faultwatch.app.inputs.files.zones import Localiser
from faultwatch.app.times import SECOND, Times

BATCH_CELLS = 40_000
SKIPPED = "Skipped units, totals and remarks among the readings"
UNTIMED_START = 946_684_800 * SECOND  # 2000-01-01


@contextmanager
def read_file(source: Path | bytes, options: FileOptions) -> Iterator[Table]:
    """Read and check a whole file. Raises InvalidError or TooLargeError."""
    with open_file(source, options) as file, file.table() as table:
        yield table


@contextmanager
def open_file(source: Path | bytes, options: FileOptions) -> Iterator[File]:
    """For a file that may hold several machines."""
    zone = _check_options(options)
    with ExitStack() as stack:
        with _reading():
            file = File(open_source(source, options, stack), options, zone)
            if file.layout.machine is not None:
                file.by_machine = stack.enter_context(
                    closing(Machines(file.layout, file.batches()))
                )
        yield file


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, zlib.error, UnicodeError) as error:
        raise InvalidError(f"The file cannot be read: {error}.") from error


def _check_options(options: FileOptions) -> ZoneInfo:
    if options.decimal not in (None, ".", ","):
        raise InvalidError(f"--decimal takes . or , and not {options.decimal!r}.", "decimal")
    try:
        "".encode(options.encoding or "utf-8")
    except LookupError, ValueError:
        raise InvalidError(
            f"{options.encoding!r} is not an encoding: give --encoding one such as cp1251.",
            "encoding",
        ) from None
    try:
        return ZoneInfo(options.timezone)
    except KeyError, ValueError, OSError:
        raise InvalidError(
            f"{options.timezone!r} is not a time zone: give --timezone one such as Europe/Berlin.",
            "timezone",
        ) from None


class File:
    """What holds for a whole file: its columns, and how it spells dates and numbers."""

    def __init__(self, source: Source, options: FileOptions, zone: ZoneInfo) -> None:
        self.source, self.options, self.zone = source, options, zone
        self.header = find_header(source.sample(), grid=source.separator is None)
        self.layout = Layout(self.header, options)
        self.line = 0  # how far it has been read
        self.order, self.mark = self._survey()
        self.by_machine: Machines | None = None

    @property
    def machines(self) -> list[str]:
        """The names in its `asset_column`, in the order of their first rows."""
        return self.by_machine.names if self.by_machine else []

    @contextmanager
    def table(self, machine: str | None = None, timezone: str | None = None) -> Iterator[Table]:
        """The readings of one of its machines, or of a file that names none.

        A machine may have a `timezone` other than the file's.
        """
        own = self.by_machine.batches(machine) if self.by_machine and machine else self.batches()
        with ExitStack() as stack:
            with _reading():
                table = _Reading(self, ZoneInfo(timezone) if timezone else self.zone, stack).table(
                    own
                )
            yield table

    def batches(self) -> Iterator[list[Row]]:
        size = max(100, BATCH_CELLS // len(self.header.names))
        with closing(self.source.rows()) as rows:
            body = dropwhile(lambda row: row[0] <= self.header.line, rows)
            while batch := list(islice(body, size)):
                self.line = batch[-1][0]
                yield batch

    def columns(self, batch: list[Row]) -> tuple[Sequence[int], Columns]:
        width = len(self.header.names)
        lines, rows = zip(*batch, strict=True)
        if set(map(len, rows)) != {width}:
            rows = tuple((row + [""] * width)[:width] for row in rows)
        return lines, list(zip(*rows, strict=True))

    def _survey(self) -> tuple[str | None, str]:
        """The order of dates and the decimal mark. Reads only as far as it takes to know them."""
        layout, stated = self.layout, self.options.decimal or self.source.decimal
        dates = DateSurvey(self.options.day_first, titles.date_order(self.header.titles))
        marks = DecimalSurvey(self.source.separator)
        if layout.start:
            dates.look([layout.start[0]], [layout.start[1]])
        dates.settled = layout.time is None or bool(layout.numeric_time)
        numeric = [c for c in layout.values if not layout.is_text(c)]
        for batch in self.batches():
            lines, columns = self.columns(batch)
            if not dates.settled:
                dates.look(lines, layout.time_cells(columns))
            if not (stated or marks.settled):
                marks.look(lines, [columns[c] for c in numeric])
            if dates.settled and (stated or marks.settled):
                break
        return dates.decide(), stated or marks.decide()


class _Reading:
    def __init__(self, file: File, zone: ZoneInfo, stack: ExitStack) -> None:
        self._source, self._header, self._columns = file.source, file.header, file.columns
        self._options, self._layout = options, layout = file.options, file.layout
        order, self._mark, self._stack = file.order, file.mark, stack
        names, units = self._header.names, self._header.units
        when = layout.time_columns
        self._time_name = " ".join(names[c] for c in when)
        heading = " ".join(f"{names[c]} {units[c]}" for c in when)
        stated = stamps.header_offset(heading)
        found = stamps.header_zone(heading) if stated is None else stated
        if found is None and layout.needs_zone:
            found = titles.zone(self._header.remarks, zone)
        self._offset = found if isinstance(found, int) else None
        self._zone = found if isinstance(found, ZoneInfo) else zone
        self._stamps = StampReader(order, self._zone, layout.numeric_time)
        self._localiser = Localiser(self._zone)
        self._any_local = False
        self._elapsed = Elapsed(layout, order, self._zone, self._offset) if layout.start else None
        self._values = ValueReader(layout, self._mark, options)
        self._labels = None if layout.label is None else LabelReader(names[layout.label])
        self._rows = self._lost = 0
        self._times: set[int] = set()  # kept only where their number is limited
        self._remarks: dict[str, list[int]] = {}  # the first line, and how many
        self._problems: list[tuple[int, str]] = []

    def table(self, batches: Iterator[list[Row]]) -> Table:
        width = len(self._layout.values)
        with closing(Spool(width)) as unsorted:
            for batch in batches:
                self._convert(batch, unsorted)
            for records in self._localiser.settle():
                unsorted.add(records)
            if self._lost == self._rows and self._problems:
                raise InvalidError(f"No row can be read. {self._problems[0][1]}")
            sensors = self._values.sensors()
            store = self._stack.enter_context(closing(Spool(width)))
            table = Table(sensors, self._labels.names if self._labels else None, store)
            blocks = spreading.spread(unsorted) if self._options.spread else unsorted.blocks()
            for records in blocks:
                table.add(records)
        table.notes = [*self._notes(), *self._layout.notes, *sensors.notes]
        if not table.readings:
            raise InvalidError(" ".join(["The file has no sensor values.", *table.notes]))
        table.rows = self._rows
        table.lost += self._lost
        for line, problem in self._problems:
            table.report(line, problem)
        plausibility.check(table, self._options)
        return table

    def _convert(self, batch: list[Row], spool: Spool) -> None:
        layout = self._layout
        batch = self._without_overlong(batch)
        if self._elapsed:
            batch, times = self._elapsed.read(batch)
        if not batch:
            return
        lines, columns = self._columns(batch)
        cells = [""] * len(batch) if layout.time is None else layout.time_cells(columns)
        local = np.zeros(len(batch), bool)
        if layout.time is None and not self._elapsed:
            data = np.array([layout.is_untimed_data(row) for _, row in batch])
            times = np.where(
                data, UNTIMED_START + (self._rows + data.cumsum() - 1) * SECOND, NO_TIME
            )
        elif not self._elapsed:
            times, local = self._stamps.read(lines, cells)
        good = times != NO_TIME
        if not good.all():
            for index in np.flatnonzero(~good).tolist():
                self._set_aside(lines[index], [column[index] for column in columns], cells[index])
            if not good.any():
                return
            lines, columns = self._columns(list(compress(batch, good.tolist())))
            times, local = times[good], local[good]
        self._rows += len(lines)
        records = np.zeros(len(lines), spool.dtype)
        records["line"] = lines
        records["time"] = times + self._fractions(columns, times)
        self._values.fill(records, columns)
        if self._labels and layout.label is not None:
            records["label"] = self._labels.read(lines, columns[layout.label])
        self._any_local |= bool(local.any())
        if self._offset is None:
            records = self._localiser.convert(records, local)
        else:
            records["time"] -= local * self._offset
        spool.add(records)
        if (most := self._options.max_readings) is not None:
            self._times.update(records["time"][np.isfinite(records["values"]).any(axis=1)].tolist())
            if len(self._times) > most:
                raise TooLargeError(
                    f"The limit is {most:,} readings a request: use `faultwatch import` for this file."
                )

    def _fractions(self, columns: Columns, times: Times) -> Times | int:
        """What a column of milliseconds, or of parts of a second, adds to times in whole seconds."""
        if self._layout.fraction is None:
            return 0
        cells = columns[self._layout.fraction]
        known = {
            cell: titles.duration(cell, self._layout.fraction_unit) or 0 for cell in set(cells)
        }
        extra = np.array([known[cell] for cell in cells])
        return (
            np.where((times % SECOND > 0) | (np.abs(extra) >= SECOND), 0, extra)
            .round()
            .astype(np.int64)
        )

    def _without_overlong(self, batch: list[Row]) -> list[Row]:
        """A row with too many cells has slipped, and its values may be under the wrong sensors."""
        width = len(self._header.names)
        if {len(row) for _, row in batch} == {width}:
            return batch
        kept = []
        for line, row in batch:
            surplus = "".join(row[width:]).strip()
            if not surplus or self._source.separator is None:
                kept.append((line, row))
                if surplus:
                    self._remark("Left out cells to the right of the table", line)
                elif len(row) < width and self._source.separator and any(map(is_value, row)):
                    self._remark("Took the absent cells of short rows as missing", line)
            elif any(map(is_value, row)):
                self._lose(
                    line,
                    f"it has {len(row)} cells, ending in {row[-1]!r:.40}, and the header has "
                    f"{width}: quote values that hold the separator.",
                )
            else:
                self._set_aside(line, row, "")
        return kept

    def _set_aside(self, line: int, row: list[str], time: str) -> None:
        """Deal with a row that has no time: a repeated header, a remark, a total or a lost row."""
        layout, header = self._layout, self._header.cells
        row = [cell.strip().strip('\ufeff"') for cell in row]
        if row[: len(header)] == header and header:
            return self._remark(SKIPPED, line)
        named = any(is_time_name(cell) and cell in header for cell in row)
        if named and sum(map(bool, row)) > 1 and not any(map(is_value, row)):
            raise InvalidError(
                f"Line {line} starts a table with other columns, {row!r:.100}: save each table "
                "as a file of its own."
            )
        values = any(is_value(row[c]) for c in layout.values)
        first = time.strip() or next(filter(None, row), "")
        remark = SUMMARY.match(first) or first.startswith("#") or MARKER.fullmatch(row[0])
        if layout.time is None or remark or not values:
            return self._remark(SKIPPED, line)
        return self._lose(
            line,
            f"{time.strip()!r:.60} in {self._time_name!r} is not a time: write it like the "
            "others, or check --time-column.",
        )

    def _remark(self, remark: str, line: int) -> None:
        self._remarks.setdefault(remark, [line, 0])[1] += 1

    def _lose(self, line: int, reason: str) -> None:
        self._rows += 1
        self._lost += 1
        if len(self._problems) < 2 * MAX_PROBLEMS:
            self._problems.append((line, f"Line {line}: {reason}"))

    def _notes(self) -> Iterator[str]:
        yield from self._source.notes
        if not self._header.cells:
            yield "Found no header, so the sensors are named by their column numbers."
        if self._elapsed:
            yield self._elapsed.note
        elif self._layout.time is not None:
            how = sorted(self._stamps.spellings)
            if self._any_local:
                stated = self._offset is not None
                how.append("at the header's offset" if stated else f"in {self._zone.key}")
            yield ", ".join([f"Read times from {self._time_name!r}", *how]) + "."
        if self._layout.series:
            names = " and ".join(repr(self._header.names[c]) for c in self._layout.series)
            yield f"Read as long form, with the sensors named by {names}."
        if self._mark == ",":
            yield "Read numbers with a decimal comma."
        if self._labels:
            yield self._labels.note()
        for remark, (line, count) in self._remarks.items():
            yield f"{remark}: line {line}" + (f" and {count - 1:,} more." if count > 1 else ".")
