"""A bound on the rounding of a product of two vectors."""

from typing import Any

import numpy as np


def rounding(dtype: Any, width: int) -> float:
    """As a share of the sizes of its `width` terms. Even float64 has the formulas' own."""
    return 0.6 * 2.0 ** (-23 if dtype == np.float32 else -52) * (width + 8) + 1e-11
