import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from dualflat.engine.groups import Groups, GroupSums


@given(st.integers(0, 10**6))
def test_a_tally_forgets_the_rows_that_have_passed_through_a_group(seed):
    rng = np.random.default_rng(seed)
    x, weights = 10.0 ** rng.uniform(-20, 20, (40, 2)), rng.random(40)
    groups = Groups(rng.integers(5, size=40), weights, 5)
    tally = GroupSums(groups, x.__getitem__, np.zeros(2), afresh=False)
    for _ in range(20):
        moved = rng.choice(40, 4, replace=False)
        before = groups.labels[moved]
        groups.labels[moved] = rng.integers(5, size=4)
        tally.update(moved, before)
    shares = (groups.labels == np.arange(5)[:, None]) * weights
    assert_allclose(tally.means() * tally.totals[:, None], shares @ x, rtol=1e-9)
