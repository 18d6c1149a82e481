"""What an estimator says of the covariates on its weights, and how it finds them for new rows."""

from typing import Any

import numpy as np

from dualflat.data.terms import Terms
from dualflat.data.words import find_name
from dualflat.engine.sources.parts import Parted
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array
from dualflat.numeric.messages import InputError, InPython, Place, Setting
from dualflat.tables.covariates import Covariates
from dualflat.tables.design import Design


class CovariateAttributes:
    """Each compares a component with the first, whose own row is therefore 0."""

    _covariates: Covariates | None = None

    @property
    def covariate_names_(self) -> list[str]:
        """The terms: each number, and each category but a column's first."""
        return self._fitted_covariates.design.terms.titles

    @property
    def covariate_coef_(self) -> Array:
        """The change in log odds for each unit of each term, shape (n_components, terms)."""
        return self._fitted_covariates.coefficients[:, 1:]

    @property
    def covariate_intercept_(self) -> Array:
        """The log odds where every term is 0."""
        return self._fitted_covariates.coefficients[:, 0]

    @property
    def covariate_stderr_(self) -> Array:
        """The standard errors of `covariate_coef_`, from the observed information."""
        return self._fitted_covariates.errors[:, 1:]

    @property
    def covariate_odds_ratios_(self) -> Array:
        """exp(`covariate_coef_`)"""
        with np.errstate(over="ignore"):
            return np.exp(self.covariate_coef_)

    @property
    def _fitted_covariates(self) -> Covariates:
        if self._covariates is None:
            raise AttributeError(f"this {type(self).__name__} was not fitted with covariates")
        return self._covariates

    def _beside(self) -> dict[str, Terms]:
        """By argument, what the model needs of new rows besides X."""
        return {"covariates": self._covariates.design.terms} if self._covariates else {}

    def _given(self, role: str, X: Any, given: Any) -> Any:
        """The table for an argument: as given, or else the columns of X that have its names."""
        if (terms := self._beside().get(role)) is None:
            if given is not None:
                raise InputError("this model was fitted without ", Setting(role))
            return None
        parted = Parted(X, {role: _named(terms, X) if given is None else given})
        return parted[role]

    def _z(self, X: Any, covariates: Any) -> Array | None:
        """New rows' covariates, as the fit took them."""
        table = self._given("covariates", X, covariates)
        return None if self._covariates is None else self._covariates.design(table)


def covariates_of(parted: Parted, weights: Any) -> Design | None:
    if "covariates" not in parted:
        return None
    design = Design.of(parted, "covariates", weights)
    if not design.width:
        raise InputError(Setting("covariates"), " has no column that varies")
    return design


def _named(terms: Terms, X: Any) -> list[Any]:
    columns = checks.names_of(X)
    lacking = [n for n in terms.names if columns is None or find_name(n, list(columns)) is None]
    if terms.names and not lacking:
        return terms.names
    raise InputError(
        "this model was fitted with ",
        Setting(terms.role),
        *([", and ", Place(), f" has no column {lacking[0]!r}"] if lacking else []),
        InPython(f"; pass {terms.role}= too"),
    )
