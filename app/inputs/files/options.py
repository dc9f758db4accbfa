"""What a user can tell the reader, where a file does not speak for itself."""

from dataclasses import dataclass


@dataclass(frozen=True)
class FileOptions:
    timezone: str = "UTC"  # of times that carry no offset
    day_first: bool | None = None
    labels: str | None = None  # a column of labels, which is then no sensor
    asset_column: str | None = None  # it names each row's machine
    decimal: str | None = None  # "." or ","
    sheet: str | None = None
    time_column: str | None = None
    max_sensors: int = 2000
    max_readings: int | None = None
    exclude: tuple[str, ...] = ()
    untimed: bool = False  # take a file without times as one row a second
    encoding: str | None = None  # for code pages other than Unicode and Windows-1252
    spread: bool = False  # set rows that share a time evenly over its minute or second
    max_unpacked: int = 256 * 2**20  # bytes, for packed files that arrive as bytes
