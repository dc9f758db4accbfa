"""The rows of a Parquet file."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

from faultwatch.app.errors import InvalidError
from faultwatch.app.inputs.files.rows import SAMPLE_CELLS, Rows, Source, check_size

_CELL_BYTES = 8


def open_parquet(stream: IO[bytes], limit: int | None) -> Source:
    try:
        import pyarrow.parquet
    except ImportError:
        raise InvalidError(
            'To read Parquet, install Faultwatch with that extra: pip install ".[parquet]"'
        ) from None
    with _reading():
        file = pyarrow.parquet.ParquetFile(stream)
        about = file.metadata
        stored = sum(about.row_group(n).total_byte_size for n in range(about.num_row_groups))
    check_size(max(stored, about.num_rows * about.num_columns * _CELL_BYTES), limit)
    return Source(lambda: _rows(file), decimal=".")


@contextmanager
def _reading() -> Iterator[None]:
    import pyarrow

    try:
        yield
    except pyarrow.ArrowException as error:
        raise InvalidError(f"This is not a readable Parquet file ({error!s:.100}).") from error


def _rows(file: Any) -> Rows:
    with _reading():
        # pandas saves an index that has no name under this one.
        names = [name.replace("__index_level_0__", "index") for name in file.schema_arrow.names]
        yield 1, names
        line = 2
        for batch in file.iter_batches(max(100, SAMPLE_CELLS // max(len(names), 1))):
            yield from enumerate(map(list, zip(*map(_cells, batch.columns), strict=True)), line)
            line += len(batch)


def _cells(column: Any) -> list[str]:
    import pyarrow

    try:
        return list(column.cast(pyarrow.string()).fill_null("").to_pylist())
    except pyarrow.ArrowNotImplementedError, pyarrow.ArrowInvalid:  # lists, maps and bytes
        return [""] * len(column)
