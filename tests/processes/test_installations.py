"""Behind nginx, through PgBouncer, in Kubernetes and Compose, and on databases that cannot serve."""

import os
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import yaml
from playwright.sync_api import expect

from faultwatch.app.db.database import Database
from faultwatch.app.db.schema import migrate
from faultwatch.app.errors import InvalidError
from faultwatch.app.settings import Settings
from tests.dashboard.tools import chromium, drawn, press
from tests.harness import TOKEN, Program, Server, command, free_port, require
from tests.plant import START, Pump

AS_ROOT = os.name == "posix" and os.geteuid() == 0


def nginx(folder, port, location):
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    temporary = "".join(f"{kind}_temp_path {folder}/{kind};" for kind in kinds)
    (folder / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {folder}/pid; {'user root;' * AS_ROOT} events {{}} "
        f"http {{ access_log off; {temporary} server {{ listen 127.0.0.1:{port}; {location} }} }}"
    )
    run = [require("nginx"), "-e", "stderr", "-c", folder / "nginx.conf"]
    return Program(run, port, folder / "nginx.log")


@pytest.mark.parametrize("strips", [True, False])
def test_behind_a_default_nginx_under_a_sub_path(tmp_path, strips):
    port, file = free_port(), tmp_path / "pump.csv"
    rows = (f"{START + n},{n % 7}.123456789,{n % 5}.123456789\n" for n in range(20_000))
    file.write_text("time,flow,head\n" + "".join(rows))
    # Unlike 127.0.0.1, a name is no secure context, so the browser sends no Sec-Fetch-Site.
    with (
        Server(tmp_path, public_url="https://elsewhere.example/faultwatch/") as server,
        nginx(
            tmp_path, port, f"location /faultwatch/ {{ proxy_pass {server.url}{'/' * strips}; }}"
        ) as proxy,
        chromium("--host-resolver-rules=MAP plant.test 127.0.0.1", "--no-proxy-server") as browser,
    ):
        done = command(
            "import",
            file,
            "--asset",
            "pump",
            "--healthy",
            url=f"{proxy.url}/faultwatch",
            token=TOKEN,
        )
        assert done.returncode == 0, done.stderr
        assert server.api.asset()["readings"] == 20_000
        server.api.send(
            [{"asset": "pump", "time": START + 20_000, "values": {"flow": 900, "head": 1}}]
        )

        site, page, failed = f"http://plant.test:{port}/faultwatch", browser.new_page(), []
        page.on("response", lambda answer: answer.status >= 400 and failed.append(answer.url))
        page.goto(f"{site}/ui/assets/pump")
        page.get_by_label("Token").fill(TOKEN)
        page.keyboard.press("Enter")
        page.wait_for_url(f"{site}/ui/assets/pump")
        drawn(page)
        tabs = [
            f"/ui/assets/pump{tab}" for tab in ("", "/sensors", "/models", "/timeline", "/settings")
        ]
        for path in (
            *tabs,
            "/ui/fleet",
            "/ui/report",
            "/ui/types",
            "/ui/admin",
            "/ui/alarms/1",
            "/docs",
            "/",
        ):
            page.goto(site + path)
            links = page.eval_on_selector_all(
                "[href], [src]", "all => all.map(x => x.href || x.src)"
            )
            assert [
                x
                for x in links
                if str(x).startswith("http://plant.test") and not x.startswith(site)
            ] == []
        press(page, "Acknowledge")
        expect(page.locator("#toasts")).to_contain_text("cknowledged")
        press(page, "Sign out")
        page.wait_for_url(f"{site}/sign-in")
        assert failed == []


def test_through_pgbouncer_in_transaction_mode(tmp_path, postgres):
    port, name = free_port(), postgres.new_database().rpartition("/")[2]
    config = postgres.folder / f"{name}.ini"
    config.write_text(
        f"[databases]\n{name} = host=127.0.0.1 port={postgres.port} user=faultwatch\n[pgbouncer]\n"
        f"listen_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n"
        "pool_mode = transaction\ndefault_pool_size = 5\nserver_round_robin = 1\n"
    )
    run = [require("pgbouncer"), *(("-u", "postgres") if AS_ROOT else ()), config]
    address = f"postgresql://faultwatch@127.0.0.1:{port}/{name}"
    with Program(run, port, tmp_path / "pgbouncer.log"), Server(tmp_path, address) as server:
        server.api.baseline(pump := Pump())

        def work(number):
            for reading in Pump(f"fan-{number}").readings(20):
                server.api.send([reading])
                server.api.asset(f"fan-{number}")

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(work, range(4)))
        server.api.send(pump.readings(20, flow=50))
        assert [alarm["kind"] for alarm in server.api.alarms(asset="pump")] == ["anomaly"]
        with (db := Database(address)).read() as tx:
            assert tx.column("SHOW lock_timeout", ()) == ["3s"]
            assert tx.column("SHOW transaction_isolation", ()) == ["repeatable read"]
        db.close()


@pytest.mark.parametrize("encoding", ["LATIN1", "SQL_ASCII"])
def test_a_database_in_another_encoding_is_refused_with_the_cure(postgres, encoding):
    address = postgres.new_database(f"ENCODING '{encoding}' LOCALE 'C' TEMPLATE template0")
    done = command("serve", "--port", free_port(), database=address)
    assert done.returncode and encoding in done.stderr and "createdb -E UTF8" in done.stderr


def test_an_old_sqlite_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(InvalidError, match=r"3\.35 or later"):
        migrate(Database(str(tmp_path / "old.db")))


def test_kubernetes_variables(monkeypatch):
    monkeypatch.setenv("FAULTWATCH_PORT", "tcp://10.0.0.1:80")
    monkeypatch.setenv("FAULTWATCH_PORT_80_TCP_PORT", "80")
    assert Settings().port == 8000


def test_compose_passes_every_setting_on():
    compose = yaml.safe_load((Path(__file__).parents[2] / "docker-compose.yml").read_text())
    wanted = {
        f"FAULTWATCH_{name.upper()}" for name in Settings.model_fields.keys() - {"host", "port"}
    }
    assert wanted <= compose["services"]["faultwatch"]["environment"].keys()
