"""Loads a test module of the installed scikit-learn, with our classes in place of its own."""

import importlib.util
from collections.abc import Iterator
from contextlib import ExitStack
from unittest import mock

import pytest

import dualflat

SWAPPED = {
    "sklearn.mixture.GaussianMixture": dualflat.GaussianMixture,
    "sklearn.mixture.BayesianGaussianMixture": dualflat.BayesianGaussianMixture,
    "sklearn.cluster.KMeans": dualflat.BregmanKMeans,
}


def borrowed_tests(module_name):
    """The module's test functions, by name. It is a private copy, so nothing else sees the swap."""
    spec = importlib.util.find_spec(module_name)
    module = importlib.util.module_from_spec(spec)
    with ExitStack() as swaps:
        for path, ours in SWAPPED.items():
            swaps.enter_context(mock.patch(path, ours))
        spec.loader.exec_module(module)
    tests = {name: test for name, test in vars(module).items() if name.startswith("test_")}
    for test in tests.values():
        test.pytestmark = [_listed(mark) for mark in getattr(test, "pytestmark", ())]
    return tests


def _listed(mark):
    """pytest warns of a generator among a mark's arguments, and our warnings are errors."""
    arguments = (list(x) if isinstance(x, Iterator) else x for x in mark.args)
    return getattr(pytest.mark, mark.name).with_args(*arguments, **mark.kwargs).mark
