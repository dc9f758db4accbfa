import numpy as np
import pytest

from faultwatch.app.ingest.batch import SAME_READING
from faultwatch.app.inputs import line_protocol
from faultwatch.app.inputs.line_protocol import Naming
from tests.plant import START


def parsed(text, precision="s", **naming):
    batch = line_protocol.to_batch(text.encode(), precision, Naming(**naming))
    found = [
        (index, asset, dict(zip(b.sensors, row, strict=True)), time)
        for b in batch.blocks
        for index, asset, row, time in zip(
            b.index, b.assets, b.values.tolist(), b.times.clip(SAME_READING), strict=True
        )
    ]
    return [item[1:] for item in sorted(found)], sorted(batch.rejected)


@pytest.mark.parametrize(
    ("line", "asset", "values"),
    [
        (
            "m,asset=p a=1,b=2i,c=3u,d=t,e=False,f=-1e3 1",
            "p",
            dict(
                zip(["m.a", "m.b", "m.c", "m.d", "m.e", "m.f"], [1, 2, 3, 1, 0, -1000], strict=True)
            ),
        ),
        ("m,z=1,asset=p,k=v a=1 1", "p", {"m,k=v,z=1.a": 1}),
        ("m,z=1,k=v a=1 1", "m,k=v,z=1", {"a": 1}),
        (r"my\ m,asset=hall\ 1\,ü a\=b\ c=1 1", "hall 1,ü", {"my m.a=b c": 1}),
        ('m s="a b,c=\\"d\\"\ne",a=1 1', "m", {"a": 1}),
        ("# note\n\n  m a=1 1\r\n", "m", {"a": 1}),
    ],
)
def test_lines_are_named_as_documented(line, asset, values):
    assert parsed(line) == ([(asset, values, 1_000_000)], [])


def test_settings_choose_the_asset_tag_and_drop_parts():
    line = r'opcua,host=gw,id=ns\=2;s\=P1,unit=p flow=3,Quality="OK (0x0)" 1'
    assert parsed(line, asset_tag="unit", drop=("measurement", "host", "id"))[0] == [
        ("p", {"flow": 3}, 1_000_000)
    ]


@pytest.mark.parametrize(
    "line",
    [
        "m",
        "m a",
        "m a= 1",
        "m =1 1",
        "m a=1=2 1",
        "m a=x 1",
        "m a=1 x",
        "m,t a=1 1",
        "m a=1 1 1",
        'm a="x 1',
        "m a=1,a=2 1",
        "m a=1e999 1",
        f"m a=1 {10**30}",
    ],
)
def test_a_bad_line_spoils_no_other(line):
    good, bad = parsed(f"m b=1 1\n{line}\nm b=2 2")
    assert (len(good), bad) == (2, [1])


def test_a_stray_quote_swallows_no_line():
    good, bad = parsed('m a=1,s="oops 1\nm a=2 2\nm a=3 3\nm a=4,s=" x" 4')
    assert ([values["a"] for _, values, _ in good], bad) == ([2, 3, 4], [0])


def test_no_two_series_collide():
    good, _ = parsed(
        "a.b,asset=p x=1 1\na,asset=p b.x=2 1\na,asset=p,k=v\\,l\\=w x=3 1\na,asset=p,k=v,l=w x=4 1"
    )
    assert len({name for _, values, _ in good for name in values}) == 4


def test_seconds_sent_as_nanoseconds_are_refused():
    assert parsed(f"m a=1 {START}\nm a=1 {START}000000000", "ns")[1] == [0]


@pytest.mark.parametrize("part_bytes", [2**20, 40])
def test_a_line_is_read_among_others_as_it_is_alone(monkeypatch, part_bytes):
    random = np.random.default_rng(0)
    pieces = ["m", "a=1", ",", ",b=2", ",t=v", " ", " 5", " a=1", "=", "i", ',s="x, y"', "\\"]
    lines = ["m" + "".join(random.choice(pieces, random.integers(1, 6))) for _ in range(3000)]
    alone = [parsed(line) for line in lines]
    monkeypatch.setattr(line_protocol, "PART_BYTES", part_bytes)
    good, bad = parsed("\n".join(lines))
    assert good == [reading for found, _ in alone for reading in found] and len(good) > 30
    assert bad == [number for number, (_, refused) in enumerate(alone) if refused]


@pytest.mark.parametrize(
    ("precision", "stamp"),
    [
        ("ns", START * 10**9),
        ("u", START * 10**6),
        ("ms", START * 1000),
        ("m", START // 60),
        ("h", START // 3600),
    ],
)
def test_precision(precision, stamp):
    assert parsed(f"m a=1 {stamp}", precision)[0][0][2] == START * 10**6


def test_a_partial_write_sent_twice_stores_the_good_lines_once(api):
    lines = [f"pump a={i} {START + i}" for i in range(1000)]
    lines[500] = "pump a=oops 1"
    for path in ("/write", "/api/v2/write"):
        response = api.http.post(path, content="\n".join(lines), params={"precision": "s"})
        assert response.status_code == 400
        assert (
            response.json()["error"].startswith("partial write")
            and "Line 501" in response.json()["message"]
        )
    assert len(api.stored()) == 999
