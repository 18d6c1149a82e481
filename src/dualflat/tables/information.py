"""The observed information of a mixture of regressions, in one pass (Louis 1982)."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dualflat.emissions.regression_forms import scored
from dualflat.engine import grams
from dualflat.engine.rows import Rows
from dualflat.engine.threads import fold
from dualflat.families import Distribution
from dualflat.families.conditional import PREDICTORS, log_softmax
from dualflat.numeric import differences
from dualflat.numeric.arrays import Array
from dualflat.numeric.linalg import block_diagonal

_STEP = 1e-3  # of a central difference in a linear predictor, in deviations, or in a logarithm
_VAGUE = 1e-4  # information for a shape that has run to its limit, so that it spoils no other error


class Uncertainty(NamedTuple):
    coef: Array  # (k, linear predictors, m, m) covariances
    nuisance: Array  # (k, 2) standard errors of the logarithms
    logits: Array  # (k, 1 + q, 1 + q) covariances, against the first component
    weights: Array  # (k,) standard errors of the mean weights
    least: Array  # as `coef` would be, were the rows' components known


def uncertainty(members: Distribution, logits: Array, rows: Rows) -> Uncertainty:
    """`rows` end in any covariates. With none, the logits are those of the weights."""
    (k, count, m), q = members.values[0].shape, logits.shape[1]
    observed, complete, slopes = rows.across(partial(_of_rows, members, logits), _added)
    observed, complete = (x * rows.size / rows.full_weight for x in (observed, complete))
    # Each component has its coefficients, two nuisances and its logits, in that order.
    size = count * m + 2 + q
    places = np.arange(k * size).reshape(k, size)
    own = places[:, : count * m].reshape(k, count, m)
    observed[places[:, -q - 2 : -q], places[:, -q - 2 : -q]] += _VAGUE
    free = np.setdiff1d(places, places[0, -q:])
    covariance = np.zeros(observed.shape)
    covariance[np.ix_(free, free)] = grams.inverse(observed[np.ix_(free, free)])
    gate = places[:, -q:]
    slopes = slopes / rows.full_weight
    weights = np.vecdot(slopes @ covariance[np.ix_(gate.ravel(), gate.ravel())], slopes)
    return Uncertainty(
        _blocks(covariance, own),
        np.sqrt(covariance.diagonal()[places[:, -q - 2 : -q]]),
        _blocks(covariance, gate),
        np.sqrt(np.maximum(weights, 0)),
        grams.inverse(_blocks(complete, own)),
    )


def _blocks(matrix: Array, places: Array) -> Array:
    return matrix[places[..., :, None], places[..., None, :]]


def _added(a: list[Array], b: list[Array]) -> list[Array]:
    return list(map(np.add, a, b))


def _of_rows(members: Distribution, logits: Array, rows: Rows) -> list[Array]:
    work = partial(_of_block, members, logits, rows)
    return fold(
        work, rows.spans(max(500, (1 << 17) // (members.values[0].size + logits.size))), _added
    )


def _of_block(members: Distribution, logits: Array, rows: Rows, span: slice) -> list[Array]:
    """The observed and the complete information, and the derivatives of the weights' totals."""
    family: Any = members.family
    block, w = rows.block(span), rows.block_weights(span)
    ones = np.ones((len(block), 1))
    x = np.hstack([ones, block[:, PREDICTORS : family.dimension]])
    z = np.hstack([ones, block[:, family.dimension :]])
    logs, gradient, hessian = _row_derivatives(members, block)
    log_priors = log_softmax(logits, z[:, 1:])
    posteriors = np.exp(logs + log_priors - np.logaddexp.reduce(logs + log_priors, axis=0))
    designs = [x] * family.response.n_predictors + [ones] * 2
    (k, q), complete, scores, squares = logits.shape, [], [], []
    for j, shares in enumerate(posteriors):
        slopes, bends = (
            np.where(shares > 1e-100, v, 0) for v in (gradient[:, j], hessian[:, :, j])
        )
        own = [
            [a.T * (-w * shares * h) @ b for b, h in zip(designs, row, strict=True)]
            for a, row in zip(designs, bends, strict=True)
        ]
        complete += [np.block(own), np.zeros((q, q))]
        score = np.hstack([*(a * u[:, None] for a, u in zip(designs, slopes, strict=True)), z])
        scores.append(score * shares[:, None])
        squares.append(scores[-1].T * w @ score)
    mean, known = np.hstack(scores), block_diagonal(complete)
    gate = np.arange(len(known)).reshape(k, -1)[:, -q:].ravel()
    of_gate = grams.softmax_curvature(z[:, 1:], np.exp(log_priors), w)
    known[np.ix_(gate, gate)] = of_gate.reshape(k * q, -1)
    observed = known - block_diagonal(squares) + mean.T * w @ mean
    return [observed, known, known[np.ix_(gate[::q], gate)]]


def _row_derivatives(members: Distribution, block: Array) -> tuple[Array, Array, Array]:
    """Each (component, row)'s log-density, with its derivatives in the linear predictors and in the
    logarithms of the two nuisances."""
    family: Any = members.family
    response, (at, logs) = family.response, scored(members, block)
    fields = [*("eta", "zero")[: response.n_predictors], "dispersion", "shape"]
    used = np.flatnonzero(
        [*[True] * response.n_predictors, bool(response.dispersion_name), bool(response.shape_name)]
    )
    steps = np.full((len(used), len(logs), 1), _STEP)
    steps[0] *= np.sqrt(at.dispersion)

    def rise(offsets: Array) -> Array:
        moved = {}
        for place, change in zip(used, offsets[:, None, None] * steps, strict=True):
            here, is_linear = getattr(at, fields[place]), place < response.n_predictors
            moved[fields[place]] = here + change if is_linear else here * np.exp(change)
        return response.log_density(at._replace(**moved)) - logs

    rises = np.array(list(map(rise, differences.stencil(len(used)))))
    first, second = differences.derivatives(rises, len(used))
    gradient, hessian = (
        np.zeros((len(fields), *logs.shape)),
        np.zeros((len(fields), len(fields), *logs.shape)),
    )
    gradient[used], hessian[np.ix_(used, used)] = first / steps, second / (steps * steps[:, None])
    return logs, gradient, hessian
