"""Every generator, and points in all of their domains."""

import numpy as np
import pytest

from dualflat import geometry
from dualflat.geometry.registry import GENERATORS, as_generator

ARGUMENTS = {"beta": 1.5, "matrix": [[2, 0.5, 0], [0.5, 1, 0], [0, 0, 3]]}
QUARTIC = geometry.CustomGenerator(lambda x: x**4 + x**2, lambda x: 4 * x**3 + 2 * x)
SOFT_NORM = geometry.CustomGenerator(
    lambda x: np.sqrt(1 + (x * x).sum(axis=-1)),
    lambda x: x / np.sqrt(1 + (x * x).sum(axis=-1, keepdims=True)),
)
BURG = geometry.CustomGenerator(lambda x: -np.log(x), lambda x: -1 / x)
ALL = [
    *(as_generator(name, dict(ARGUMENTS)) for name in GENERATORS),
    geometry.Beta(-0.5),
    QUARTIC,
    SOFT_NORM,
    BURG,
]
every_generator = pytest.mark.parametrize("g", ALL, ids=lambda g: type(g).__name__)


def points(g, n, seed):
    rng = np.random.default_rng(seed)
    if g.ndim == 1:
        return rng.uniform(0.05, 0.95, (n, 3))
    root = rng.normal(size=(n, 3, 3))
    return root @ root.mT + 0.2 * np.eye(3)
