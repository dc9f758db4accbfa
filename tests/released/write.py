"""Write a small database, and what it answers, as this release leaves them: python -m tests.released.write NAME"""

import gzip
import json
import sys
import tempfile
from pathlib import Path

from tests.harness import Server
from tests.plant import Pump

PATHS = [
    "/alarms",
    "/alarms/1",
    "/labels",
    "/types",
    "/assets/pump",
    "/assets/pump/changes",
    "/assets/pump/models",
    "/readings?asset=pump&limit=10000",
]


def main(name):
    with tempfile.TemporaryDirectory() as folder, Server(Path(folder)) as server:
        api, pump = server.api, Pump(sensors=["flow", "pressure"])
        api.post("/assets/pump/features", {"name": "flow", "unit": "m³/h", "high": 100})
        api.call("PUT", "/types/pump", {"from_asset": "pump", "criticality": "high"})
        api.baseline(pump, 1200)  # long enough for packed chunks
        api.send(pump.readings(30, flow=10) + pump.readings(100))
        api.label(alarm=api.alarms()[0]["id"], kind="fault", name="cavitation", note="Heard too")
        api.post(f"/alarms/{api.alarms()[0]['id']}/comments", {"text": "Work order 17"})
        api.post("/assets/pump/changes", {"time": pump.time, "note": "New seal"})
        api.settle()
        pump.sensors.append("current")
        api.send(pump.readings(100))
        api.settle()
        api.send(pump.readings(10, pressure=20))
        api.settle()
        record = {
            "token": server.token("viewer", "viewer"),
            "answers": {path: api.http.get(path).json() for path in PATHS},
        }
        server.command("backup", f"{folder}/copy.db").check_returncode()
        record["next"] = pump.readings(5, pressure=20)
        record["results"] = api.send(record["next"])["results"]
        here = Path(__file__).parent
        (here / f"{name}.db.gz").write_bytes(
            gzip.compress(Path(folder, "copy.db").read_bytes(), mtime=0)
        )
        (here / f"{name}.json.gz").write_bytes(gzip.compress(json.dumps(record).encode(), mtime=0))


if __name__ == "__main__":
    main(sys.argv[1])
