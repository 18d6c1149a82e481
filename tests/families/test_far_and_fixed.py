"""Members far from the origin, on an edge, or of families that differ in a fixed argument."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from dualflat import Distribution, bregman_information, centroid, divergence, families


def test_information_ignores_the_location_of_columns_and_factors():
    columns = families.Independent("normal", 2).at(mean=[1e8, -1e8], sd=[1, 2])
    assert_allclose(columns.fisher_information("params").diagonal(), [1, 1 / 4, 2, 2 / 4], 1e-7)
    both = families.Product.of(families.Normal().at(mean=1e8, sd=1), families.Poisson().at(rate=4))
    assert_allclose(both.fisher_information("params").diagonal(), [1, 2, 1 / 4], 1e-7)


def test_sampled_divergences_of_fitted_multinomials_are_per_trial():
    normal = families.Normal().at(mean=0, sd=1)
    p, q = (
        families.Product.of(families.Multinomial().fit([counts] * 3), normal)
        for counts in ([50, 50], [45, 55])
    )
    assert_allclose(divergence(p, q, "total_variation"), 0.05, atol=2e-3)


class Stretched(families.CustomFamily):
    support = families.domains.POSITIVE

    def __init__(self, power):
        self.power = power

    def statistic(self, x):
        return x**self.power

    def log_normalizer(self, theta):
        return -np.log(-theta) / self.power

    def gradient(self, theta):
        return -1 / (self.power * theta)


def test_custom_families_differ_by_their_plain_attributes():
    p, same, other = (Stretched(power).from_natural(-1.0) for power in (1, 1, 3))
    assert divergence(p, same) == 0
    with pytest.raises(ValueError, match="famil"):
        divergence(p, other)


@pytest.mark.parametrize("order", [[0, 1, 2], [2, 1, 0]])
def test_centroids_do_not_depend_on_which_category_is_first(order):
    p = families.Categorical().at(p=np.array([[1e-17, 0.3, 0.7], [1e-17, 0.6, 0.4]])[:, order])
    assert_allclose(centroid(p).params["p"], np.array([1e-17, 0.45, 0.55])[order])
    assert bregman_information(p).total < 0.05
    q = families.Categorical().at(p=np.array([[0, 0.5, 0.5], [0.2, 0.3, 0.5]])[:, order])
    roots = np.sqrt([0, 0.15, 0.25])[order]
    assert_allclose(centroid(q, side="left").params["p"], roots / roots.sum())


def test_batches_of_different_families_do_not_join():
    with pytest.raises(ValueError, match="cannot share a batch"):
        Distribution.concatenate([families.Binomial(n).at(p=[0.5]) for n in (5, 50)])
