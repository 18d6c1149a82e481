"""The scale of a column within its clusters, which is what floors are measured against."""

from typing import NamedTuple

import numpy as np

from dualflat.numeric.arrays import Array
from dualflat.numeric.scales import Scales

FLOOR = 1e-6  # the least variance, as a share of the squared scale
SAMPLE_ROWS = 2048
_WINDOW = 6  # gaps; so a cluster of seven distinct values is enough to set the scale


class Rounding(NamedTuple):
    """On a grid, a component narrower than half a step would claim too much density."""

    steps: Array | float
    scales: Scales = ()  # on which the rounded columns are modelled

    def least_variances(self, means: Array) -> Array:
        steps = np.broadcast_to(self.steps, means.shape).copy()
        for c, scale in enumerate(self.scales):
            if scale is not None:
                steps[:, c] = scale.width(means[:, c], steps[:, c])
        return steps**2 / 4


def column_widths(sample: Array) -> Array:
    """For each column, the width of its tightest cluster; inf if it is constant.

    The width is the reciprocal of the peak density of the distinct values. For one Gaussian that
    is about its standard deviation, and neither ties nor far-off clusters can distort it.
    """
    widths = np.full(sample.shape[1], np.inf)
    for c, column in enumerate(np.sort(sample.T, axis=1)):
        # Values that differ only by rounding are ties.
        apart = column[1:] - column[:-1] > 2e-15 * np.abs(column[1:])
        values = np.concatenate([column[:1], column[1:][apart]])
        if len(values) > 1:
            window = min(max(len(values) // 4, 1), _WINDOW)
            widths[c] = (values[window:] - values[:-window]).min() * len(values) / window
    return widths


def least_relative_variance(relative_width: Array) -> Array:
    """The floor on variance / mean², for families whose statistics cancel below 1e-11."""
    return np.maximum(FLOOR * np.minimum(relative_width, 1) ** 2, 1e-11)
