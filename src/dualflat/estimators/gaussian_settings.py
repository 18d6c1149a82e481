"""What both stand-ins for scikit-learn's Gaussian mixtures do with the settings that they share."""

from collections.abc import Collection
from typing import Any

from dualflat.fitting.named_starts import NAMED_STARTS
from dualflat.numeric import checks


def check_settings(estimator: Any, forms: Collection[str]) -> None:
    checks.check_choice(estimator.covariance_type, "covariance_type", forms)
    checks.check_number(estimator.reg_covar, "reg_covar", 0, auto=True)
    checks.check_choice(estimator.init_params, "init_params", ("auto", *NAMED_STARTS))
    checks.check_choice(estimator.warm_start, "warm_start", (True, False))
    checks.check_number(estimator.verbose_interval, "verbose_interval", 1, whole=True)


def ridge_of(estimator: Any) -> float | None:
    """None for "auto", which floors the variances and adds nothing to them."""
    return None if isinstance(estimator.reg_covar, str) else float(estimator.reg_covar)
