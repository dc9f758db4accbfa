"""Nothing that was acknowledged is lost, whatever breaks."""

import random
import resource
import shutil
import signal
import socket
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import httpx
import psutil
import psycopg
import pytest

from faultwatch.app import limits
from tests.harness import FAULTWATCH, TOKEN, Postgres, Server, eventually
from tests.plant import Pump

SPIKE = 40


@contextmanager
def load(server, pumps):
    """Send readings and labels until the block ends. Yields what was acknowledged."""
    readings, labels, stop = {pump.name: [] for pump in pumps}, [], threading.Event()

    def next_batch(pump):
        """One reading in 200 is a spike in `current`."""
        batch = pump.readings(20)
        if batch[10]["time"] % 200 == 10:
            batch[10]["values"]["current"] = SPIKE
        return batch

    def send(pump):
        batch = next_batch(pump)
        while not stop.wait(0.02):
            with suppress(httpx.TransportError):  # and the same batch goes again
                if not server.api.http.post("/readings", json=batch).is_success:
                    continue
                readings[pump.name] += batch
                done, batch = batch[0]["time"], next_batch(pump)
                if len(readings[pump.name]) % 300 == 0:
                    label = {"asset": pump.name, "start": done, "end": done, "kind": "ignore"}
                    if (answer := server.api.http.post("/labels", json=label)).is_success:
                        labels.append(answer.json()["id"])

    with ThreadPoolExecutor(len(pumps)) as pool:
        senders = [pool.submit(send, pump) for pump in pumps]
        try:
            yield readings, labels
        finally:
            stop.set()
        for sender in senders:
            sender.result()


def assert_kept(api, readings):
    for name, sent in readings.items():
        stored = api.stored(name)
        assert [item["values"] for item in stored[: len(sent)]] == [
            reading["values"] for reading in sent
        ]
        assert 0 < len(sent) <= len(stored) == api.asset(name)["readings"] <= len(sent) + 20


def assert_unavailable(server, pump):
    refused = server.api.http.post("/readings", json=pump.readings(3000))
    assert (refused.status_code, "retry-after" in refused.headers) == (503, True)
    assert server.api.http.get("/ready").status_code == 503
    assert server.api.http.get("/health").is_success


def assert_recovers(server, pump):
    eventually(lambda: server.api.http.get("/ready").is_success)
    before = server.api.asset()["readings"]
    assert server.api.send(pump.readings(10))["accepted"] == 10
    assert len(server.api.stored()) == before + 10


def trainers(server):
    return [
        child
        for child in psutil.Process(server.process.pid).children()
        if "popen_loky" in " ".join(child.cmdline())
    ]


def test_kill_9_under_load_loses_and_doubles_nothing(tmp_path, database):
    moments, orphans = random.Random(0), []
    with Server(tmp_path, database) as server:
        for name in "ab":
            server.api.post(f"/assets/{name}/features", {"name": "current", "high": SPIKE - 1})
        with load(server, [Pump("a"), Pump("b", 1)]) as (readings, labels):
            for round in range(20):
                # Now and then long enough for a fit to be under way.
                time.sleep(moments.uniform(0.05, 0.5) if round % 7 else moments.uniform(2, 4))
                orphans += trainers(server)
                server.kill()
                server.start()
        assert_kept(server.api, readings)
        for name in readings:
            spikes = [r["time"] for r in server.api.stored(name) if r["values"]["current"] == SPIKE]
            assert [a["start"] for a in server.api.alarms(asset=name, kind="limit")[::-1]] == spikes
        stored = server.api.get("/labels")["items"]
        assert labels and set(labels) <= {label["id"] for label in stored}
        assert len({(label["asset"], label["start"]) for label in stored}) == len(stored)
        assert all(server.api.settle(name)["model"] for name in readings)
    assert orphans
    eventually(
        lambda: not any(p.is_running() and p.status() != psutil.STATUS_ZOMBIE for p in orphans)
    )


def test_sigterm_finishes_what_is_in_flight(tmp_path, database):
    with (
        Server(tmp_path, database) as server,
        socket.create_connection(("127.0.0.1", server.port)) as client,
    ):
        body = b'{"asset": "pump", "values": {"a": 1}}'
        head = f"POST /readings HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {TOKEN}\r\nExpect: 100-continue\r\n"
        client.sendall(f"{head}Content-Length: {len(body)}\r\n\r\n".encode())
        assert b" 100 " in client.recv(1000)
        server.process.terminate()
        time.sleep(0.5)
        client.sendall(body)
        assert b" 200 " in client.recv(1000)
        assert server.process.wait(30) == 0
        assert len(server.start().api.stored()) == 1


def test_a_locked_database_gives_503_and_recovers(tmp_path, database):
    pump = Pump()
    with Server(tmp_path, database) as server:
        server.api.send(pump.readings(10))
        on_postgres = database.startswith("postgresql")
        with closing(
            psycopg.connect(database) if on_postgres else sqlite3.connect(database)
        ) as rival:
            rival.execute("LOCK assets, heartbeat" if on_postgres else "BEGIN EXCLUSIVE")
            assert_unavailable(server, pump)
        assert_recovers(server, pump)


def test_a_postgres_restart_gives_503_and_recovers(tmp_path):
    pump = Pump()
    with Postgres() as postgres, Server(tmp_path, postgres.new_database()) as server:
        server.api.send(pump.readings(10))
        postgres.stop(signal.SIGQUIT)
        assert_unavailable(server, pump)
        postgres.start()
        assert_recovers(server, pump)


def test_postgres_reporting_a_full_disk_gives_503_and_recovers(tmp_path, postgres):
    pump, address = Pump(), postgres.new_database()
    with Server(tmp_path, address) as server, psycopg.connect(address, autocommit=True) as admin:
        server.api.send(pump.readings(10))
        body = "BEGIN RAISE disk_full; END"
        admin.execute(f"CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql AS '{body}'")
        for table in ("chunks", "heartbeat"):
            admin.execute(f"CREATE TRIGGER t BEFORE INSERT ON {table} EXECUTE FUNCTION no_room()")
        assert_unavailable(server, pump)
        admin.execute("DROP FUNCTION no_room CASCADE")
        assert_recovers(server, pump)


@pytest.mark.skipif(
    not hasattr(resource, "prlimit"), reason="needs Linux, to limit another process's files"
)
def test_files_that_cannot_grow_give_503_and_recover(server):
    pump = Pump()
    server.api.send(pump.readings(10))
    limit = Path(f"{server.database}-wal").stat().st_size + 40_000
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
    assert_unavailable(server, pump)
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    assert_recovers(server, pump)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP])
def test_a_trainer_that_dies_or_hangs_is_replaced(tmp_path, database, how):
    pump = Pump()
    with Server(tmp_path, database, training_timeout=20) as server:
        server.api.stream(pump.readings(200))
        [trainer] = trainers(server)
        trainer.suspend()
        server.api.post("/assets/pump/features", {"name": "extra"})
        assert server.api.send(pump.readings(5))["results"][0]["model"] == 1
        assert server.api.asset()["training"]
        trainer.send_signal(how)
        assert server.api.settle()["model"] == 2


def test_slow_clients_meet_a_bound_and_hold_up_nobody(server):
    head = f"POST /readings HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {TOKEN}\r\n"
    head += f"Content-Length: {limits.BODY_BYTES}\r\n\r\n"
    clients = [socket.create_connection(("127.0.0.1", server.port)) for _ in range(12)]
    for client in clients:
        with suppress(ConnectionError):
            client.sendall(head.encode() + b" " * (limits.BODY_BYTES - 1))
    assert b" 503 " in clients[-1].recv(1000)
    assert server.api.send(Pump().readings(1))["accepted"] == 1
    assert psutil.Process(server.process.pid).memory_info().rss < 12 * limits.BODY_BYTES
    for client in clients:
        client.close()
    eventually(
        lambda: server.api.http.post("/readings", json=Pump("big").readings(3000)).is_success
    )


def test_a_client_that_never_finishes_its_headers_is_dropped(tmp_path):
    impatient = "from faultwatch.app import limits; limits.HEADER_SECONDS = 1; "
    with Server(tmp_path, program=[*FAULTWATCH[:-1], impatient + FAULTWATCH[-1]]) as server:
        for start in (b"", b"GET /health HTTP/1.1\r\nHost:"):
            with socket.create_connection(("127.0.0.1", server.port), timeout=60) as client:
                client.sendall(start)
                assert client.recv(1) == b""


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux, to cap another process")
def test_requests_past_a_limit_are_refused_within_500_mib(server):
    server.api.baseline(pump := Pump(), 400)
    resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (500 * 2**20,) * 2)
    rows = b"".join(b"%d,1\n" % (pump.time + second) for second in range(2_000_000))
    requests = [
        ("/readings", "application/json", b"[%b{}]" % (b"{}," * 10_000_000)),
        ("/readings", "application/json", b"[%b{}]" % (b'{"asset":"a","values":{"b":1}},' * 10**6)),
        ("/write", "text/plain", b"a b=1\n" * 5_000_000),
        ("/readings?asset=a", "text/csv", b"time,b\n" + rows),
    ]
    for path, kind, body in requests * 4:
        answer = server.api.http.post(path, content=body, headers={"content-type": kind})
        assert answer.status_code == 413
    assert server.api.flags(pump.readings(1, flow=50)).all()


def test_a_backup_of_a_live_database_restores_whole(server, tmp_path):
    with load(server, [Pump()]) as (readings, _):
        eventually(lambda: readings["pump"] and server.api.asset()["model"])
        before = list(readings["pump"])
        assert server.command("backup", tmp_path / "copy.db").returncode == 0
    assert "exists already" in server.command("backup", tmp_path / "copy.db").stderr
    with Server(tmp_path, shutil.move(tmp_path / "copy.db", tmp_path / "restored.db")) as restored:
        stored = restored.api.stored()
        assert [item["values"] for item in stored[: len(before)]] == [
            reading["values"] for reading in before
        ]
        assert restored.api.asset()["readings"] == len(stored)
        assert restored.api.flags(Pump(start=1_780_000_000).readings(1, flow=50)).all()
