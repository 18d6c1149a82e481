import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from members import FAMILIES, member
from numpy.testing import assert_allclose
from scipy import integrate

from dualflat import families as f
from dualflat.families.zeros import WithZeros

SCALARS = [family for family in FAMILIES if not family.event_ndim]


@pytest.mark.parametrize("family", SCALARS, ids=repr)
def test_an_interval_has_the_sum_or_integral_of_its_density(family, rng):
    p = member(family, rng)
    a, b = np.quantile(p.sample(999, 0), [0.8, 0.95], method="lower")
    if family.support.whole:
        inside, before = p.pdf(np.arange(a, b + 1)).sum(), p.pdf(np.arange(a)).sum()
    else:
        inside = integrate.quad(p.pdf, a, b)[0]
        before = integrate.quad(
            p.pdf, max(family.interval[0], -200), a, points=[a - 1e-3, (a + p.mean()) / 2]
        )[0]
        before += p.pdf(0) if isinstance(family, WithZeros) else 0
    found = p.log_probability([a, -np.inf, a], [b, b, np.inf])
    assert_allclose(np.exp(found), [inside, before + inside, 1 - before], rtol=1e-6)


@pytest.mark.parametrize(
    ("p", "beyond"),
    [
        (f.Normal().at(mean=1, sd=2), lambda x: mpmath.ncdf((1 - x) / 2)),
        (f.LogNormal().at(mu=0, sigma=0.01), lambda x: mpmath.ncdf(-100 * mpmath.log(x))),
        (f.Gamma().at(shape=900, rate=1), lambda x: mpmath.gammainc(900, x, regularized=True)),
        (f.Weibull().at(shape=5, scale=2), lambda x: mpmath.exp(-((x / 2) ** 5))),
        (
            f.Poisson().at(rate=400),
            lambda x: mpmath.gammainc(mpmath.ceil(x), 0, 400, regularized=True),
        ),
        (f.Laplace().at(scale=1), lambda x: mpmath.exp(-x) / 2),
    ],
    ids=lambda x: getattr(getattr(x, "family", None), "name", ""),
)
@pytest.mark.parametrize(("deviations", "rtol"), [(30, 1e-10), (300, 1e-6)])
def test_far_tails(p, beyond, deviations, rtol):
    a = float(p.mean() + deviations * p.var() ** 0.5)
    b = a + float(p.var() ** 0.5) / 10
    after = mpmath.mpf(np.floor(b) + 1 if p.family.support.whole else b)
    expected = [beyond(mpmath.mpf(a)), beyond(mpmath.mpf(a)) - beyond(after)]
    assert_allclose(
        p.log_probability(a, [np.inf, b]), [float(mpmath.log(x)) for x in expected], rtol
    )


@given(st.floats(-30, 30), st.floats(-12, 1))
def test_narrow_intervals_keep_their_digits(a, power):
    b = a + 10**power
    expected = mpmath.log(mpmath.ncdf(-abs(a) if a > 0 else b) - mpmath.ncdf(-b if a > 0 else a))
    assert f.Normal().at(mean=0, sd=1).log_probability(a, b) == pytest.approx(
        float(expected), abs=1e-7
    )


def test_intervals_that_hold_nothing():
    assert f.Poisson().at(rate=1).log_probability(0.2, 0.8) == -np.inf
    assert f.Gamma().at(shape=2, rate=1).log_probability(-3, -1) == -np.inf
    with pytest.raises(ValueError, match="above upper"):
        f.Poisson().at(rate=1).log_probability(2, 1)


def test_kl_between_weibulls_of_different_shapes():
    p, q = f.Weibull().at(shape=[0.8, 3], scale=[2, 5])
    expected = integrate.quad(lambda x: p.pdf(x) * (p.logpdf(x) - q.logpdf(x)), 0, 500)[0]
    assert p.family.kl(p, q) == pytest.approx(expected, 1e-6)
