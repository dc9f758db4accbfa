"""What is shipped: the wheel, and the files under deploy/."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.harness import Server, require
from tests.plant import Pump

ROOT = Path(__file__).parents[2]


def run(*arguments, **options):
    done = subprocess.run(list(map(str, arguments)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_installed_outside_the_checkout_it_migrates_serves_and_trains(tmp_path, way):
    uv, source, venv = require("uv"), tmp_path / "source", tmp_path / "venv"
    for folder in ("app", "models", "migrations"):
        shutil.copytree(
            ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__")
        )
    for file in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / file, source)
    if way == "wheel":
        run(uv, "build", source, "-o", tmp_path)
        [package] = tmp_path.glob("*.whl")
    else:
        git = [
            require("git"),
            "-C",
            source,
            "-c",
            "user.name=test",
            "-c",
            "user.email=test@example.com",
        ]
        for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Test"]):
            run(*git, *step)
        package = f"git+{source.as_uri()}"
    run(uv, "venv", venv)
    run(uv, "pip", "install", "--python", venv, "-c", ROOT / "constraints.txt", package)
    shutil.rmtree(source)

    with Server(tmp_path, program=[venv / "bin" / "faultwatch"]) as server:
        server.api.stream(Pump().readings(200))
        assert server.api.asset()["model"] == 1
        page = server.api.http.get("/")
        assert page.is_success and server.api.http.get("/docs").is_success
        assert all(
            server.api.http.get(path).is_success
            for path in re.findall(r'"(/static/[^"]+)"', page.text)
        )
    refused = subprocess.run(
        [venv / "bin" / "faultwatch", "token", "list", "--database", "postgresql://127.0.0.1:1/x"],
        capture_output=True,
        text=True,
    )
    assert "`postgres` extra" in refused.stderr


def test_the_prometheus_files_pass_promtool(tmp_path):
    promtool = require("promtool")
    run(promtool, "check", "config", "--syntax-only", ROOT / "deploy" / "prometheus.yml")
    run(promtool, "check", "rules", ROOT / "deploy" / "alerts.yml")
    panels = json.loads((ROOT / "deploy" / "grafana.json").read_text())["panels"]
    queries = [
        target["expr"].replace("$__rate_interval", "5m")
        for panel in panels
        for target in panel["targets"]
    ]
    rules = [{"record": f"query_{i}", "expr": query} for i, query in enumerate(queries)]
    (tmp_path / "queries.yml").write_text(
        yaml.safe_dump({"groups": [{"name": "grafana", "rules": rules}]})
    )
    run(promtool, "check", "rules", tmp_path / "queries.yml")


def test_rules_and_panels_use_only_metrics_that_exist(server):
    served = set(re.findall(r"faultwatch_\w+", server.api.http.get("/metrics").text))
    for name in ("alerts.yml", "grafana.json"):
        used = set(re.findall(r"faultwatch_\w+", (ROOT / "deploy" / name).read_text()))
        assert used and used <= served


def test_compose_has_no_default_secret():
    services = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
    settings = [
        item for service in services.values() for item in service.get("environment", {}).items()
    ]
    secrets = [value for name, value in settings if re.search("PASSWORD|TOKEN", name)]
    assert len(secrets) == 4 and all(re.fullmatch(r"\$\{\w+:\?.*\}", value) for value in secrets)
