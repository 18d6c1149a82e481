"""Limits on the shape of the code that the layer check cannot see."""

import sys

import numpy as np
import pytest
from members import blobs

import dualflat
from dualflat import GaussianMixture, Mixture, MixtureModel, families


@pytest.mark.parametrize("estimator", [GaussianMixture, MixtureModel])
@pytest.mark.parametrize("n", [300, 5000])
def test_a_default_fit_is_at_most_18_frames_deep(estimator, n, rng):
    X, root, deepest = blobs(rng, n, 3, 3, 1.0)[0], dualflat.__path__[0], []

    def watch(frame, event, argument):
        if event == "call" and frame.f_code.co_filename.startswith(root):
            stack = []
            while frame:
                stack += [frame.f_code.co_name] * frame.f_code.co_filename.startswith(root)
                frame = frame.f_back
            deepest[:] = max(deepest, stack, key=len)

    model = estimator(3, random_state=0).fit(X)  # so that kernels have been compiled
    sys.setprofile(watch)
    try:
        model.fit(X)
    finally:
        sys.setprofile(None)
    assert 10 < len(deepest) <= 18, deepest[::-1]


def test_every_public_method_of_a_mixture_takes_plain_input():
    mixture = Mixture([1], families.Normal().at(mean=[0], sd=1))
    for name in dir(mixture):
        hints = getattr(getattr(Mixture, name, None), "__annotations__", {})
        assert name.startswith("_") or "engine" not in str(hints), name
    assert not {"posteriors", "labels", "log_densities", "form", "unchecked"} & set(dir(mixture))
    assert np.isclose(mixture.posterior(0.0), 1)
