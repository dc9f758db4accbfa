"""A real MQTT broker."""

import json
import socket
import socketserver
import sqlite3
import threading
import time
from contextlib import closing, contextmanager, suppress

import pytest
import trustme
from paho.mqtt import publish

from faultwatch.app.inputs.mqtt.connection import BRIEF, CATCH_UP_SECONDS
from tests.harness import Program, Server, eventually, free_port, require
from tests.plant import START, Pump


@pytest.fixture
def broker(tmp_path):
    port, config = free_port(), tmp_path / "mosquitto.conf"
    # `user root` keeps it from dropping privileges where tests run as root, and is ignored elsewhere.
    config.write_text(
        f"listener {port} 127.0.0.1\nallow_anonymous true\nuser root\n"
        f"persistence true\npersistence_location {tmp_path}/\n"
    )
    with Program([require("mosquitto"), "-c", config], port, tmp_path / "broker.log") as running:
        running.send = lambda *messages: publish.multiple(
            [(t, p, 1, False) for t, p in messages], "127.0.0.1", port
        )
        yield running


def subscriber(tmp_path, broker, database=None, **settings):
    topics = "readings,plant/{asset}/{sensor},plant/{asset}/json"
    usual = {"mqtt_url": f"mqtt://127.0.0.1:{broker.port}", "mqtt_topics": topics}
    return Server(tmp_path, database, **usual | settings)


def subscribed(server, times=1):
    return eventually(lambda: server.log.read_text().count("MQTT subscription") >= times)


def count(server):
    return sum(asset["readings"] for asset in server.api.get("/assets")["items"])


def test_mqtt_takes_json_and_bare_values_and_outlives_bad_messages_and_its_broker(tmp_path, broker):
    pump = Pump()
    with subscriber(tmp_path, broker) as server:
        subscribed(server)
        bad = [
            ("readings", b"\xff{"),
            ("plant/fan/speed", "unavailable"),
            ("readings", '{"asset": 1}'),
        ]
        broker.send(
            *bad,
            ("readings", json.dumps(pump.readings(3))),
            ("plant/fan/speed", "1450.5"),
            ("plant/fan/on", "ON"),
        )
        eventually(lambda: count(server) >= 4 and len(server.api.asset("fan")["features"]) == 2)
        assert {k: v for item in server.api.stored("fan") for k, v in item["values"].items()} == {
            "speed": 1450.5,
            "on": 1,
        }
        eventually(
            lambda: (
                'rejected_readings_total{input="mqtt"} 3.0' in server.api.http.get("/metrics").text
            )
        )

        broker.stop()
        broker.start().send(
            ("plant/pump/json", json.dumps({"values": {"flow": 1}, "ts": START + 9}))
        )
        eventually(lambda: server.api.asset()["readings"] == 4)


def test_mqtt_acknowledges_only_after_the_commit(tmp_path, broker):
    with subscriber(tmp_path, broker) as server:
        subscribed(server)
        with closing(sqlite3.connect(server.database)) as rival:
            rival.execute("BEGIN EXCLUSIVE")
            broker.send(*(("readings", json.dumps(reading)) for reading in Pump().readings(50)))
            eventually(lambda: "database is unavailable" in server.log.read_text())
            server.kill()
        server.start()
        eventually(lambda: count(server) == 50)


def test_replicas_share_a_subscription(tmp_path, broker, postgres):
    database = postgres.new_database()
    with (
        subscriber(tmp_path, broker, database, mqtt_group="faultwatch") as one,
        subscriber(tmp_path, broker, database, mqtt_group="faultwatch") as two,
    ):
        assert subscribed(one) and subscribed(two)
        broker.send(*(("readings", json.dumps(reading)) for reading in Pump().readings(100)))
        eventually(lambda: count(one) == 100)
        for server in (one, two):
            metrics = server.api.http.get("/metrics").text
            assert 'input="mqtt",outcome="accepted"' in metrics and "duplicates" not in metrics


@contextmanager
def relayed(broker, kind, before_sending=lambda: None):
    """Mosquitto behind a relay, which may dawdle, or turn MQTT 5 away as an older broker does."""

    def relay(source, target):
        with suppress(OSError):
            while data := source.recv(65536):
                before_sending()
                target.sendall(data)
        with suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            hello = self.request.recv(65536)
            if b"MQTT\x05" in hello and kind != "5":
                return self.request.sendall(b"" if "hangs" in kind else b"\x20\x02\x00\x01")
            with socket.create_connection(("127.0.0.1", broker.port)) as upstream:
                upstream.sendall(hello)
                threading.Thread(target=relay, args=(upstream, self.request), daemon=True).start()
                return relay(self.request, upstream)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"mqtt://127.0.0.1:{server.server_address[1]}"
        server.shutdown()


@pytest.mark.parametrize("kind", ["5", "refuses 5", "hangs up on 5"])
def test_untimed_values_that_waited_or_were_retained_are_not_taken_for_live(tmp_path, broker, kind):
    with relayed(broker, kind) as url:  # noqa: SIM117
        with subscriber(tmp_path, broker, mqtt_url=url) as server:
            subscribed(server)
            server.stop()
            publish.single("plant/fan/kept", "1", 0, True, "127.0.0.1", broker.port)
            waiting = [("plant/fan/speed", str(n)) for n in range(300)]
            broker.send(*waiting, ("readings", json.dumps(Pump().readings(5))))
            subscribed(server.start(), 2)
            eventually(lambda: count(server) >= 5)
            eventually(lambda: broker.send(("plant/fan/speed", "1000")) or count(server) > 5)
            assert {str(item["values"]) for item in server.api.stored("fan")} == {
                "{'speed': 1000.0}"
            }
            assert 'reason="waited",sender="MQTT"} 30' in server.api.http.get("/metrics").text


def test_values_that_a_stalled_link_held_up_are_not_taken_for_live(tmp_path, broker):
    (flowing := threading.Event()).set()
    with (
        relayed(broker, "5", flowing.wait) as url,
        subscriber(tmp_path, broker, mqtt_url=url) as server,
    ):
        subscribed(server)
        flowing.clear()
        broker.send(*(("plant/fan/speed", str(n)) for n in range(20)))
        time.sleep(BRIEF + 1.5)
        flowing.set()
        eventually(lambda: broker.send(("plant/fan/speed", "1000")) or count(server))
        assert {item["values"]["speed"] for item in server.api.stored("fan")} == {1000}


def test_live_values_are_taken_after_a_restart_though_traffic_never_pauses(tmp_path, broker):
    slow = relayed(broker, "5", lambda: time.sleep(0.1))
    with slow as url, subscriber(tmp_path, broker, mqtt_url=url) as server:
        subscribed(server)
        server.stop()
        stopping = threading.Event()

        def chatter():
            while not stopping.wait(0.01):
                broker.send(("plant/fan/speed", "1"))

        (sender := threading.Thread(target=chatter)).start()
        try:
            subscribed(server.start(), 2)
            eventually(lambda: count(server), CATCH_UP_SECONDS / 2)
        finally:
            stopping.set()
            sender.join()


def test_each_message_is_stored_once_after_the_topics_or_the_group_change(tmp_path, broker):
    changes = [
        ("plant/{asset}/{sensor}", "a"),
        ("+/{asset}/{sensor}", "b"),
        ("+/{asset}/{sensor}", None),
    ]
    for number, (topics, group) in enumerate(changes):
        chosen = {"mqtt_topics": topics, "mqtt_group": group, "mqtt_client_id": "ours"}
        with subscriber(tmp_path, broker, **chosen) as server:
            subscribed(server)
            broker.send((f"plant/fan-{number}/speed", "1"), (f"plant/end-{number}/speed", "1"))
            eventually(lambda: server.api.http.get(f"/assets/end-{number}").is_success)  # noqa: B023
            assert server.api.asset(f"fan-{number}")["readings"] == 1
            server.stop()


@pytest.mark.parametrize(
    ("scheme", "authority", "kind", "words"),
    [
        ("mqtt", None, "hung_up", "use mqtts://"),
        ("mqtts", None, "certificate", "is not trusted"),
        ("mqtts", "absent.pem", "ca_file", "absent.pem, cannot be read"),
        ("mqtts", "ca.pem", "refused", "not authorized"),
    ],
)
def test_a_failure_to_connect_gives_its_cause(tmp_path, scheme, authority, kind, words):
    issuer, port, config = trustme.CA(), free_port(), tmp_path / "mosquitto.conf"
    issuer.cert_pem.write_to_path(tmp_path / "ca.pem")
    issuer.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(
        tmp_path / "own.pem"
    )
    config.write_text(
        f"listener {port} 127.0.0.1\nuser root\ncertfile {tmp_path}/own.pem\nkeyfile {tmp_path}/own.pem\n"
    )
    with (
        Program([require("mosquitto"), "-c", config], port, tmp_path / "broker.log"),
        Server(tmp_path, mqtt_url=f"{scheme}://127.0.0.1:{port}", mqtt_ca_file=authority) as server,
    ):
        eventually(lambda: "Cannot connect" in server.log.read_text())
        assert words in server.log.read_text() and "Traceback" not in server.log.read_text()
        assert f'mqtt_failures_total{{cause="{kind}"}}' in server.api.http.get("/metrics").text
        assert words in server.api.http.get("/ui/inputs").text
