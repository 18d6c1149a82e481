"""Marginals and conditionals."""

import itertools
from typing import Any

import numpy as np

from dualflat import families
from dualflat.engine import sweep
from dualflat.engine.rows import Rows
from dualflat.families import Distribution, Gaussian, Independent, Product, StudentT
from dualflat.families.gaussian_forms import as_full, is_gaussian, moments, untied
from dualflat.families.student import cores_of, is_low_rank
from dualflat.mixtures.mixture import Mixture, scorer, unchecked_mixture
from dualflat.mixtures.scorer import check_possible
from dualflat.numeric import checks, linalg
from dualflat.numeric.arrays import Array, compact


def marginal(m: Mixture, columns: Any) -> Mixture:
    p = _selected(m.components, _checked(m, columns))
    if np.ndim(columns) == 0 and p.event_shape and not isinstance(p.family, StudentT):
        p = p.family.split(as_full(p) if is_gaussian(p.family) else p)[0]
    return unchecked_mixture(m.weights, p)


def condition(m: Mixture, columns: Any, values: Any) -> Mixture:
    given = _checked(m, columns, all_but_one=True)
    x = np.atleast_1d(checks.as_floats(values, "values"))
    if x.shape != given.shape:
        raise ValueError(
            f"values has shape {x.shape}, but needs one value for each of {len(given)} column(s); "
            f"conditional_mean takes a batch of rows"
        )
    seen = marginal(m, given)
    seen.family.check_rows(Rows(checks.as_table(x[None], "values")), "values")
    weights = seen.posterior(x[None])[0]
    return unchecked_mixture(weights, _given(m.components, given, x))


def conditional_moments(m: Mixture, columns: Any, X: Any, with_cov: bool) -> tuple[Array, Array]:
    """The mean of the other columns for each row, and if wanted their covariance."""
    given = _checked(m, columns, all_but_one=True)
    seen, factors = marginal(m, given), getattr(m.family, "factors", ())
    if with_cov and any(isinstance(factor, StudentT) for factor in factors):
        raise ValueError("return_cov is not built for a product with a student_t; use condition")
    if np.ndim(X) == 2 and np.shape(X)[1] != len(given):
        raise ValueError(
            f"X has {np.shape(X)[1]} column(s), but must hold the {len(given)} given alone"
        )
    rows, shape = scorer(seen).as_rows(X)
    if rows.actual is not None:
        checks.as_floats(rows.actual, "X")  # refuses its NaN
    seen.family.check_rows(rows)
    origin = np.nan_to_num(seen.components[m.weights.argmax()].mean(), posinf=0).reshape(-1)
    at_origin, slopes = _given(m.components, given, origin), _slopes(m.components, given)
    (k, h, g), n = slopes.shape, len(rows)
    # Each component's mean is affine in (1, x − origin), so one product averages them all.
    maps = np.concatenate([at_origin.mean().reshape(k, h, 1), slopes], axis=2)
    spreads = at_origin.cov().reshape(k, h * h) if with_cov else maps
    checks.check_memory(n * h * h * with_cov, "these covariances", "pass fewer rows")
    means, covs = np.empty((n, h)), np.empty((n * with_cov, h, h))

    def use(span: slice, shares: Array) -> None:
        lifted = np.vstack([np.ones(shares.shape[1]), (rows.block(span) - origin).T])
        averaged = (maps.reshape(k, -1).T @ shares).reshape(h, 1 + g, -1)
        means[span] = (mean := np.einsum("hgn,gn->hn", averaged, lifted)).T
        if with_cov:
            gaps = ((maps @ lifted - mean) * np.sqrt(shares)[:, None]).transpose(2, 1, 0).copy()
            if isinstance(m.family, StudentT):
                widening = _widening(m.components, given, np.vstack([origin, rows.block(span)]))
                shares = shares * widening[:, 1:] / widening[:, :1]
            covs[span] = (shares.T @ spreads).reshape(-1, h, h) + gaps @ gaps.mT

    check_possible(sweep.each_posterior(rows, scorer(seen).form, use))
    return means.reshape(*shape, h), covs.reshape(*shape, h, h) if with_cov else covs


def _checked(m: Mixture, columns: Any, all_but_one: bool = False) -> Array:
    given, d = np.atleast_1d(columns), m.n_columns
    is_whole = given.ndim == 1 and given.dtype.kind in "iu"
    if not (is_whole and len(given) and -d <= given.min() and given.max() < d):
        raise ValueError(f"columns must be one or more column numbers below {d}, not {columns!r}")
    if len(np.unique(given % d)) < len(given):
        raise ValueError(f"columns must not repeat, but are {columns!r}")
    if all_but_one and len(given) == d:
        raise ValueError("at least one column must be left to condition")
    return given % d


def _selected(p: Distribution, columns: Array) -> Distribution:
    family, d = p.family, int(np.prod(p.event_shape))
    if np.array_equal(columns, np.arange(d)):
        return p
    if isinstance(family, StudentT):
        return family.around(_selected(cores_of(p), columns), p.arguments[1])
    if isinstance(family, Independent):
        some = family.columns(p)[:, columns]
        source = some.source and (
            some.source[0],
            some.source[1].reshape(len(p), -1)
            if not family.base.scalar_statistic
            else some.source[1],
        )
        return Distribution(Independent(family.base, len(columns)), some.values, source)
    if isinstance(family, Product):
        owners, factors = np.arange(len(family.widths)).repeat(family.widths), family.split(p)
        runs = [
            (f, np.array(list(run))) for f, run in itertools.groupby(columns, owners.__getitem__)
        ]
        if len({f for f, _ in runs}) < len(runs):
            raise ValueError(f"columns must list those of one factor together, unlike {columns}")
        return Product.of(
            *(_selected(factors[f], run - family.columns[f].start) for f, run in runs)
        )
    if isinstance(family, Gaussian) and family.is_low_rank:
        return Distribution(family, tuple(value[:, columns] for value in p.values))
    if is_gaussian(family):
        p = (
            as_full(p)
            if not isinstance(family, Gaussian)
            else p
            if family.form.is_shared
            else untied(p)
        )
        mean, cov = p.values
        picked = compact(cov, cov.ndim - 1)
        for axis in range(1, cov.ndim):
            picked = picked.take(columns, axis)
        return Distribution(
            p.family, (mean[:, columns], np.broadcast_to(picked, (len(p), *picked.shape[1:])))
        )
    if len(columns) == 1 and type(family) is families.Dirichlet:
        own, rest = p.values[0][:, columns[0]], np.delete(p.values[0], columns, 1).sum(axis=1)
        return families.Beta().at(a=own, b=rest)
    if len(columns) == 1 and isinstance(family, families.Multinomial) and family.trials:
        return families.Binomial(family.trials).at(p=p.values[0][:, columns[0]])
    raise ValueError(f"these columns of {family!r} have no distribution in any family here")


def _given(p: Distribution, columns: Array, x: Array) -> Distribution:
    """The members over the other columns, in their order."""
    family, rest = p.family, np.delete(np.arange(np.prod(p.event_shape, dtype=int)), columns)
    if isinstance(family, Product):
        parts = []
        for factor, span in zip(family.split(p), family.columns, strict=True):
            own = (columns >= span.start) & (columns < span.stop)
            if own.sum() < span.stop - span.start:
                parts.append(
                    _given(factor, columns[own] - span.start, x[own]) if own.any() else factor
                )
        return Product.of(*parts)
    if isinstance(family, StudentT):
        hidden, df = untied(_given(cores_of(p), columns, x)), p.arguments[1]
        scale = (hidden.values[1].T * _widening(p, columns, x[None])[:, 0] / (df + len(x))).T
        return family.around(Distribution(hidden.family, (hidden.values[0], scale)), df + len(x))
    if not (is_gaussian(family) or isinstance(family, Independent)):
        raise ValueError(f"a {family.name} given some of its columns is in no family here")
    p = untied(p) if is_low_rank(family) else p
    hidden = _selected(p, rest)
    if not _is_correlated(p):
        return hidden
    slopes, cov = _regression(p, columns, rest)
    mean = moments(p)[0]
    mean = mean[:, rest] + linalg.apply(slopes, x - mean[:, columns])
    return Distribution(hidden.family, (mean, np.broadcast_to(cov, (len(p), *cov.shape[1:]))))


def _slopes(p: Distribution, columns: Array) -> Array:
    """How each member's conditional mean moves with the given columns: (k, others, given)."""
    family, rest = p.family, np.delete(np.arange(p.event_shape[0]), columns)
    slopes = np.zeros((len(p), len(rest), len(columns)))
    is_product = isinstance(family, Product)
    spans = family.columns if isinstance(family, Product) else [slice(0, p.event_shape[0])]
    for factor, span in zip(family.split(p) if is_product else [p], spans, strict=True):
        a, b = (np.flatnonzero((v >= span.start) & (v < span.stop)) for v in (rest, columns))
        if len(a) and len(b) and _is_correlated(cores_of(factor)):
            slopes[:, a[:, None], b] = _regression(
                cores_of(factor), columns[b] - span.start, rest[a] - span.start
            )[0]
    return slopes


def _widening(p: Distribution, columns: Array, x: Array) -> Array:
    """A t's conditional scale goes as this (k, rows) table: df plus the squared distance."""
    seen: Any = _selected(cores_of(p), columns)[:, None]
    return p.arguments[1][:, None] + seen.family.squared_distances(*seen.arguments)(x)


def _is_correlated(p: Distribution) -> bool:
    return is_gaussian(p.family) and moments(p)[1].ndim == 3


def _regression(p: Distribution, columns: Array, rest: Array) -> tuple[Array, Array]:
    """Slopes and residual covariances. From one Cholesky factor, the latter stay positive."""
    order, g = np.append(columns, rest), len(columns)
    root = np.linalg.cholesky(compact(moments(p)[1], 2)[:, order[:, None], order])
    slopes = np.linalg.solve(root[:, :g, :g].mT, root[:, g:, :g].mT).mT
    return slopes, linalg.symmetrised(root[:, g:, g:] @ root[:, g:, g:].mT)
