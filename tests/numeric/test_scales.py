import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from dualflat.numeric.scales import Logarithm, Power, Probit


@given(
    st.sampled_from([None, 0, 0.1, 0.5, 0.8]),
    st.floats(-50, 50),
    st.floats(0.1, 10),
    st.floats(-99, 99),
)
def test_a_scale_inverts_and_has_its_slope(exponent, origin, unit, x):
    scale = (
        Probit(origin, origin + 10 * unit) if exponent is None else Power(exponent, origin, unit)
    )
    h = 1e-6
    assert scale.inverse(y := scale.forward(np.array(x))) == pytest.approx(x, abs=1e-9)
    slope = (scale.forward(np.array(x + h)) - scale.forward(np.array(x - h))) / (2 * h)
    assert np.exp(scale.log_slope(y)) == pytest.approx(slope, rel=1e-3)


def test_the_mean_of_a_log_normal():
    assert Logarithm().mean(np.array(1.0), np.array(4.0)) == pytest.approx(
        stats.lognorm(2, scale=np.e).mean()
    )
