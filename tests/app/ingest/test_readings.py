import csv
import gzip
import io
import json
import math

import numpy as np
import pytest

from faultwatch.app import limits
from faultwatch.app.db import rows, summaries
from tests.plant import START, Pump


def reading(time=START, asset="pump", **values):
    return {"asset": asset, "time": time, "values": values}


def counts(receipt):
    return receipt["accepted"], receipt["duplicates"], receipt["replaced"]


def test_values_come_back_bit_for_bit(api):
    values = {"a": 0.1 + 0.2, "b": -0.0, "c": 5e-324, "d": 1.7976931348623157e308, "e": True}
    receipt = api.send(reading("2026-05-01T12:00:00.000001+02:00", **values))
    assert receipt["results"] == [{"score": None, "outlier": None, "model": None}]
    [stored] = api.stored()
    assert stored["time"] == "2026-05-01T10:00:00.000001Z"
    assert [float(v).hex() for v in stored["values"].values()] == [
        float(v).hex() for v in values.values()
    ]


def test_a_reading_is_identified_by_asset_and_time(api):
    assert counts(api.send(reading(a=1))) == (1, 0, 0)
    assert counts(api.send(reading(START * 1000, a=1))) == (0, 1, 0)
    assert counts(api.send(reading(b=2))) == (1, 0, 0)
    assert counts(api.send(reading(a=3, b=None))) == (0, 0, 1)
    assert [item["values"] for item in api.stored()] == [{"a": 3, "b": 2}]
    assert [(f["name"], f["samples"]) for f in api.asset()["features"]] == [("a", 1), ("b", 1)]


def test_readings_with_no_time_get_increasing_times(api):
    for _ in range(2):
        api.send([{"asset": "pump", "values": {"a": i}} for i in range(3)])
    assert [item["values"]["a"] for item in api.stored()] == [0, 1, 2] * 2


def test_bad_readings_do_not_hold_up_good_ones(api, clock):
    bad = [
        reading(a="hot"),
        reading(a=[1]),
        reading("yesterday", a=1),
        reading(True, a=1),
        reading(clock.seconds + 601, a=1),
        reading(asset="x" * 201, a=1),
        reading(**{"nul\0": 1}),
        reading(),
        {"asset": "pump", "timestamp": START, "values": {"a": 1}},
        {"values": {"a": 1}},
        7,
    ]
    receipt = api.send([*bad, reading(a=1)])
    assert [item["index"] for item in receipt["rejected"]] == list(range(len(bad)))
    assert receipt["results"][:-1] == [None] * len(bad)
    assert [asset["readings"] for asset in api.get("/assets")["items"]] == [1]
    assert "'hot'" in api.send(bad, status=422)["detail"]


def test_extreme_values_leave_reads_and_fits_working(api, pump):
    for i, text in enumerate(['"NaN"', "NaN", "1e999", "1e300", "-1.7e308"]):
        body = f'{{"asset": "pump", "time": {pump.time + i}, "values": {{"flow": {text}, "pressure": 20}}}}'
        response = api.http.post("/readings", content=body)
        assert response.status_code == (422 if text == "1e999" else 200)
        assert text == "1e999" or math.isfinite(response.json()["results"][0]["score"])
    pump.time += 5
    api.send(pump.readings(100))
    api.pin(pump)
    assert len(api.stored()) == 1104
    assert api.flags(pump.readings(1, current=30)).all()


def test_local_times_follow_the_asset_and_are_refused_where_ambiguous(api):
    api.call("PATCH", "/assets/pump", {"timezone": "Europe/Berlin"})
    night = [
        "2025-10-26T02:30:00+02:00",
        "2025-10-26T02:30:00+01:00",
        "2025-10-26T02:30:00",
        "2025-10-26 12:00",
    ]
    [rejected] = api.send([reading(time, a=1) for time in night])["rejected"]
    assert rejected["index"] == 2 and "ambiguous" in rejected["reason"]
    assert [item["time"][11:16] for item in api.stored()] == ["00:30", "01:30", "11:00"]


def test_scores_are_the_same_singly_in_a_list_and_late(api):
    scores = []
    for name in ("singly", "listed", "late"):
        pump = Pump(name)
        api.baseline(pump)
        readings = pump.readings(100)
        for gappy in readings[40:50]:
            del gappy["values"]["flow"]
        if name == "late":
            api.send(pump.readings(1))
        parts = readings if name == "singly" else [readings]
        scores.append([result["score"] for part in parts for result in api.send(part)["results"]])
    np.testing.assert_allclose(scores[1:], [scores[0]] * 2, rtol=1e-6)


def test_any_order_and_batching_stores_the_same_and_keeps_summaries_true(api, db):
    random = np.random.default_rng(1)
    api.call("PATCH", "/assets/pump", {"learning_period": 0})
    truth = {}
    for _ in range(60):
        centre, size = random.integers(3000), random.choice([1, 5, 300])
        batch = []
        for time in (centre + random.integers(-200, 200, size)).tolist():
            values = {
                f"s{j}": float(random.integers(4))
                for j in random.permutation(11)[: random.integers(1, 11)]
            }
            truth.setdefault(time, {}).update(values)
            batch.append(reading(START + time, **values))
        assert sum(counts(api.send(batch))) == size
    api.call("DELETE", "/readings", asset="pump", **{"from": START + 1000, "to": START + 1400})
    truth = {time: values for time, values in sorted(truth.items()) if not 1000 <= time <= 1400}

    assert [item["values"] for item in api.stored()] == list(truth.values())
    asset = api.settle()
    assert asset["readings"] == len(truth)
    for sensor in asset["features"]:
        assert sensor["samples"] == sum(sensor["name"] in values for values in truth.values())
    with db.read() as tx:
        blocks = summaries.read(tx, 1, 11, 0, 2**60)
        assert blocks.readings.sum() == rows.count(tx, 1, 0, int(blocks.last_times[-1])) > 1000
        for i in range(len(blocks)):
            block = rows.read(tx, 1, 11, int(blocks.first_times[i]), int(blocks.last_times[i]))
            np.testing.assert_array_equal(blocks.highs[i], np.fmax.reduce(block.values))


def test_pages_and_ranges_include_both_ends(api):
    api.send(Pump().readings(10))
    first = api.get("/readings", asset="pump", limit=3, **{"from": START + 2, "to": START + 6})
    rest = api.get("/readings", asset="pump", cursor=first["next"], to=START + 6)
    assert [item["time"][17:19] for item in first["items"] + rest["items"]] == [
        "02",
        "03",
        "04",
        "05",
        "06",
    ]
    assert rest["next"] is None
    assert api.get("/readings", asset="pump", cursor="x", status=422)["field"] == "cursor"


@pytest.mark.parametrize("name", ["hall 1/pump #2?", "100%2F", "Ωμέγα <b>'; --"])
def test_names_may_hold_any_printable_text(api, name):
    api.send(reading(asset=name, **{name: 1}))
    assert api.asset(name)["features"][0]["name"] == name


def test_input_past_a_limit_is_refused(api):
    def post(content, **headers):
        return api.http.post("/readings", content=content, headers=headers)

    zipped = {"content-encoding": "gzip"}
    assert post(gzip.compress(json.dumps(reading(a=1)).encode()), **zipped).json()["accepted"] == 1
    assert post(gzip.compress(b" " * (limits.BODY_BYTES + 1), 1), **zipped).status_code == 413
    assert post(b" " * (limits.BODY_BYTES + 1)).status_code == 413
    assert post(b"not gzip", **zipped).status_code == 422
    assert post(b"[" * 100_000).status_code == 422
    assert post(json.dumps([0] * (limits.READINGS_A_REQUEST + 1))).status_code == 413
    assert api.http.post("/labels", content=b" " * (limits.SMALL_BODY_BYTES + 1)).status_code == 413
    wide = reading(**{f"s{i}": 1 for i in range(limits.SENSORS_AN_ASSET)})
    assert "1,000 sensors" in api.send(wide, status=422)["detail"]


def test_a_csv_body_goes_the_same_way(api):
    def post(text, **params):
        return api.http.post(
            "/readings", content=text, headers={"content-type": "text/csv"}, params=params
        )

    text = "Zeit;Druck\n01/05/2026 10:00;3,5\n01/05/2026 10:01;Bad Data\n01/05/2026 10:02;3,25\n"
    assert "day_first" in post(text, asset="pump").json()["detail"]
    assert post(text).status_code == 422
    assert post(text, asset="pump", day_first=True).json()["accepted"] == 2
    assert [(item["time"][:16], item["values"]) for item in api.stored()] == [
        ("2026-05-01T10:00", {"Druck": 3.5}),
        ("2026-05-01T10:02", {"Druck": 3.25}),
    ]


def test_downloads_are_exact_and_hold_no_formula(api):
    api.post("/assets/=cmd/features", {"name": "@sum(1)", "high": 0})
    api.send([reading(asset="=cmd", **{"@sum(1)": 0.1 + 0.2}), reading(START + 1, "=cmd", b=-1)])

    def download(path):
        text = api.http.get(path, params={"asset": "=cmd", "format": "csv"}).content.decode(
            "utf-8-sig"
        )
        return list(csv.DictReader(io.StringIO(text)))

    assert [(row["'@sum(1)"], row["b"]) for row in download("/readings")] == [
        (repr(0.1 + 0.2), ""),
        ("", "-1.0"),
    ]
    assert [(row["asset"], row["sensors"]) for row in download("/alarms")] == [
        ("'=cmd", "'@sum(1) (100%)")
    ]


def test_deleting_a_wrong_import_takes_its_alarms_and_model(api, pump):
    start = pump.time
    api.send(pump.readings(50, flow=20))
    assert api.call("DELETE", "/readings", asset="pump", **{"from": start}) == {"deleted": 50}
    assert api.alarms() == []
    assert api.flags(pump.readings(50)).mean() < 0.1

    api.call("DELETE", "/readings", asset="pump", to=pump.time)
    assert (api.asset()["phase"], api.asset()["readings"]) == ("warming_up", 0)
    api.stream(Pump().readings(200))
    assert api.asset()["model"] is not None
    api.call("DELETE", "/assets/pump")
    api.get("/assets/pump", status=404)
    assert api.send(reading(a=1))["results"][0]["model"] is None
