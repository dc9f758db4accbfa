import numpy as np
import pytest

from faultwatch.models.transfer import source_task
from tests.fleet import Fan

BEARING, MOVABLE = 4, np.arange(6) > 0


@pytest.mark.parametrize(("fades", "moves"), [(6, False), (1e9, True)])
def test_a_cold_start_is_no_offset_but_a_steady_difference_is(fades, moves):
    theirs, own = Fan(0).rows(600), Fan(0).rows(12)
    own[:, BEARING] -= 20 * np.exp(-np.arange(12) / fades)
    source = np.vstack(source_task([theirs], own, MOVABLE, 5000, np.random.RandomState(0)))
    assert (theirs[:, BEARING].mean() - source[:, BEARING].mean() > 5) == moves
