"""What users stored with a release opens whole in every later one."""

import gzip
import json
from pathlib import Path

import pytest

from tests.harness import Server

HERE = Path(__file__).parent


def like(now, then):
    """`now`, without the fields that were added since."""
    if isinstance(then, dict):
        return {key: like(now[key], value) for key, value in then.items()}
    if isinstance(then, list):
        return [like(*pair) for pair in zip(now, then, strict=True)]
    return now


@pytest.mark.parametrize("name", ["0.1.0"])
def test_a_released_database_opens_whole_and_goes_on_scoring(tmp_path, name):
    record = json.loads(gzip.decompress((HERE / f"{name}.json.gz").read_bytes()))
    (tmp_path / "faultwatch.db").write_bytes(gzip.decompress((HERE / f"{name}.db.gz").read_bytes()))
    with Server(tmp_path) as server:
        api = server.api
        for path, then in record["answers"].items():
            then.pop("waiting_for", None)  # a sentence, and no data
            now = api.http.get(path, headers={"authorization": f"Bearer {record['token']}"}).json()
            assert like(now, then) == then
        standing = [alarm["id"] for alarm in api.alarms(state="active")]
        assert api.send(record["next"])["results"] == [
            pytest.approx(r, rel=1e-4) for r in record["results"]
        ]
        assert standing and [alarm["id"] for alarm in api.alarms(state="active")] == standing
        assert api.post("/assets/pump/models")["faults"] > 0
        for model in api.get("/assets/pump/models")["items"]:
            api.post(f"/assets/pump/models/{model['version']}/activate")
            assert api.flags(
                {"asset": "pump", "values": {"flow": 90, "pressure": 20, "current": 30}}
            ).all()
