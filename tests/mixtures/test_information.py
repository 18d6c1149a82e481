"""Entropies of mixtures, and the divergences between them that are made of powers."""

import numpy as np
import pytest
from members import member
from numpy.testing import assert_allclose
from scipy import integrate, optimize, special, stats

from dualflat import Mixture, chernoff, divergence, mixture_cross_entropy, mixture_entropy
from dualflat import families as f

A = Mixture([0.3, 0.7], f.Normal().at(mean=[0, 3], sd=[1, 2]))
B = Mixture([0.5, 0.5], f.Normal().at(mean=[-1, 2], sd=[1, 2.2]))
LINE = np.linspace(-200, 200, 8001)


def by_scipy(m, x):
    """Log-densities that owe nothing to the mixture's own code."""
    frozen = [p.to_scipy() for p in m.components]
    logs = [(p.logpmf if m.family.support.whole else p.logpdf)(x) for p in frozen]
    return special.logsumexp(logs, axis=0, b=m.weights[:, None])


def log_coefficient(a, b, alpha, step=LINE[1] - LINE[0]):
    return special.logsumexp(alpha * a + (1 - alpha) * b) + np.log(step)


def in_the_plane(m):
    """Each component times one standard normal, which has to be sampled and changes nothing."""
    means, sds = m.components.values
    spread = np.column_stack([sds**2, np.ones(len(m))])
    return Mixture(m.weights, f.Gaussian("diag").at(mean=np.c_[means, 0 * means], cov=spread))


@pytest.mark.parametrize("family", [f.Normal(), f.LogNormal(), f.Beta(), f.Poisson()], ids=repr)
def test_entropies_of_one_column_are_their_integrals(family, rng):
    m, other = (Mixture([1, 2, 3], member(family, rng, (3,))) for _ in "pq")
    x = np.arange(60.0) if family.support.whole else np.geomspace(1e-4, 200, 6001)
    x = {"normal": LINE, "beta": np.linspace(0, 1, 6001)[1:-1]}.get(family.name, x)
    add = np.sum if family.support.whole else lambda y: integrate.simpson(y, x=x)
    for found, rival in (mixture_entropy(m), m), (mixture_cross_entropy(m, other), other):
        expected = -add(np.exp(by_scipy(m, x)) * by_scipy(rival, x))
        assert_allclose(found.value, expected, atol=1e-7)
        assert found.stderr == 0
        assert expected - 1.5 < found.lower < expected < found.upper < expected + 1.5


@pytest.mark.parametrize(
    "family", [f.Gaussian(), f.Dirichlet(), f.StudentT(df=5), f.Hurdle("gamma")], ids=repr
)
def test_sampled_entropies_match_plain_monte_carlo(family, rng):
    m, other = (Mixture([1, 2], member(family, rng, (2,))) for _ in "pq")
    x = m.sample(20_000, rng)
    for found, rival in (mixture_entropy(m), m), (mixture_cross_entropy(m, other, tol=0.01), other):
        losses = -rival.logpdf(x)
        assert abs(found.value - losses.mean()) < 4 * np.hypot(stats.sem(losses), found.stderr)
        assert found.lower < found.value < found.upper


def test_the_entropy_bounds_meet_for_separate_and_for_equal_components():
    own = stats.norm.entropy()
    for means, expected in ([1e9, 1e9 + 50], own + np.log(2)), ([4, 4], own):
        found = mixture_entropy(Mixture([1, 1], f.Normal().at(mean=means, sd=1)))
        assert_allclose([found.value, found.lower, found.upper], expected, atol=1e-8)


@pytest.mark.parametrize(("lift", "tol"), [(lambda m: m, 1e-8), (in_the_plane, 4e-3)])
@pytest.mark.parametrize("shift", [0, 60])
def test_bhattacharyya_and_chernoff_hold_however_far_apart(lift, tol, shift):
    other = Mixture(B.weights, B.components.shifted(shift))
    a, b = by_scipy(A, LINE), by_scipy(other, LINE)
    best = optimize.minimize_scalar(lambda alpha: log_coefficient(a, b, alpha), bounds=(0, 1))
    for name, options, expected in [
        ("bhattacharyya", {}, -log_coefficient(a, b, 0.5)),
        ("renyi", {"alpha": 0.2}, -log_coefficient(a, b, 0.2) / 0.8),
    ]:
        assert_allclose(divergence(lift(A), lift(other), name, **options), expected, 0, tol)
    assert_allclose(chernoff(lift(A), lift(other)).information, -best.fun, 0, 2 * tol)
    assert_allclose(chernoff(A, other).alpha, best.x, atol=1e-4)


def test_any_f_divergence():
    a, b = by_scipy(A, LINE), by_scipy(B, LINE)
    chi_square = np.expm1(log_coefficient(a, b, 2))
    assert_allclose(divergence(A, B, "chi_square"), chi_square, 1e-8)
    assert_allclose(divergence(A, B, "renyi", alpha=2), np.log1p(chi_square), 1e-8)
    triangular = integrate.trapezoid(np.exp(np.logaddexp(a, b)) * np.tanh((a - b) / 2) ** 2, LINE)
    for lift, tol in (lambda m: m, 1e-8), (in_the_plane, 4e-3):
        found = divergence(lift(A), lift(B), "f", f=lambda u: (u - 1) ** 2 / (u + 1))
        assert_allclose(found, triangular, 0, tol)


def test_steep_divergences_are_followed_into_the_tails():
    def twice(p):
        return Mixture([1, 1], p)

    unit = twice(f.Normal().at(mean=[0, 0], sd=1))
    wide, wider = (twice(f.Normal().at(mean=[0, 0], sd=sd)) for sd in (1.41, 1.42))
    assert_allclose(divergence(wide, unit, "chi_square"), (1.41**2 * (2 - 1.41**2)) ** -0.5 - 1)
    assert divergence(wider, unit, "chi_square") == np.inf
    many, few = (twice(f.Poisson().at(rate=[rate] * 2)) for rate in (20, 2))
    assert_allclose(divergence(many, few, "chi_square"), np.expm1(18**2 / 2))
    with pytest.raises(ValueError, match="draws dominate"), pytest.warns(match="standard error"):
        divergence(*map(in_the_plane, (A, unit)), "chi_square", max_samples=10_000)


def test_an_overlap_that_cannot_be_measured_is_refused():
    m, other = (Mixture([1, 1], f.Weibull().at(shape=[40, 50], scale=s)) for s in (1, 100))
    with pytest.raises(ValueError, match="overlap too little"):
        divergence(m, other, "bhattacharyya")
