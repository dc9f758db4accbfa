"""Frozen dataclasses of plain arrays to bytes and back, with no pickle.

The bytes are a NumPy `.npz` archive: `header` holds UTF-8 JSON with the format number and the
tree of objects, and `numbers` holds every array's values end to end, as float64.
"""

import dataclasses
import io
import json
import math
import zipfile
from collections.abc import Iterable
from types import SimpleNamespace
from typing import Any

import numpy as np

FORMAT = 2

_KINDS = {"f": np.float64, "i": np.intp, "b": np.bool_}


def dumps(root: object) -> bytes:
    arrays: list[np.ndarray] = []
    stored = 0

    def encode(value: Any) -> Any:
        nonlocal stored
        if isinstance(value, np.ndarray):
            arrays.append(value.ravel().astype("<f8"))
            stored += value.size
            return {"array": value.dtype.kind, "shape": value.shape, "at": stored - value.size}
        if dataclasses.is_dataclass(value):
            fields = {f.name: encode(getattr(value, f.name)) for f in dataclasses.fields(value)}
            return {"type": type(value).__name__, "fields": fields}
        if isinstance(value, list):
            return [encode(item) for item in value]
        return value.item() if isinstance(value, np.generic) else value

    header = json.dumps({"format": FORMAT, "model": encode(root)}, allow_nan=False).encode()
    buffer = io.BytesIO()
    np.savez(buffer, header=np.frombuffer(header, np.uint8), numbers=np.concatenate(arrays))
    return buffer.getvalue()


def loads(data: bytes, types: Iterable[type]) -> Any:
    """Rebuilds the tree, out of `types` and nothing else. An older format gives bare namespaces."""
    classes = {cls.__name__: cls for cls in types}

    def decode(node: Any) -> Any:
        if isinstance(node, list):
            return [decode(item) for item in node]
        if not isinstance(node, dict):
            return node
        if "array" in node:
            values = numbers[node["at"] : node["at"] + math.prod(node["shape"])]
            return values.reshape(node["shape"]).astype(_KINDS[node["array"]])
        kind = classes[node["type"]] if header["format"] == FORMAT else SimpleNamespace
        return kind(**{key: decode(v) for key, v in node["fields"].items()})

    try:
        with np.load(io.BytesIO(data), allow_pickle=False) as archive:
            header, numbers = json.loads(archive["header"].tobytes()), archive["numbers"]
        if header["format"] <= FORMAT:
            return decode(header["model"])
    except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise ValueError("These bytes are not a stored Faultwatch model.") from error
    raise ValueError(
        f"The model is stored in format {header['format']}, and this release reads up to "
        f"format {FORMAT}. Upgrade Faultwatch."
    )
