"""Exported files (text, workbooks and Parquet) as checked readings in time order. See docs/files.md."""

from faultwatch.app.inputs.files.options import FileOptions
from faultwatch.app.inputs.files.reader import File, open_file, read_file
from faultwatch.app.inputs.files.table import Chunk, Table

__all__ = ["Chunk", "File", "FileOptions", "Table", "open_file", "read_file"]
