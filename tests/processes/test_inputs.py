"""InfluxData's own clients."""

import influxdb
import influxdb_client
import pytest
from influxdb_client.client.write_api import SYNCHRONOUS

from tests.harness import TOKEN
from tests.plant import START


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
