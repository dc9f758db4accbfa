import json

import pytest

from faultwatch.app.errors import InvalidError
from faultwatch.app.inputs.line_protocol import Naming
from faultwatch.app.inputs.mqtt import payloads
from faultwatch.app.inputs.mqtt.topics import Topics

AT = "2026-05-13T10:00:00Z"


def read(payload, **names):
    text = payload if isinstance(payload, str) else json.dumps(payload)
    return payloads.read(text.encode(), names, Naming())


@pytest.mark.parametrize(
    ("payload", "time", "values"),
    [
        (
            {
                "Time": AT[:-1],
                "DS18B20": {"Id": "000001234567", "Temperature": 21.5},
                "TempUnit": "C",
            },
            None,
            {"DS18B20.Temperature": 21.5},
        ),
        ({"Time": AT, "ENERGY": {"Power": [3, 4]}}, AT, {"ENERGY.Power.0": 3, "ENERGY.Power.1": 4}),
        ({"Time": "1970-01-01T00:00:09Z", "POWER": "ON"}, None, {"POWER": 1}),
        ({"contact": False, "last_seen": 1778666400000}, 1778666400, {"contact": False}),
        (
            {
                "src": "x",
                "params": {
                    "ts": 1778666400.5,
                    "switch:0": {"apower": 8.9, "minute_ts": 1778666400},
                },
            },
            1778666400.5,
            {"params.switch:0.apower": 8.9},
        ),
        (
            {"ts": 1778666400000, "values": {"flow": 2, "state": "RUN", "fw": "1.0.3"}},
            1778666400000,
            {"flow": 2},
        ),
        ({"flow": "2.5", "firmware": "1.0.3", "ts": 12}, None, {"flow": 2.5}),
        ("m flow=2i 1778666400", "2026-05-13T10:00:00.000000Z", {"m.flow": 2}),
    ],
)
def test_a_devices_own_payload(payload, time, values):
    assert read(payload, asset="p") == [{"asset": "p", "time": time, "values": values}]


def test_a_topic_that_names_the_sensor():
    [one] = read({"value": 3.1, "unit": "bar", "quality": 192, "ts": AT}, asset="p", sensor="s")
    assert one == {"asset": "p", "time": AT, "values": {"s": 3.1}}
    assert read({"tC": 20}, asset="p", sensor="s")[0]["values"] == {"s.tC": 20}
    for bad in ({"value": "unavailable"}, {"value": 0, "quality": "Bad"}):
        assert isinstance(read(bad, asset="p", sensor="s")[0], InvalidError)


def test_filters_that_overlap_become_one_subscription():
    topics = Topics(
        ["site/{asset}/+/json", "site/{asset}/env/+", "a/#", "a", "a/b/c", "b/c", "b/d"]
    )
    assert topics.filters == ["a/#", "b/c", "b/d", "site/+/+/+"]
    assert topics.names("site/p/other/thing") is None


def test_a_gateway_names_its_devices_and_a_bad_line_spoils_no_other():
    [one] = read({"p": [{"ts": AT, "values": {"flow": 2}}]})
    assert one == {"asset": "p", "time": AT, "values": {"flow": 2}}
    bad, good = read("nonsense\np flow=2")
    assert isinstance(bad, InvalidError) and good == {
        "asset": "p",
        "time": None,
        "values": {"flow": 2},
    }
