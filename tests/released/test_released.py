"""What users stored with a release opens whole in every later one."""

import gzip
import json
from contextlib import closing
from pathlib import Path
from unittest.mock import ANY

import numpy as np
import pytest

from faultwatch.app.db.database import Database
from tests.harness import Server, eventually
from tests.plant import Pump
from tests.released.databases import HERE, restore, revision

REFITTED = {"waiting_for", "model"}


def like(now, then):
    """`now`, without the fields that were added since."""
    if isinstance(then, dict):
        return {key: like(now[key], value) for key, value in then.items()}
    if isinstance(then, list):
        return [like(*pair) for pair in zip(now, then, strict=True)]
    return now


def test_a_kill_in_the_middle_of_an_upgrade_loses_nothing(tmp_path, database):
    restore("0.1.0", tmp_path, database)
    values = np.random.default_rng(0).normal(size=(200_000, 2))
    with closing(Database(database)) as db, db.write() as tx:
        rows = [(time, b"\3", row.tobytes()) for time, row in enumerate(values)]
        tx.run("INSERT INTO readings (asset_id, time, present, data) VALUES (1, ?, ?, ?)", rows)
        tx.run("UPDATE assets SET readings = readings + ?, first_time = 0", (len(values),))
    server = Server(tmp_path, database).launch()
    eventually(lambda: "readings moved" in server.log.read_text())
    server.kill()
    with closing(Database(database)) as db, db.read() as tx:
        assert revision(tx) == "0001"
    with server:
        stored = server.api.stored(to=1)
        if database.endswith(".db"):
            assert Path(database).stat().st_size < 1.3 * values.nbytes
    assert np.array_equal([list(reading["values"].values()) for reading in stored], values)


@pytest.mark.parametrize("name", ["0.1.0", "schema-0007"])
def test_a_released_database_opens_whole_and_goes_on_scoring(tmp_path, database, name):
    record = json.loads(gzip.decompress((HERE / f"{name}.json.gz").read_bytes()))
    restore(name, tmp_path, database)
    with Server(tmp_path, database) as server:
        api = server.api
        api.settle()  # the model in use is fitted again
        for path, then in record["answers"].items():
            now = api.http.get(path, headers={"authorization": f"Bearer {record['token']}"}).json()
            if path == "/assets/pump":
                then = {key: then[key] for key in then if key not in REFITTED}
                then["features"] = [f | {"sigma_ratio": ANY} for f in then["features"]]
            elif path == "/assets/pump/models":
                now["items"] = now["items"][-len(then["items"]) :]
                then["items"][0]["active"] = ANY
            assert like(now, then) == then
        standing = [alarm["id"] for alarm in api.alarms(state="active")]
        assert api.flags(record["next"]).tolist() == [r["outlier"] for r in record["results"]]
        assert standing and [alarm["id"] for alarm in api.alarms(state="active")] == standing
        assert api.post("/assets/pump/models")["faults"] > 0

        pump = Pump(seed=1, start=record["next"][-1]["time"] + 1)
        for model in api.get("/assets/pump/models")["items"]:
            api.post(f"/assets/pump/models/{model['version']}/activate")
            assert api.flags(pump.readings(200))[50:].mean() < 0.03
            assert api.alarms(state="active") == []
            assert api.flags(pump.readings(40, flow=10))[10:].all()
            [alarm] = api.alarms(state="active")
            assert alarm["resembles"] == ("cavitation" if model["faults"] else None)
