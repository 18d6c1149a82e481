"""Laws that hold for every registered family."""

import itertools
import pickle
import warnings

import numpy as np
import pytest
from members import FAMILIES, member, mixture_and_rows
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, special

from dualflat import Distribution, MixtureModel, divergence, geodesic, load, pairwise, save
from dualflat.emissions.dispatch import emission_for
from dualflat.emissions.histogram import HistogramEmission
from dualflat.emissions.newton import NewtonEmission
from dualflat.engine.rows import Rows
from dualflat.families import Independent, Product, VonMises
from dualflat.families.zeros import WithZeros

each_family = pytest.mark.parametrize("family", FAMILIES, ids=repr)
each_exponential_family = pytest.mark.parametrize(
    "family", [family for family in FAMILIES if family.is_exponential], ids=repr
)
each_family_of_scipy = pytest.mark.parametrize(
    "family", [family for family in FAMILIES if not isinstance(family, WithZeros)], ids=repr
)


def inner(family, a, b):
    return a * b if family.scalar_statistic else np.vecdot(a, b)


def assert_same_members(p, q, rtol):
    for ours, theirs in zip(p.values, q.values, strict=True):
        assert_allclose(ours, theirs, rtol=rtol, atol=rtol * 1e-3)


def average(p, function):
    """E_p[function] and its tolerance: by summation or quadrature if scalar, else by sampling."""
    if p.event_shape:
        values = function(p.sample(40_000, 1))
        return values.mean(), 5 * values.std() / 200 + 1e-12
    if p.family.support.whole:
        x = np.arange(400.0)
        x = x[p.pdf(x) > 0]
        return p.pdf(x) @ function(x), 1e-10
    ends = [end if abs(end) < 1e300 else end * np.inf for end in p.family.interval]
    cuts = np.array([ends[0], *np.quantile(p.sample(99, 0), [0.1, 0.5, 0.9]), ends[1]])
    atom = p.pdf(0) * function(0.0) if isinstance(p.family, WithZeros) else 0

    def integrand(x):
        density = p.pdf(x)
        return density * function(x) if density else 0.0

    pieces = itertools.pairwise(cuts)
    return atom + sum(integrate.quad(integrand, a, b, epsabs=1e-11)[0] for a, b in pieces), 1e-7


@each_exponential_family
def test_expectation_is_the_gradient_of_the_log_normalizer(family, rng):
    p = member(family, rng)
    steps = 1e-5 * np.eye(p.natural.size).reshape(-1, *p.natural.shape)
    rise = family.log_normalizer(p.natural + steps) - family.log_normalizer(p.natural - steps)
    assert_allclose(rise / 2e-5, np.ravel(p.expectation), rtol=1e-5, atol=1e-7)


@each_exponential_family
def test_coordinate_maps_invert_each_other(family, rng):
    p = member(family, rng, (2, 4))
    assert_allclose(family.from_natural(p.natural).expectation, p.expectation, rtol=1e-9)
    assert_allclose(family.from_expectation(p.expectation).natural, p.natural, rtol=1e-8)


@each_exponential_family
def test_density_has_the_exponential_form(family, rng):
    p = member(family, rng)
    x = p.sample(20, 0).astype(float)
    score = inner(family, family.statistic(x), p.natural) - family.log_normalizer(p.natural)
    assert_allclose(p.logpdf(x), score + family.carrier(x), rtol=1e-10, atol=1e-10)


@each_family_of_scipy
def test_density_matches_scipy(family, rng):
    p = member(family, rng)
    x = p.sample(20, 0)
    factors = family.split(p) if isinstance(family, Product) else [p]
    columns = family.columns if isinstance(family, Product) else [slice(None)]
    expected = 0
    for factor, where in zip(factors, columns, strict=True):
        frozen = factor.to_scipy()
        density = getattr(frozen, "logpmf", None) if factor.family.support.whole else frozen.logpdf
        expected += np.array([np.sum(density(np.squeeze(np.atleast_1d(row)[where]))) for row in x])
    assert_allclose(p.logpdf(x), expected)


@each_family_of_scipy
def test_scipy_gives_the_member_back(family, rng):
    p = member(family, rng)
    p = family.split(p)[-1] if isinstance(family, Product | Independent) else p
    x = p.sample(5, 0)
    assert_allclose(Distribution.from_scipy(p.to_scipy()).logpdf(x), p.logpdf(x))


@each_exponential_family
def test_density_integrates_to_one(family, rng):
    p = member(family, rng)
    q = family.from_expectation(0.8 * p.expectation + 0.2 * member(family, rng).expectation)
    ratio = (lambda x: np.exp(p.logpdf(x) - q.logpdf(x))) if p.event_shape else np.ones_like
    total, tolerance = average(q, ratio)
    assert total == pytest.approx(1, abs=tolerance)


@each_exponential_family
def test_samples_fit_back_and_have_the_stated_moments(family, rng):
    p = member(family, rng)
    x = p.sample(100_000, 0)
    assert family.kl(family.fit(x), p) < 3e-4
    if isinstance(family, VonMises):  # whose moments are circular
        assert np.exp(1j * x).mean() == pytest.approx(
            (1 - p.var()) * np.exp(1j * p.mean()), abs=0.01
        )
        return
    assert_allclose(x.mean(axis=0), p.mean(), atol=0.02 * np.sqrt(p.var()).max())
    assert_allclose(x.var(axis=0), p.var(), rtol=0.25)
    if x.ndim == 2:
        assert_allclose(np.cov(x.T), p.cov(), atol=0.1 * np.max(p.var()))


@each_exponential_family
def test_kl_matches_its_integral_and_its_bregman_form(family, rng):
    p, q = member(family, rng), member(family, rng)
    expected, tolerance = average(p, lambda x: p.logpdf(x) - q.logpdf(x))
    assert family.kl(p, q) == pytest.approx(expected, abs=tolerance)
    rise = family.log_normalizer(q.natural) - family.log_normalizer(p.natural)
    assert family.kl(p, q) == pytest.approx(
        rise - inner(family, q.natural - p.natural, p.expectation)
    )


@each_exponential_family
def test_kl_is_never_negative_and_vanishes_on_equal_members(family, rng):
    p = member(family, rng, (30,))
    assert (family.kl(p, family.from_natural(p.natural * (1 + 1e-12))) >= 0).all()
    assert_allclose(family.kl(p, p), 0, atol=1e-28)


@each_family
def test_batches_index_broadcast_and_pickle(family, rng):
    p = member(family, rng, (4,))
    x = p.sample(5, 0)
    assert x.shape == (5, 4, *p.event_shape)
    assert_allclose(p.logpdf(x)[:, 2], p[2].logpdf(x[:, 2]))
    assert p[:, None].logpdf(x[:, 0]).shape == (4, 5)
    assert pickle.loads(pickle.dumps(p)) == p


@each_family
def test_mixture_density_is_the_sum_of_its_parts(family, rng):
    mixture, rows = mixture_and_rows(family, rng, k=3)
    parts = mixture.components.logpdf(rows.reshape(-1, 1, *mixture.components.event_shape))
    assert_allclose(mixture.logpdf(rows), special.logsumexp(parts, axis=1) - np.log(3), atol=1e-11)
    assert_allclose(mixture.posterior(rows), special.softmax(parts, axis=1), atol=1e-11)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.filterwarnings("ignore::dualflat.CollapseWarning")
@pytest.mark.parametrize("algorithm", ["em", "kmle"])
@each_family
def test_whole_weights_equal_repeated_rows(family, algorithm, rng):
    start, rows = mixture_and_rows(family, rng)
    weights = rng.integers(0, 4, len(rows))
    model = MixtureModel(init=start, algorithm=algorithm, max_iter=5, tol=0)
    weighted = model.fit(rows, sample_weight=weights).mixture_
    repeated = model.fit(rows.repeat(weights, axis=0)).mixture_
    assert_allclose(weighted.weights, repeated.weights, rtol=1e-9)
    assert_same_members(weighted.components, repeated.components, 1e-9)


@each_family
def test_chunks_equal_one_batch(family, rng):
    _, rows = mixture_and_rows(family, rng)
    first, second, whole = (
        emission_for(family, Rows(part.reshape(len(part), -1)))
        for part in (rows[:70], rows[70:], rows)
    )
    if isinstance(whole, HistogramEmission | NewtonEmission):  # which partial_fit refuses
        with pytest.raises(ValueError, match="partial_fit"):
            MixtureModel(1, family).partial_fit(rows)
        return
    merged = whole.update(first.pooled.merge(second.pooled)).members
    assert_same_members(merged, whole.update(whole.pooled).members, 1e-10)


@pytest.mark.sampled
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.filterwarnings("ignore::dualflat.CollapseWarning")
@pytest.mark.parametrize("algorithm", ["em", "kmle", "hartigan"])
@each_family
def test_objective_never_gets_worse(family, algorithm, rng):
    _, rows = mixture_and_rows(family, rng, k=3)
    model = MixtureModel(3, family, algorithm=algorithm, n_init=1, max_iter=60, random_state=0)
    if algorithm == "hartigan" and not (family.is_exponential or family.support.whole):
        with pytest.raises(ValueError, match="hartigan"):
            model.fit(rows)
        return
    trace = model.fit(rows).objective_trace_
    assert (np.diff(trace) > -1e-9).all()
    assert model.score(rows) >= trace[-1] - 1e-9


@pytest.mark.sampled
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.filterwarnings("ignore::dualflat.CollapseWarning")
@each_family
def test_default_fit_is_as_likely_as_the_truth(family, rng):
    truth, rows = mixture_and_rows(family, rng, n=600)
    model = MixtureModel(2, family, random_state=0).fit(rows)
    assert model.score(rows) >= truth.logpdf(rows).mean() - 1e-6


@each_exponential_family
def test_fit_matches_the_mean_statistic_and_a_prior_adds_observations(family, rng):
    p, prior = member(family, rng), member(family, rng)
    x, w = p.sample(40, 0).astype(float), rng.random(40)
    t = family.statistic(x)
    assert_allclose(family.fit(x).expectation, t.mean(axis=0), rtol=1e-9)
    smoothed = family.fit(x, w, prior=prior, prior_weight=3).expectation
    assert_allclose(smoothed, (w @ t + 3 * prior.expectation) / (w.sum() + 3), rtol=1e-9)


@each_family
def test_entropies_match_their_integrals(family, rng):
    p = member(family, rng)
    expected, tolerance = average(p, lambda x: -p.logpdf(x))
    assert p.entropy() == pytest.approx(expected, abs=tolerance)
    for alpha in (0.8, 2):
        expected, tolerance = average(p, lambda x, a=alpha: np.exp((a - 1) * p.logpdf(x)))
        assert np.exp((1 - alpha) * p.entropy(alpha)) == pytest.approx(expected, abs=tolerance)
    assert p.entropy(1 + 1e-9) == pytest.approx(p.entropy(), abs=1e-7)


@pytest.mark.sampled
@each_exponential_family
def test_divergences_match_their_integrals(family, rng):
    p = member(family, rng)
    q = family.from_natural(0.7 * p.natural + 0.3 * member(family, rng).natural)

    def ratio(x):
        return np.exp(q.logpdf(x) - p.logpdf(x))

    for name, options, term in [
        ("squared_hellinger", {}, lambda x: 1 - ratio(x) ** 0.5),
        ("alpha", {"alpha": 0.3}, lambda x: (1 - ratio(x) ** 0.7) / 0.21),
        ("alpha", {"alpha": 1.2}, lambda x: (ratio(x) ** -0.2 - 1) / 0.24),
        ("cross_entropy", {}, lambda x: -q.logpdf(x)),
        ("l2", {}, lambda x: p.pdf(x) * (1 - ratio(x)) ** 2),
        ("total_variation", {}, lambda x: np.maximum(1 - ratio(x), 0)),
        (
            "jensen_shannon",
            {},
            lambda x: (special.xlogy(u := ratio(x), u) - (1 + u) * np.log((1 + u) / 2)) / 2,
        ),
    ]:
        expected, tolerance = average(p, term)
        assert divergence(p, q, name, **options) == pytest.approx(
            expected, abs=2 * tolerance + 1e-6
        ), name
    norm, tolerance = average(q, lambda x: 1 + (1 + q.logpdf(x)) ** 2)
    found = (divergence(p, q, "kl") / divergence(p, q, "total_kl")) ** 2
    assert found == pytest.approx(norm, abs=10 * tolerance)


@pytest.mark.parametrize("name", ["kl", "jeffreys", "bhattacharyya", "chernoff", "cauchy_schwarz"])
@each_exponential_family
def test_tables_match_single_pairs_and_vanish_on_the_diagonal(family, name, rng):
    p = member(family, rng, (3,))
    table = pairwise(p, p, name)
    assert_allclose(table[0, 2], divergence(p[0], p[2], name), rtol=1e-9)
    assert (table.diagonal() == 0).all()


@each_exponential_family
def test_fisher_information_and_skewness_are_derivatives_of_the_expectation(family, rng):
    p = member(family, rng)
    direction = 0.3 * (member(family, rng).natural - p.natural)
    ahead, behind = (family.from_natural(p.natural + h * direction) for h in (1e-5, -1e-5))
    slope = (ahead.expectation - behind.expectation) / 2e-5
    assert_allclose(np.dot(p.fisher_information(), direction), slope, rtol=1e-5, atol=1e-7)
    slope = (ahead.fisher_information() - behind.fisher_information()) / 2e-5
    assert_allclose(np.dot(p.amari_chentsov(), direction), slope, rtol=1e-5, atol=1e-6)
    assert_allclose(
        np.dot(p.fisher_information("expectation"), np.dot(p.fisher_information(), direction)),
        direction,
        atol=1e-8,
    )


@each_exponential_family
def test_cramer_rao_inverts_the_information(family, rng):
    p = member(family, rng)
    product = np.atleast_2d(np.dot(p.fisher_information("params"), 10 * p.cramer_rao(10)))
    assert np.trace(product) == pytest.approx(p.natural.size)


@each_exponential_family
def test_fisher_rao_distance_is_the_length_of_the_geodesic(family, rng):
    p, q = member(family, rng), member(family, rng)
    path = geodesic(p, q, np.linspace(0, 1, 201))
    links = np.sqrt(divergence(path[1:], path[:-1], "jeffreys"))
    assert_allclose(links, divergence(p, q, "fisher_rao") / 200, rtol=1e-4)
    assert divergence(p, p, "fisher_rao") == 0


@pytest.mark.sampled
@each_family
def test_members_and_fits_come_back_from_a_file(family, rng, tmp_path):
    members, (_, rows) = member(family, rng, (2, 1)), mixture_and_rows(family, rng, n=40)
    save(members, tmp_path / "members")
    assert load(tmp_path / "members") == members
    with warnings.catch_warnings(action="ignore"):  # so few rows leave some components on a floor
        model = MixtureModel(6, family, n_init=1, max_iter=30, random_state=0).fit(rows)
    save(model, tmp_path / "model")
    assert_array_equal(load(tmp_path / "model").score_samples(rows), model.score_samples(rows))
