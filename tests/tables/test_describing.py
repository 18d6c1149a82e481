import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from dualflat import Mixture, MixtureModel, families

CHANCES = np.repeat([[0.8, 0.8], [0.8, 0.2], [0.2, 0.2]], 4, axis=1)
TRUTH, MEANS = (
    Mixture([4, 3, 3], families.Independent("bernoulli", 8).at(p=CHANCES)),
    np.array([0, 1, -1]),
)


def fitted(rng, n):
    X, group = TRUTH.sample(n, rng, return_labels=True)
    return MixtureModel(init=TRUTH, tol=1e-8).fit(X), X, group


@pytest.mark.long
def test_intervals_cover_the_true_means(rng):
    found = []
    for _ in range(50):
        model, X, group = fitted(rng, 1500)
        y = (MEANS[group] + rng.normal(size=1500))[:, None]
        found.append([model.describe(X, y, correct=correct)[0][:2] for correct in (True, False)])
    values, errors = np.moveaxis(found, 2, 0)
    coverage = (np.abs(values - MEANS) < 1.96 * errors).mean(axis=0)
    assert_allclose(values[:, 0].mean(axis=0), MEANS, atol=0.03)
    assert 0.9 < coverage[0].mean() < 0.99
    assert coverage[1, 1:].max() < 0.3


@pytest.mark.long
def test_errors_count_those_of_the_fit(rng):
    """With little noise of its own, an outcome's means vary mostly because the fit does."""
    truth = Mixture([1, 1], families.Independent("bernoulli", 3).at(p=[[0.8] * 3, [0.2] * 3]))
    found = []
    for _ in range(40):
        X, group = truth.sample(1000, rng, return_labels=True)
        y = group + 0.3 * rng.normal(size=1000)
        found.append(MixtureModel(init=truth, tol=1e-8).fit(X).describe(X, y)[0][:2])
    values, errors = np.moveaxis(found, 1, 0)
    assert_allclose(errors.mean(axis=0), values.std(axis=0), rtol=0.3)


def test_categories_gaps_and_frequencies(rng):
    model, X, group = fitted(rng, 20_000)
    others = pd.DataFrame(
        {"kind": np.where(rng.random(20_000) < np.array([0.1, 0.9, 0])[group], "b", "a")}
    )
    others["y"] = np.where(rng.random(20_000) < 0.3, np.nan, 1e9 + MEANS[group])
    found = model.describe(X, others)
    assert_allclose(found["kind"].value, [[0.9, 0.1], [0.1, 0.9], [1, 0]], atol=0.03)
    assert found["kind"].value.min() >= 0
    assert_allclose(found["y"].value - 1e9, MEANS, atol=0.05)
    weights = rng.integers(0, 3, 20_000)
    repeated = model.describe(X.repeat(weights, axis=0), others.loc[others.index.repeat(weights)])
    weighted = model.describe(X, others, weights)
    assert_allclose(weighted["y"].value, repeated["y"].value, rtol=1e-14)
    assert_allclose(weighted["y"].stderr, repeated["y"].stderr, rtol=0.4)


def test_a_column_that_follows_a_fitted_one_within_the_groups(rng):
    group = np.arange(20_000) % 2
    X = (3.0 * group + rng.normal(size=20_000))[:, None]
    model = MixtureModel(2, n_init=1, random_state=0).fit(X)
    others = np.column_stack([X.astype("f4"), 2 * X[:, 0] - group + rng.normal(size=20_000)])
    for found, expected in zip(model.describe(X, others).values(), ([0, 3], [0, 5]), strict=True):
        assert (np.abs(found.value - expected) < np.minimum(3 * found.stderr, 0.1)).all()


def test_a_fitted_column_has_its_fitted_means(rng):
    model, X, _ = fitted(rng, 1500)
    assert model.describe(X, X[:, :1])[0].value == pytest.approx(
        model.mixture_.components.mean()[:, 0], abs=1e-3
    )
