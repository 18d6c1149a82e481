"""The engine against dense NumPy formulas, with no family in sight."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special

from dualflat.engine import sweep
from dualflat.engine.forms import Affine, Quadratic
from dualflat.engine.rows import Rows
from dualflat.engine.summary import Summary
from dualflat.engine.threads import parallel


def check(rows, form, scores, hard):
    x, w = rows.block(), rows.block_weights()
    totals = scores.max(axis=1) if hard else special.logsumexp(scores, axis=1)
    shares = np.eye(scores.shape[1])[scores.argmax(axis=1)] if hard else special.softmax(scores, 1)
    total, summary = sweep.sweep(rows, form, hard)
    assert total == pytest.approx(w @ totals, rel=1e-10)
    assert_allclose(sweep.log_totals(rows, form, hard), totals, rtol=1e-9, atol=1e-9)
    assert_array_equal(sweep.assign(rows, form), scores.argmax(axis=1))
    assert_allclose(sweep.posteriors(rows, form)[0], special.softmax(scores, 1), 1e-8, 1e-290)
    assert_allclose(summary.count, w @ shares, atol=1e-8)
    for j in np.flatnonzero(summary.count > 1e-3):
        weights = w * shares[:, j]
        assert_allclose(summary.mean[j], np.average(x, 0, weights), rtol=1e-9, atol=1e-9)
        if summary.spread is not None:
            cov = np.atleast_2d(np.cov(x.T, aweights=weights, bias=True))
            assert_allclose(
                summary.spread[j], cov if summary.spread.ndim == 3 else np.diag(cov), 1e-7, 1e-9
            )


@given(
    st.sampled_from([2, 37, 5001]),
    st.sampled_from([1, 3, 30, 50, 140]),
    st.sampled_from([1, 4, 9]),
    st.sampled_from([0.3, 3, 1e8]),
    st.booleans(),
    st.booleans(),
)
def test_quadratic_sweep(n, d, k, distance, full, hard):
    rng = np.random.default_rng(n + d + k)
    centres = distance * rng.normal(size=(k, d))
    x = centres[rng.integers(k, size=n)] + rng.normal(size=(n, d))
    matrices = np.eye(d) * rng.uniform(0.5, 1, (k, 1, d))
    matrices += full * np.tril(rng.normal(size=(k, d, d)), -1) / d
    bias = rng.normal(size=k)
    squares = [(((x - c) @ w.T) ** 2).sum(axis=1) for c, w in zip(centres, matrices, strict=True)]
    form = Quadratic(
        centres, matrices if full else matrices.diagonal(0, 1, 2), np.ones((k, d)), bias
    )
    check(Rows(x, rng.random(n)), form, bias - 0.5 * np.transpose(squares), hard)


@pytest.mark.long_if("(fortran|float32|int8).*shape0")
@pytest.mark.parametrize("hard", [False, True])
@pytest.mark.parametrize("shape", [(30_000, 7, 80), (700, 500, 9)])
@pytest.mark.parametrize(
    "store", [np.asarray, np.asfortranarray, np.float32, np.int8, sparse.csr_array]
)
def test_affine_sweep(store, shape, hard, rng):
    n, d, k = shape
    x, theta, bias = rng.poisson(0.7, (n, d)), rng.normal(size=(k, d)), rng.normal(size=k)
    check(Rows(store(x)), Affine(theta, bias), x @ theta.T + bias, hard)


@pytest.mark.parametrize("store", [np.array, sparse.csr_array])
def test_zero_times_minus_infinity_is_zero(store):
    form = Affine(np.array([[-1, -np.inf, 0], [-np.inf, -2, 0]]), np.zeros(2))
    rows = Rows(store([[3.0, 0, 1], [0, 1, 1], [1, 1, 1]]))
    assert_array_equal(sweep.log_totals(rows, form), [-3, -2, -np.inf])
    assert_array_equal(sweep.assign(rows, form), [0, 1, -1])


def test_summaries_merge_far_from_the_origin():
    first, second = (
        Summary(np.array([2.0]), np.array([[1e9 + m]]), np.array([[v]]))
        for m, v in ((0.5, 0.25), (5.5, 2.25))
    )
    merged = first.merge(second)
    assert (merged.mean.item() - 1e9, merged.spread.item()) == (3, 7.5)


def test_float32_rows_are_not_copied_whole(rng):
    x = rng.random((2_000_000, 4), dtype=np.float32)
    form = Affine(rng.normal(size=(16, 4)), np.zeros(16))
    sweep.sweep(Rows(x[:9]), form)
    tracemalloc.start()
    with parallel(2):
        sweep.sweep(Rows(x), form)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 4
