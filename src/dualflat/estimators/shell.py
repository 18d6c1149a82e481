"""What all estimators share: their columns, checks of common settings, and pickling."""

from collections.abc import Iterable
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from dualflat.data import notices
from dualflat.data.learning import Wanted
from dualflat.data.reading import Reading
from dualflat.data.schema import Schema, Values
from dualflat.data.tables import Table, as_table, is_frame, unwrapped
from dualflat.engine.sources import reading as training
from dualflat.engine.threads import gather
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array, Matrix
from dualflat.numeric.messages import InputError
from dualflat.numeric.warnings import warn

_OF_ARRAYS = Schema()


def check_n_jobs(n_jobs: Any) -> None:
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(f"n_jobs must be None or a whole number but 0, not {n_jobs!r}")


def check_half_life(half_life: Any) -> None:
    if half_life is not None:
        checks.check_number(half_life, "half_life", 0, exclusive=True)


def refuse_overrides(estimator: Any, hooks: Iterable[str]) -> None:
    """`hooks` are private methods of scikit-learn's class, which ours would never call."""
    for name in hooks:
        if hasattr(estimator, name):
            raise TypeError(
                f"{type(estimator).__name__} defines {name}, a private method of scikit-learn's "
                f"that dualflat never calls, so it would have no effect. Remove it, or derive "
                f"this class from scikit-learn's"
            )


def without_rows(state: dict[str, Any]) -> dict[str, Any]:
    """What a pickle or copy keeps."""
    return {
        name: value
        for name, value in state.items()
        if name not in ("_retained", "_stream", "_sizes", "_on_device")
    }


def schema_of(estimator: Any) -> Schema:
    """A model that was put together by hand has no schema, and takes arrays."""
    return getattr(estimator, "schema_", _OF_ARRAYS)


def names(estimator: BaseEstimator) -> list[str] | None:
    """The columns that a fitted estimator needs, if it knows them by name."""
    if not hasattr(estimator, "feature_names_in_"):
        return None
    return [field.name for field in schema_of(estimator).used]


def record_columns(estimator: BaseEstimator, schema: Schema, width: int, seen: Any = None) -> None:
    """`seen` has values of the columns, whose ranges the schema is to cover."""
    if schema.fields and seen is not None and not sparse.issparse(seen):
        schema = schema.covering(seen.arrays if isinstance(seen, Values) else np.asarray(seen).T)
    estimator.schema_, estimator.n_features_in_ = schema, width
    if schema.is_named and all(isinstance(name, str) for name in schema.names):
        estimator.feature_names_in_ = np.array(schema.names, dtype=object)
    else:
        vars(estimator).pop("feature_names_in_", None)


def asked(estimator: BaseEstimator, X: Any, is_learning: bool = False) -> Any:
    """New rows as numbers. As in scikit-learn, a frame needs the columns of the fit, in order.

    Rows that are to be learnt from may lie anywhere.
    """
    if not hasattr(estimator, "n_features_in_"):
        check_is_fitted(estimator)
    schema, X = schema_of(estimator), unwrapped(X)
    if isinstance(X, Values) and schema.is_named and len(X.columns) > len(schema.used):
        return X.select(field.name for field in schema.used)  # less any covariates
    if isinstance(X, Values) or not (schema.fields or is_frame(X)):
        return X
    if not isinstance(X, Table):
        check_names(estimator, X)
    if schema.is_plain and not is_frame(X) and (sparse.issparse(X) or np.ndim(X) != 2):
        return X
    return read(estimator, X, is_learning, not hasattr(estimator, "feature_names_in_")).values


def chunk_to_learn(
    estimator: BaseEstimator, X: Any, is_fitted: bool, wanted: Wanted | None = None
) -> tuple[Schema, Any]:
    """The schema and the numbers for `partial_fit`. The first chunk settles the schema, but a
    later one may be the first to show a decimal mark."""
    if not is_fitted:
        return training.read(unwrapped(X), None, wanted or Wanted())[:2]
    schema, values = schema_of(estimator), asked(estimator, X, is_learning=True)
    if schema.fields and isinstance(values, Values) and values.marks:
        schema = schema.changed(
            replace(schema[name], decimal=mark) for name, mark in values.marks.items()
        )
    return schema, values


def read(
    estimator: BaseEstimator, X: Any, is_learning: bool = False, by_position: bool = False
) -> Reading:
    """New rows through the schema, whose columns may stand in any order among others."""
    table = as_table(unwrapped(X, takes_sparse=False))
    reading = Reading(schema_of(estimator), table, gather, type(estimator).__name__, by_position)
    notices.tell(reading.notices(of_shifts=not is_learning))
    return reading


def values_of(estimator: BaseEstimator, X: Any) -> Values:
    """New rows through the schema, unless they have been read already."""
    return X if isinstance(X, Values) else read(estimator, X).values


def by_feature(estimator: BaseEstimator, found: Array) -> Array:
    """From a last axis for the columns that are read to one for all, with 0 for the others."""
    whole = np.zeros((*found.shape[:-1], estimator.n_features_in_))
    whole[..., [field.is_read for field in schema_of(estimator).fields] or slice(None)] = found
    return whole


def check_columns(estimator: BaseEstimator, table: Matrix, expected: int) -> None:
    if table.shape[1] != expected:
        raise ValueError(
            f"X has {table.shape[1]} features, but {type(estimator).__name__} is expecting "
            f"{expected} features as input."
        )


def check_names(estimator: BaseEstimator, X: Any) -> None:
    """Programs match scikit-learn's phrases, so these are its. Its own check knows only the kinds
    of frame that its release does."""
    fitted = schema_of(estimator).names if hasattr(estimator, "feature_names_in_") else None
    given: Any = checks.names_of(X)
    given = given.tolist() if hasattr(given, "tolist") else given
    if given and fitted and hasattr(estimator, "_beside"):  # whose columns may stand among them
        others = {name for terms in estimator._beside().values() for name in terms.names}
        given = [name for name in given if name in fitted or name not in others]
    if given == fitted:
        return
    owner = type(estimator).__name__
    if given is None or not all(isinstance(name, str) for name in given):
        if fitted:
            warn(f"X does not have valid feature names, but {owner} was fitted with feature names")
    elif fitted is None:
        warn(f"X has feature names, but {owner} was fitted without feature names")
    else:
        lists = {
            "unseen at fit time": sorted(set(given) - set(fitted)),
            "seen at fit time, yet now missing": sorted(set(fitted) - set(given)),
        }
        found = "".join(
            f"Feature names {what}:\n" + "".join(f"- {name}\n" for name in own[:20])
            for what, own in lists.items()
            if own
        )
        raise InputError(
            "The feature names should match those that were passed during fit.\n",
            found or "Feature names must be in the same order as they were in fit.\n",
        )
