"""A DeviceArray gives what NumPy gives, or else refuses."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from dualflat.device.array import DeviceArray
from dualflat.estimators.devices import device_for
from dualflat.numeric.arrays import on_host

FORMULAS = [
    lambda x: np.log1p(x * 0.5) / 3 + np.arange(4),
    lambda x: (x < 300) & (x > -1),
    lambda x: ~x.any(axis=1),
    lambda x: np.take(x, np.array([1, 5])),
    lambda x: np.concatenate([x, x], 1).max(axis=0, keepdims=True),
    lambda x: np.where(x > 2, x, 0.25).argmin(axis=0),
    lambda x: x.astype(float).min(initial=-1.0),
]


@pytest.mark.parametrize("dtype", ["u1", "i8", "f8"])
def test_formulas(dtype, device, rng):
    x = rng.integers(200, size=(3, 4)).astype(dtype)
    for formula in FORMULAS:
        found, expected = on_host(formula(DeviceArray.of(x, device_for(device)))), formula(x)
        assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
        assert_allclose(found, expected, 1e-14)


@pytest.mark.parametrize(
    "formula",
    [
        np.asarray,
        np.median,
        lambda x: x.sum(axis=()),
        lambda x: x.min(axis=0, initial=0),
        lambda x: np.concatenate([x, x], axis=None),
        lambda x: np.add(x, 1, out=np.empty((2, 2))),
    ],
)
def test_what_it_cannot_do_is_refused(formula, device):
    with pytest.raises((TypeError, NotImplementedError)):
        formula(DeviceArray.of(np.ones((2, 2)), device_for(device)))
