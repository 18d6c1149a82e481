"""One fit for each group of a table's rows."""

import copy
from collections.abc import Hashable, Iterator
from typing import Any, TypeVar

import narwhals as nw
import numpy as np
from sklearn.base import clone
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
from dualflat.numeric.messages import InputError, Message, Place, parts_in_whole
from dualflat.numeric.warnings import collected, warn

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
    X : array, data frame or sparse matrix
        The rows of all the groups, in any order.
    groups : array of shape (rows,), a column's name, or a list of names
        Several columns make each group a tuple. A column that is named here or below is not fitted.
    y : array or a column's name, optional
        The response, for an estimator that needs one.
    **per_row : arrays or columns' names
        Other arguments of `fit` that have a value for each row, such as `sample_weight`.

    Returns
    -------
    dict
        From each group to its fitted estimator, in the order in which the groups first occur.

    Examples
    --------
    >>> import numpy as np
    >>> from dualflat import GaussianMixture, fit_by
    >>> x = np.array([1.0, 2.0, 3.0, 10.0, 20.0, 30.0])[:, None]
    >>> fits = fit_by(GaussianMixture(1), x, ["a", "a", "a", "b", "b", "b"])
    >>> fits["b"].means_.tolist()
    [[20.0]]
    """
    X, given = _apart(unwrapped(X), {"groups": groups, "y": y, **per_row})
    names, order, edges = _sorted(given.pop("groups", None), np.shape(X)[0])
    for key, values in given.items():
        if np.shape(values)[:1] != (len(order),):
            raise ValueError(f"{key} needs a value for each of the {len(order)} rows of X")
    fits: dict[int, Any] = {}
    if type(estimator) is GaussianMixture and not given:
        fits = dict(_together(estimator, X, order, edges))
    heard: dict[tuple[type[Warning], Message], list[Hashable]] = {}
    for number, name in enumerate(names):
        if number not in fits:
            rows = order[edges[number] : edges[number + 1]]
            own = {key: _safe_indexing(values, rows) for key, values in given.items()}
            try:
                with collected() as warnings:
                    fits[number] = clone(estimator).fit(_safe_indexing(X, rows), **own)
            except ValueError as error:
                parts, value = parts_in_whole(error, rows), getattr(error, "value", None)
                raise InputError(f"in group {name!r}: ", *parts, value=value) from error
            for warning in warnings:
                words = Message(*parts_in_whole(warning, rows))
                heard.setdefault((type(warning), words), []).append(name)
    for (category, words), among in heard.items():
        some = ", ".join(map(repr, among[:_NAMED]))
        more = f" and {len(among) - _NAMED} more" * (len(among) > _NAMED)
        warn(Message(f"in group{'s' * (len(among) > 1)} {some}{more}: ", words), category)
    return {name: fits[number] for number, name in enumerate(names)}


def _apart(X: Any, arguments: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """X less the columns that the arguments name, and the values of those that are given."""
    if isinstance(X, Source | str) or hasattr(X, "__fspath__") or hasattr(X, "__dask_graph__"):
        raise ValueError("fit_by takes one table in memory")
    X = X.tocsr() if hasattr(X, "tocsr") else X if is_frame(X) else np.asarray(X)
    frame = nw.from_native(X, eager_only=True) if is_frame(X) else None
    given, named = {key: own for key, own in arguments.items() if own is not None}, list[Any]()
    for key, value in given.items():
        is_list = key == "groups" and isinstance(value, list) and len(value) != X.shape[0]
        if not (
            np.isscalar(value) or (is_list and frame is not None and 0 < len(value) <= X.shape[1])
        ):
            continue
        names = value if is_list else [value]
        if frame is None or not all(name in frame.columns for name in names):
            raise ValueError(f"{key}={value!r} is not a column of X")
        given[key] = (
            frame.select(map(nw.col, names)) if is_list else frame.get_column(value)
        ).to_native()
        named += names
    return frame.drop(set(named)).to_native() if frame is not None and named else X, given


def _keys(groups: Any) -> Any:
    """An array of plain values, or else a list of the objects that the user would look up."""
    if is_frame(groups):
        return nw.from_native(groups, eager_only=True).rows()
    if hasattr(groups, "to_list"):
        return groups.to_list()
    if isinstance(groups, list | tuple):
        return list(groups)
    if (keys := np.asarray(groups)).ndim != 1:
        raise ValueError(f"groups needs one value for each row of X, but has shape {keys.shape}")
    return keys if keys.dtype.kind in "biufUS" else list(keys)


def _sorted(groups: Any, n: int) -> tuple[list[Hashable], Array, Array]:
    """The groups, an order of the rows in which each is together, and where each starts."""
    if len(keys := _keys(groups)) != n or not n:
        raise ValueError(f"groups needs one value for each of the {n} rows of X, not {len(keys)}")
    if isinstance(keys, list):
        numbers: dict[Hashable, int] = {}
        codes = np.array([numbers.setdefault(key, len(numbers)) for key in keys])
        names = list(numbers)
    else:
        _, firsts, codes = np.unique(keys, return_index=True, return_inverse=True)
        names, codes = keys[np.sort(firsts)].tolist(), firsts.argsort().argsort()[codes]
    for code, name in enumerate(names):
        parts = name if isinstance(name, tuple) else (name,)
        if any(part is None or str(part == part) != "True" for part in parts):  # as NaN or NA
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
