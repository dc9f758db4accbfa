import subprocess
import sys

from tests.harness import TOKEN, Server
from tests.plant import Pump


def test_no_input_gives_a_500_or_an_undeclared_answer(tmp_path, database):
    with Server(tmp_path, database) as server:
        pump = Pump("pump-1")
        server.api.baseline(pump, 300)
        server.api.send(pump.readings(20, flow=20))
        adding = server.api.get("/openapi.json")["paths"]["/destinations"]["post"]["operationId"]
        checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
        run = subprocess.run(
            [
                *(sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json"),
                *("--header", f"Authorization: Bearer {TOKEN}", "--checks", checks),
                *("--phases", "examples,coverage,fuzzing", "--max-examples", "15", "--seed", "1"),
                # A made-up destination would make the service call a made-up address.
                *("--exclude-operation-id", adding),
                *("--exclude-operation-id", "delete_asset_assets__asset__delete"),
                *("--suppress-health-check", "all", "--request-timeout", "120"),
            ],
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
        assert run.returncode == 0, run.stdout[-6000:] + run.stderr
        assert server.api.get("/destinations")["items"] == []
        assert '"level":"error"' not in server.log.read_text()
