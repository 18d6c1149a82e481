"""The kernels for small tables, against the general loops and scikit-learn."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import cluster, mixture
from sklearn.datasets import load_iris

from dualflat import families
from dualflat.cluster import euclidean
from dualflat.emissions.dispatch import emission_for
from dualflat.engine import effort
from dualflat.engine.rows import Rows
from dualflat.fitting import small
from dualflat.fitting.accelerate import accelerated_em
from dualflat.fitting.em import EMStep
from dualflat.fitting.run import Run


def run(x, form, labels, steps, weights=None, ridge=None):
    rows = Rows(x, weights)
    em = EMStep(emission_for(families.Gaussian(form), rows, ridge=ridge), rows, 3)
    start = em.maximise(em.summarise_labels(labels))
    return Run(em, start, accelerated_em).advance(steps, 0)


@pytest.mark.parametrize("form", ["full", "diag"])
@pytest.mark.parametrize("case", ["plain", "weights", "ridge", "floor", "empty"])
def test_steps_and_leaps_are_those_of_the_general_loop(form, case, rng, monkeypatch):
    x, labels = rng.normal(size=(150, 6)), np.arange(150) % (2 if case == "empty" else 3)
    x[labels == 0, :2] = 3.0 if case == "floor" else x[labels == 0, :2] + 0.5
    options = {"weights": {"weights": rng.random(150)}, "ridge": {"ridge": 0.1}}.get(case, {})
    ours = run(x * 10.0 ** np.arange(6), form, labels, 20, **options)
    assert small.is_small(ours.em)
    assert ours.collapsed().any() == (case == "floor")
    monkeypatch.setattr(effort, "SMALL_WORK", 0)
    general = run(x * 10.0 ** np.arange(6), form, labels, 20, **options)
    assert_allclose(ours.trace, general.trace, rtol=1e-8)
    assert_allclose(ours.mixture.weights, general.mixture.weights, atol=1e-6)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("form", ["full", "diag"])
def test_steps_before_the_first_leap_are_those_of_scikit_learn(form):
    x, labels = load_iris().data, np.arange(150) // 50
    parts = [x[labels == j] for j in range(3)]
    spreads = [np.cov(part.T, bias=True) for part in parts]
    precisions = [np.linalg.inv(s) if form == "full" else 1 / s.diagonal() for s in spreads]
    start = {"means_init": [part.mean(axis=0) for part in parts], "precisions_init": precisions}
    settings = {"weights_init": [1 / 3] * 3, "reg_covar": 0, "max_iter": 3, "tol": 0}
    theirs = mixture.GaussianMixture(3, covariance_type=form, **start, **settings).fit(x)
    ours = run(x + 1e6, form, labels, 3)
    assert ours.objective == pytest.approx(theirs.lower_bound_, abs=1e-7)
    assert_allclose(ours.mixture.components.values[1], theirs.covariances_, atol=1e-7)


@pytest.mark.parametrize("form", ["full", "diag"])
def test_a_distant_first_row_costs_the_others_no_digits(form, rng):
    x, labels = rng.normal(size=(81, 2)), np.append(0, 1 + np.arange(80) % 2)
    x += np.array([1e15, 0, 1e9])[labels, None]
    means, spreads = run(x, form, labels, 2).mixture.components.values
    for j, origin in (1, 0), (2, 1e9):
        own = x[labels == j] - origin
        assert_allclose(means[j] - origin, own.mean(axis=0), rtol=0, atol=1e-14 + 1e-16 * origin)
        assert_allclose(spreads[j] if form == "diag" else spreads[j].diagonal(), own.var(axis=0))


def test_a_component_that_turns_singular_with_no_ridge_has_collapsed(rng):
    x, labels = rng.normal(size=(90, 2)), np.arange(90) % 3
    x[:88:3] = 50.0
    labels[1] = 0  # so that the start is sound
    x[4], labels[4] = (1.0, -1.0), 0
    assert run(x, "full", labels, 30, ridge=0.0).collapsed().tolist() == [True, False, False]


@pytest.mark.parametrize(("trials", "limits"), [(3, effort.GREEDY_START), (1, effort.RANDOM_START)])
@pytest.mark.parametrize("distinct", [200, 4])
def test_a_partition_is_that_of_the_general_loop(trials, limits, distinct, rng, monkeypatch):
    x, weights = rng.normal(size=(distinct, 3))[np.arange(200) % distinct], rng.random(200)

    def labels():
        seeds = (np.random.default_rng(seed) for seed in range(4))
        return [euclidean.partitioned(x, weights, 5, trials, limits, own) for own in seeds]

    ours = labels()
    monkeypatch.setattr(euclidean, "_SMALL", 0)
    assert_array_equal(ours, labels())


def test_a_finished_partition_is_one_that_scikit_learn_leaves_alone(rng):
    x, weights = rng.normal(size=(300, 2)), rng.random(300)
    labels = euclidean.partitioned(x, weights, 4, 2, effort.Limits(100, 0.0), rng)
    centres = [np.average(x[labels == j], 0, weights[labels == j]) for j in range(4)]
    assert_array_equal(labels, cluster.KMeans(4, init=centres).fit_predict(x, None, weights))
