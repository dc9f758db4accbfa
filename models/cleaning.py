"""Keeps what is wrong with a baseline from blinding the model."""

import numpy as np
from scipy.ndimage import median_filter

from faultwatch.models.kernels import Array, Mask

MOST_SPIKES = 0.07


def without_glitches(Z: Array, vouched: Mask) -> Array:
    """Clips the rare values that lie absurdly far outside the range of the rest."""
    cut = min(max(2, len(Z) // 1000), len(Z) // 10)
    low, high = np.partition(Z, [cut, -1 - cut], axis=0)[[cut, -1 - cut]]
    reach = 3 * np.maximum(high - low, 4)
    clipped = np.where(vouched[:, None], Z, np.clip(Z, low - reach, high + reach))
    return np.clip(clipped, -1e4, 1e4)


def spikes(Z: Array, floors: Array, sequential: bool) -> Mask:
    """The rows that hold a spike, if a few stand well apart from an otherwise tidy baseline.

    Where large values shade off into ordinary ones the plant has heavy tails by nature. Those
    are learnt, and no row is marked.
    """
    if sequential:
        usual = np.column_stack([median_filter(column, 7, mode="mirror") for column in Z.T])
        spread = np.quantile(np.abs(np.diff(Z, axis=0)), 0.7, axis=0) / 1.47
    else:
        usual = np.median(Z, axis=0)
        spread = np.quantile(np.abs(Z - usual), 0.8, axis=0) / 1.28
    sizes = (np.abs(Z - usual) / np.maximum(spread, np.sqrt(12 * floors))).max(axis=1)
    apart, between = sizes > 5.5, (sizes > 4) & (sizes <= 5.5)
    tidy = apart.mean() <= MOST_SPIKES and between.sum() <= min(0.3 * apart.sum(), 0.01 * len(Z))
    return apart & tidy
