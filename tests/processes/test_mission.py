"""A new user's first minutes, against real processes."""

import json
import re
import subprocess

import pytest

from tests.harness import TOKEN, Server, command, require
from tests.plant import Pump


def test_the_first_start_shows_a_token_once_with_a_curl_line_that_works(tmp_path):
    require("curl")
    with Server(tmp_path, admin_token=None) as server:
        [line] = re.findall(r"curl .*", server.log.read_text())
        assert json.loads(subprocess.check_output(line, shell=True))["accepted"] == 1
        assert server.stop() == 0
        server.start()
        assert len(re.findall(r"curl .*", server.log.read_text())) == 1
        assert server.database in server.log.read_text()


def test_a_restart_resumes_with_the_same_model_alarm_and_pending_work(tmp_path, database):
    pump = Pump()
    with Server(tmp_path, database) as server:
        server.api.stream(pump.readings(400))
        server.api.send(pump.readings(30, flow=10))
        [alarm], model = server.api.alarms(), server.api.settle()["model"]
    with Server(tmp_path, database, trainers=0) as server:
        assert server.api.send(pump.readings(10, flow=10))["results"][0]["model"] == model
        assert [(a["id"], a["state"]) for a in server.api.alarms()] == [(alarm["id"], "active")]
        server.api.post("/labels", {"alarm": alarm["id"], "kind": "fault"})
    with Server(tmp_path, database) as server:
        assert server.api.settle()["model"] == model + 1
        assert server.api.get("/assets/pump/models")["items"][0]["faults"] > 0


def test_tokens_come_and_go_and_stay_out_of_the_log(tmp_path):
    with Server(tmp_path, log_level="debug") as server:
        token = server.token("gateway", "ingest", "--asset", "pump")

        def write():
            return server.api.http.post(
                "/write", params={"p": token}, content="pump a=1", headers={"authorization": ""}
            )

        assert write().status_code == 204
        assert server.command("token", "list").stdout.split()[:2] == ["gateway", "ingest"]
        assert server.command("token", "revoke", "gateway").returncode == 0
        assert write().status_code == 401
        server.stop()
        log = server.log.read_text()
    assert token not in log and TOKEN not in log
    assert {
        json.loads(line).get("status") for line in log.splitlines() if line.startswith("{")
    } >= {204, 401}


def test_the_demo_tells_its_story():
    demo = command("demo", "--exit", "--port", "0")
    assert demo.returncode == 0, demo.stderr
    for words in (
        "/sign-in?token=",
        "flow reads",
        "resembles 'blocked inlet'",
        "= 1.00",
        "pump-4 is installed",
        "vibration reads",
    ):
        assert words in demo.stdout
    assert "resembles 'blocked inlet', as on pump-1" in demo.stdout.partition("pump-4")[2]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [({"port": "x"}, "FAULTWATCH_PORT"), ({"database": "mysql://u:hush@h/d"}, "not supported")],
)
def test_a_wrong_setting_gives_one_clear_line(settings, cause):
    served = command("serve", **{"port": 0} | settings)
    assert served.returncode == 1 and cause in served.stderr
    assert "Traceback" not in served.stderr and "hush" not in served.stderr
