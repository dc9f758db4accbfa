from types import SimpleNamespace

import numpy as np
import pytest

from faultwatch.app.inputs.files import FileOptions, read_file


@pytest.fixture
def load():
    """Reads text, bytes or a path whole. `values` holds a list for each sensor, None if missing."""

    def load(source, **options):
        source = source.encode() if isinstance(source, str) else source
        with read_file(source, FileOptions(**options)) as table:
            chunks = list(table.chunks(7))
        micros = np.concatenate([chunk.times for chunk in chunks])
        values = np.vstack([chunk.values for chunk in chunks])
        assert (np.diff(micros) > 0).all()
        assert (table.readings, table.first, table.last) == (len(micros), micros[0], micros[-1])
        return SimpleNamespace(
            table=table,
            micros=micros.tolist(),
            times=[str(moment) for moment in micros.astype("datetime64[us]").tolist()],
            values={
                name: [None if np.isnan(value) else value for value in column]
                for name, column in zip(table.sensors, values.T.tolist(), strict=True)
            },
            labels=[x for chunk in chunks if chunk.labels is not None for x in chunk.labels],
            notes=" ".join(table.notes),
        )

    return load
