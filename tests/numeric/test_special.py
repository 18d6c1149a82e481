import mpmath as mp
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dualflat.numeric import ratios, special

magnitudes = st.floats(-7, 10).map(lambda exponent: 10**exponent)
quotients = st.floats(-12, 12).map(lambda e: 10**e) | st.floats(-9, 0).map(lambda e: 1 + 10**e)


def close(value):
    return pytest.approx(float(value), rel=1e-12, abs=1e-50)


@given(magnitudes, quotients)
def test_divergences_of_two_numbers(q, ratio):
    p = q * ratio
    u = mp.mpf(p) / q
    assert ratios.relative_entropy(p, q) == close(q * (u * mp.log(u) - u + 1))
    assert ratios.itakura_saito(p, q) == close(u - mp.log(u) - 1)


@given(magnitudes)
def test_gamma_function_remainders(x):
    a = mp.mpf(x)
    excess = mp.loggamma(a + 1) - a * mp.log(a) + a
    assert special.stirling_excess(x) == pytest.approx(float(excess), abs=1e-13)
    assert special.digamma_gap(x) == close(mp.log(a) - mp.digamma(a))
    assert special.trigamma_gap(x) == close(mp.psi(1, a) - 1 / a)
    assert special.inverse_digamma_gap(float(mp.log(a) - mp.digamma(a))) == close(x)
