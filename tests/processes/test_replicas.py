"""Several servers on one PostgreSQL, and training on a Dask cluster."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from tests.harness import Program, Server, eventually, free_port
from tests.plant import Pump
from tests.receiver import Receiver


def test_two_replicas_act_as_one(tmp_path, postgres):
    database = postgres.new_database()
    servers = [Server(tmp_path, database).launch() for _ in range(2)]  # they migrate together
    try:
        one, two = (server.wait().api for server in servers)
        with Receiver() as receiver:
            one.post("/destinations", {"name": "hook", "kind": "webhook", "url": receiver.url})
            pump, twin = Pump(), Pump("twin")
            two.baseline(pump)
            one.baseline(twin)
            shared = [
                api.send(pump.readings(3))["results"] for _ in range(20) for api in (one, two)
            ]
            alone = one.send([r for _ in range(40) for r in twin.readings(3)])["results"]
            np.testing.assert_allclose(
                [r["score"] for part in shared for r in part],
                [r["score"] for r in alone],
                rtol=1e-6,
            )

            with ThreadPoolExecutor(4) as pool:
                list(
                    pool.map(
                        lambda api, batch: api.send(batch),
                        [one, two] * 5,
                        [pump.readings(5, flow=20) for _ in range(10)],
                    )
                )
            [alarm] = two.alarms()
            model = one.asset()["model"]
            one.label(alarm=alarm["id"], kind="fault")
            assert {
                api.send(pump.readings(1, flow=20))["results"][0]["model"] for api in (one, two)
            } == {model + 1}
            eventually(lambda: one.get("/destinations")["items"][0]["queued"] == 0)
            assert [message["type"] for message in receiver.messages] == ["alarm.raised"]
    finally:
        for server in servers:
            server.kill()


def test_training_runs_on_a_dask_cluster(tmp_path, postgres):
    port, worker_port = free_port(), free_port()
    address, local = (
        f"tcp://127.0.0.1:{port}",
        ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
    )
    scheduler = [sys.executable, "-m", "distributed.cli.dask_scheduler", "--port", port, *local]
    worker = [
        sys.executable,
        "-m",
        "distributed.cli.dask_worker",
        address,
        "--no-nanny",
        "--worker-port",
        worker_port,
        *local,
    ]
    with (
        Program(scheduler, port, tmp_path / "scheduler.log") as running,
        Server(tmp_path, postgres.new_database(), dask_scheduler=address) as server,
    ):
        pump = Pump()
        server.api.send(pump.readings(200))
        with Program(worker, worker_port, tmp_path / "worker.log"):
            assert server.api.settle()["model"] == 1
        assert server.api.flags(pump.readings(1, flow=50)).all()
        server.api.post("/assets/pump/features", {"name": "extra"})
        assert server.api.asset()["training"]  # with the worker gone, nobody can do it
        with Program(worker, worker_port, tmp_path / "worker.log"):
            assert server.api.settle()["model"] == 2
        running.stop()
        running.start()
        with Program(worker, worker_port, tmp_path / "worker.log"):
            server.api.post("/assets/pump/features", {"name": "another"})
            assert server.api.settle()["model"] == 3
