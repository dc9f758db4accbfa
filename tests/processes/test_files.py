"""`import` and `backtest`"""

import csv

import numpy as np

from tests.harness import command
from tests.plant import Pump


def export(path, *stretches):
    """Write (readings, label) stretches as a historian would."""
    lines = ["time;flow;pressure;current;fault"]
    for readings, label in stretches:
        lines += [";".join(map(str, [r["time"], *r["values"].values(), label])) for r in readings]
    path.write_text("\n".join(lines))
    return path


def backtest(path, *options):
    out = path.with_name("out.csv")
    run = command("backtest", path, "--labels", "fault", "--out", out, *options)
    assert run.returncode == 0, run.stderr
    return list(csv.DictReader(out.read_text().splitlines()))


def test_import_and_backtest_give_the_same_flags(server, tmp_path):
    pump = Pump()
    path = export(
        tmp_path / "a.csv",
        (pump.readings(450), 0),
        (pump.readings(60, flow=6), 1),
        (pump.readings(300), 0),
    )
    imported = server.command("import", path, "--asset", "pump", "--exclude", "fault")
    assert imported.returncode == 0, imported.stderr
    assert (
        "The baseline covers 2026-05-01T10:00:00Z" in imported.stdout
        and "faultwatch baseline" in imported.stdout
    )

    rows, stored = backtest(path, "--plot", tmp_path / "plot.html"), server.api.stored()
    assert list(rows[0]) == ["time", "score", "outlier", "alarm"]
    assert [(row["time"], row["outlier"] == "1") for row in rows] == [
        (s["time"], bool(s["outlier"])) for s in stored
    ]
    np.testing.assert_allclose(
        [float(row["score"]) for row in rows[200:]], [s["score"] for s in stored[200:]], rtol=1e-5
    )
    [alarm] = server.api.alarms()
    assert (
        450 <= [row["alarm"] for row in rows].index("1") < 460
        and alarm["sensors"][0]["name"] == "flow"
    )
    assert "pressure" in (tmp_path / "plot.html").read_text()


def test_a_healthy_file_is_monitored_at_once_and_loading_it_again_changes_nothing(server, tmp_path):
    pump = Pump()
    path = export(
        tmp_path / "a.csv",
        (pump.readings(600), 0),
        (pump.readings(50, flow=8), "leak"),
        (pump.readings(300), 0),
    )
    arguments = "import", path, "--asset", "pump", "--labels", "fault", "--healthy"
    dry = server.command(*arguments, "--dry-run")
    assert "2026-05-01T10:15:49" in dry.stdout and server.api.get("/assets")["items"] == []

    assert server.command(*arguments).returncode == 0
    before = server.api.asset(), server.api.get("/labels")
    assert before[0]["phase"] == "monitoring" and [
        label["name"] for label in before[1]["items"]
    ] == ["leak"]
    assert "950 were there already" in server.command(*arguments).stdout
    assert (server.api.asset(), server.api.get("/labels")) == before
    server.api.send(pump.readings(50, flow=8))
    assert server.api.alarms(state="active")[0]["resembles"] == "leak"


def test_import_fails_unless_every_row_is_stored(server, tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("time,a\n01/02/2026 10:00,1\n01/02/2026 10:01,2\n01/02/2026 10:01,3\n")
    unsure = server.command("import", path, "--asset", "pump")
    assert unsure.returncode == 1 and "--day-first" in unsure.stderr
    assert server.api.get("/assets")["items"] == []
    collided = server.command("import", path, "--asset", "pump", "--day-first")
    assert collided.returncode == 1 and "1 rows were not stored" in collided.stderr
    assert len(server.api.stored()) == 2


def test_the_simulated_operator_ends_a_harmless_step(tmp_path):
    pump = Pump()
    path = export(tmp_path / "a.csv", (pump.readings(700), 0), (pump.readings(600, flow=8), 0))
    alone, helped = (backtest(path, "--train-rows", "600", *more) for more in ([], ["--operator"]))
    assert sum(row["alarm"] == "1" for row in alone) > 590
    assert 30 <= sum(row["alarm"] == "1" for row in helped) < 100


def test_an_ingest_token_imports_in_the_assets_zone(server, tmp_path):
    server.api.call("PATCH", "/assets/pump", {"timezone": "Europe/Berlin"})
    path = tmp_path / "a.csv"
    path.write_text("time,a\n2026-05-01 12:00,1\n2999-05-01 12:00,2\n")
    run = server.command("import", path, "--asset", "pump", "--token", server.token("t", "ingest"))
    assert run.returncode == 1 and "ahead of the server's clock" in run.stderr
    assert [item["time"] for item in server.api.stored()] == ["2026-05-01T10:00:00.000000Z"]


def test_a_download_imports_as_the_same_readings(server, tmp_path):
    server.api.stream(Pump().readings(210))
    path = tmp_path / "a.csv"
    path.write_bytes(server.api.http.get("/readings?asset=pump&format=csv").content)
    assert "210 were there already" in server.command("import", path, "--asset", "pump").stdout


def test_one_import_loads_many_machines_and_gives_them_a_type(server, tmp_path):
    lines = ["Date;Unit;flow;pressure"]
    pumps = {name: Pump(name, seed).readings(60) for seed, name in enumerate(("P-1", "Ö 2", "7"))}
    for minute in range(60):
        for name, readings in pumps.items():
            flow, pressure, _ = (
                f"{value:.3f}".replace(".", ",") for value in readings[minute]["values"].values()
            )
            lines.append(
                f"13.05.2026 10:{minute:02};{name};{flow};{pressure if name != '7' else ''}"
            )
    (file := tmp_path / "plant.csv").write_text("\r\n".join([*lines, "Total;;1,0;2,0"]), "cp1252")
    arguments = "import", file, "--asset-column", "unit", "--type", "pump", "--healthy"
    server.api.call("PUT", "/types/pump", {"timezone": "Europe/Berlin"})
    done = server.command(*arguments)
    assert done.returncode == 0, done.stderr
    assets = server.api.get("/assets")["items"]
    assert [
        (a["name"], a["type"], a["readings"], a["phase"], len(a["features"])) for a in assets
    ] == [(name, "pump", 60, "monitoring", 1 if name == "7" else 2) for name in pumps]
    assert assets[0]["first_time"].startswith("2026-05-13T08:00")

    file.write_text(
        "\n".join([*lines[:4], "13.05.2026 11:00;;1,0;2,0"]).replace("P-1", "other"), "utf-8"
    )
    refused = server.command(*arguments)
    assert refused.returncode == 1 and "Line 5: the machine's name" in refused.stderr
    assert len(server.api.get("/assets")["items"]) == 3

    assert server.command("type", "set", "copy", "--from-asset", "7").returncode == 0
    (file := tmp_path / "type.json").write_text(server.command("type", "show", "copy").stdout)
    assert server.command("type", "set", "third", "--file", file).returncode == 0
    assert server.command("type", "add", "third", "P-1").returncode == 0
    assert server.command("type", "delete", "copy").returncode == 0
    assert server.command("type", "list").stdout.split() == ["pump", "1", "third", "1", "flow"]
