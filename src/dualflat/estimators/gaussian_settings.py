"""What both stand-ins for scikit-learn's Gaussian mixtures do with the settings that they share."""

from collections.abc import Collection
from typing import Any

from dualflat.estimators import shell
from dualflat.fitting.named_starts import NAMED_STARTS
from dualflat.numeric import checks

# The private methods by which subclasses of scikit-learn's mixtures change a fit or its answers.
_HOOKS = (
    "_e_step",
    "_m_step",
    "_initialize",
    "_initialize_parameters",
    "_compute_lower_bound",
    "_estimate_log_prob",
    "_estimate_log_prob_resp",
    "_estimate_log_weights",
    "_estimate_weighted_log_prob",
    "_estimate_weights",
    "_estimate_means",
    "_estimate_precisions",
    "_check_parameters",
    "_get_parameters",
    "_set_parameters",
)


def check_settings(estimator: Any, forms: Collection[str]) -> None:
    shell.refuse_overrides(estimator, _HOOKS)
    checks.check_choice(estimator.covariance_type, "covariance_type", forms)
    checks.check_number(estimator.reg_covar, "reg_covar", 0, auto=True)
    checks.check_choice(estimator.init_params, "init_params", ("auto", *NAMED_STARTS))
    checks.check_choice(estimator.warm_start, "warm_start", (True, False))
    checks.check_number(estimator.verbose_interval, "verbose_interval", 1, whole=True)


def ridge_of(estimator: Any) -> float | None:
    """None for "auto", which floors the variances and adds nothing to them."""
    return None if isinstance(estimator.reg_covar, str) else float(estimator.reg_covar)
