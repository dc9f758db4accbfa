"""InfluxData's own clients, and a real MQTT broker."""

import json
import sqlite3
from contextlib import closing

import influxdb
import influxdb_client
import pytest
from influxdb_client.client.write_api import SYNCHRONOUS
from paho.mqtt import publish

from tests.harness import TOKEN, Program, Server, eventually, free_port, require
from tests.plant import START, Pump


def test_the_influxdb_1_client(server):
    client = influxdb.InfluxDBClient(
        "127.0.0.1", server.port, "telegraf", TOKEN, "plant", gzip=True
    )
    assert client.ping()
    client.create_database("plant")
    point = {
        "measurement": "m",
        "tags": {"asset": "hall 1"},
        "time": START,
        "fields": {"a": 1, "on": True, "s": "x\ny"},
    }
    assert client.write_points([point], time_precision="s")
    assert server.api.stored("hall 1")[0]["values"] == {"m.a": 1, "m.on": 1}
    assert "faultwatch_skipped_fields_total 1.0" in server.api.http.get("/metrics").text
    with pytest.raises(influxdb.exceptions.InfluxDBClientError, match="401"):
        influxdb.InfluxDBClient(
            "127.0.0.1", server.port, "telegraf", "wrong", "plant"
        ).write_points([point])


def test_the_influxdb_2_client(server):
    with influxdb_client.InfluxDBClient(server.url, TOKEN, org="o", enable_gzip=True) as client:
        assert client.ping()
        writer = client.write_api(SYNCHRONOUS)
        writer.write(
            "b", record=influxdb_client.Point("pump").field("a b", 0.1).time(START * 10**9 + 1000)
        )
        with pytest.raises(influxdb_client.rest.ApiException, match="Line 1"):
            writer.write("b", record="pump a=")
    [stored] = server.api.stored()
    assert (stored["time"], stored["values"]) == ("2026-05-01T10:00:00.000001Z", {"a b": 0.1})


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
    return Server(
        tmp_path,
        database,
        mqtt_url=f"mqtt://127.0.0.1:{broker.port}",
        mqtt_topics=topics,
        **settings,
    )


def subscribed(server):
    return eventually(lambda: "MQTT subscription" in server.log.read_text())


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
        broker.start().send(("plant/pump/json", json.dumps({"values": {"flow": 1}})))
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
