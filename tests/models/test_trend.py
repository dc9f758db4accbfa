import numpy as np
import pytest

from faultwatch.models.trend import time_to_limit

TIMES = np.arange(2000.0)


def noisy(clean, seed):
    return clean + np.random.default_rng(seed).standard_normal(len(clean))


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("onset", [0, 1000, 1750])
def test_a_steady_rise_halfway_to_its_limit(seed, onset):
    ahead = time_to_limit(
        TIMES, noisy(10 * np.maximum(TIMES - onset, 0) / (2000 - onset), seed), 20
    )
    assert ahead.at - 2000 == pytest.approx(2000 - onset, rel=0.2)
    assert ahead.earliest <= 4000 - onset <= ahead.latest


@pytest.mark.parametrize("seed", range(10))
def test_the_range_holds_a_quickening_rise(seed):
    ahead = time_to_limit(TIMES, noisy(30 * (TIMES / 2800) ** 2.4, seed), 30)
    assert ahead.earliest <= 2800 <= ahead.latest


SHAPES = {
    "steady": lambda t: 0 * t,
    "a step": lambda t: 12.0 * (t > 1200),
    "two steps": lambda t: 6.0 * (t > 700) + 6.0 * (t > 1400),
    "a cycle": lambda t: 10 * np.sin(t / 90),
    "a warm-up": lambda t: 15 * -np.expm1(-t / 250),
    "a fall": lambda t: -t / 100,
}


@pytest.mark.parametrize("shape", SHAPES)
def test_what_is_no_lasting_trend_has_no_forecast(shape):
    values = noisy(SHAPES[shape](TIMES), 0)
    ends = range(800, 2000, 25)
    assert [end for end in ends if time_to_limit(TIMES[:end], values[:end], 20)] == []
