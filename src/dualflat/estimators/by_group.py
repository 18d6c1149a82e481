"""One fit for each group of a table's rows."""

import copy
from collections.abc import Hashable, Iterator
from typing import Any, TypeVar

import narwhals as nw
import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import _safe_indexing

from dualflat.data.tables import is_frame, unwrapped
from dualflat.engine.sources import reading
from dualflat.engine.sources.source import Source
from dualflat.engine.threads import parallel
from dualflat.estimators import shell
from dualflat.estimators.gaussian_mixture import GaussianMixture
from dualflat.estimators.gaussian_settings import ridge_of
from dualflat.families import Distribution
from dualflat.fitting.fit import stable_order
from dualflat.fitting.lockstep import Lockstep
from dualflat.mixtures.mixture import unchecked_mixture
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array, as_rng
from dualflat.numeric.messages import InputError, Place, located
from dualflat.numeric.warnings import CollapseWarning, muted, warn

Estimator = TypeVar("Estimator")
_FREE = {"n_components", "covariance_type", "reg_covar", "random_state", "n_jobs"}  # in lockstep
_NAMED = 10  # groups, in a warning


def fit_by(
    estimator: Estimator, X: Any, groups: Any, y: Any = None, **per_row: Any
) -> dict[Hashable, Estimator]:
    """Fit a copy of an estimator to each group of rows.

    Parameters
    ----------
    estimator : estimator
        It is left as it is. A `GaussianMixture` with full or diagonal covariances and the default
        search fits all its small groups together, which is far quicker than a loop.
    X : array, frame or sparse matrix
    groups : array of shape (rows,), or a column's name
        A column that is named is not fitted.
    y : array, optional
    **per_row
        Other arguments of `fit` that have a value for each row, such as `sample_weight`.

    Returns
    -------
    dict
        From each group to its fitted estimator, in the order in which the groups first occur.

    Examples
    --------
    >>> x = np.array([1.0, 2.0, 3.0, 10.0, 20.0, 30.0])[:, None]
    >>> fits = fit_by(GaussianMixture(1), x, ["a", "a", "a", "b", "b", "b"])
    >>> fits["b"].means_.tolist()
    [[20.0]]
    """
    X, groups = _apart(unwrapped(X), groups)
    given = {name: v for name, v in {"y": y, **per_row}.items() if v is not None}
    names, order, edges = _sorted(groups, np.shape(X)[0])
    for key, values in given.items():
        if np.shape(values)[:1] != (len(order),):
            raise ValueError(f"{key} needs a value for each of the {len(order)} rows of X")
    fits: dict[int, Any] = {}
    if type(estimator) is GaussianMixture and not given:
        fits = dict(_together(estimator, X, order, edges))
    for number, name in enumerate(names):
        if number not in fits:
            rows = order[edges[number] : edges[number + 1]]
            own = {key: _safe_indexing(values, rows) for key, values in given.items()}
            with located(f"group {name!r}", rows), muted(CollapseWarning, ConvergenceWarning):
                fits[number] = clone(estimator).fit(_safe_indexing(X, rows), **own)
    found = {name: fits[number] for number, name in enumerate(names)}
    _report(found)
    return found


def _apart(X: Any, groups: Any) -> tuple[Any, Any]:
    if isinstance(X, Source | str) or hasattr(X, "__fspath__") or hasattr(X, "__dask_graph__"):
        raise ValueError("fit_by takes one table in memory")
    if not isinstance(groups, str):
        return X.tocsr() if hasattr(X, "tocsr") else X if is_frame(X) else np.asarray(X), groups
    if not is_frame(X) or groups not in (frame := nw.from_native(X, eager_only=True)).columns:
        raise ValueError(f"groups={groups!r} is not a column of X")
    return frame.drop(groups).to_native(), frame[groups].to_numpy()


def _sorted(groups: Any, n: int) -> tuple[list[Hashable], Array, Array]:
    """The groups, an order of the rows in which each is together, and where each starts."""
    keys = np.asarray(groups, dtype=object if isinstance(groups, list | tuple) else None)
    if keys.shape != (n,) or not n:
        raise ValueError(f"groups needs one value for each of the {n} rows of X, not {keys.shape}")
    if keys.dtype == object:
        numbers: dict[Hashable, int] = {}
        codes = np.array([numbers.setdefault(key, len(numbers)) for key in keys.tolist()])
        names = list(numbers)
    else:
        _, firsts, codes = np.unique(keys, return_index=True, return_inverse=True)
        own, codes = keys[np.sort(firsts)], firsts.argsort().argsort()[codes]
        names = list(own) if keys.dtype.kind in "mM" else own.tolist()
    for code, name in enumerate(names):
        if name is None or str(name == name) != "True":  # NaN, NaT and pandas' NA
            row = int((codes == code).argmax())
            raise InputError(Place("groups", row), " is missing; drop the row, or give it a group")
    return names, codes.argsort(kind="stable"), np.append(0, np.bincount(codes).cumsum())


def _together(
    estimator: Any, X: Any, rows: Array, edges: Array
) -> Iterator[tuple[int, GaussianMixture]]:
    """Those groups that need no fit of their own. They share the whole table's schema."""
    blank = clone(estimator)
    blank._check_settings()
    checks.check_number(k := blank.n_components, "n_components", 1, whole=True)
    settings, defaults = blank.get_params(), GaussianMixture().get_params()
    is_default = all(
        np.array_equal(settings[name], defaults[name]) for name in defaults.keys() - _FREE
    )
    if not is_default or blank.covariance_type not in ("full", "diag") or hasattr(X, "tocsr"):
        return
    schema, values, *_ = reading.read(X, None, blank._wanted())
    x, family = np.asarray(values), blank._family()
    if not schema.is_plain or x.ndim != 2 or x.dtype.kind not in "iuf":
        return
    shell.record_columns(blank, schema, x.shape[1], values)
    with parallel(blank.n_jobs):
        together = Lockstep(family, k, ridge_of(blank) or 0.0, x[rows].astype(float), edges)
        fits = list(together.fits(as_rng(blank.random_state)))
    for number, (weights, components, trace) in fits:
        fitted, size = copy.copy(blank), float(edges[number + 1] - edges[number])
        order = stable_order(unchecked_mixture(weights, components))
        ordered = Distribution(family, tuple(values[order] for values in components.values))
        fitted.mixture_ = unchecked_mixture(weights[order], ordered)
        fitted.lower_bounds_, fitted.lower_bound_ = trace, trace[-1]
        fitted.log_likelihood_, fitted.n_samples_seen_ = size * trace[-1], size
        fitted.converged_, fitted.n_iter_, fitted.collapsed_ = True, len(trace), np.zeros(k, bool)
        yield number, fitted


def _report(fits: dict[Hashable, Any]) -> None:
    collapsed = [name for name, fit in fits.items() if np.any(getattr(fit, "collapsed_", False))]
    unsettled = [name for name, fit in fits.items() if not getattr(fit, "converged_", True)]
    for names, what, category in (
        (collapsed, "have a collapsed component", CollapseWarning),
        (unsettled, "did not converge", ConvergenceWarning),
    ):
        if names:
            some = ", ".join(map(repr, names[:_NAMED])) + ", …" * (len(names) > _NAMED)
            warn(f"the fits of {len(names)} group(s) {what}: {some}", category)
