"""What all estimators share: checks of their columns and common settings, and pickling."""

from numbers import Integral
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from dualflat.engine.sources.source import Source
from dualflat.numeric import checks
from dualflat.numeric.arrays import Matrix


def check_n_jobs(n_jobs: Any) -> None:
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(f"n_jobs must be None or a whole number but 0, not {n_jobs!r}")


def check_half_life(half_life: Any) -> None:
    if half_life is not None:
        checks.check_number(half_life, "half_life", 0, exclusive=True)


def without_rows(state: dict[str, Any]) -> dict[str, Any]:
    """What a pickle or copy keeps."""
    return {name: value for name, value in state.items() if name not in ("_evidence", "_stream")}


def names(estimator: BaseEstimator) -> list[str] | None:
    return list(getattr(estimator, "feature_names_in_", ())) or None


def record_columns(estimator: BaseEstimator, X: Any, table: Matrix) -> None:
    X = X.template if isinstance(X, Source) else X
    if hasattr(X, "columns") or hasattr(estimator, "feature_names_in_"):
        validate_data(estimator, X if hasattr(X, "columns") else table, skip_check_array=True)
    estimator.n_features_in_ = table.shape[1]


def check_names(estimator: BaseEstimator, X: Any) -> None:
    """Raise unless the estimator is fitted, to columns of these names if either has any."""
    if not hasattr(estimator, "n_features_in_"):
        check_is_fitted(estimator)
    if hasattr(X, "columns") or hasattr(estimator, "feature_names_in_"):
        validate_data(estimator, X, reset=False, skip_check_array=True)


def check_columns(estimator: BaseEstimator, table: Matrix, expected: int) -> None:
    if table.shape[1] != expected:
        raise ValueError(
            f"X has {table.shape[1]} features, but {type(estimator).__name__} is expecting "
            f"{expected} features as input."
        )
