"""A mixture of regressions as an analyst would report it."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from dualflat.families import Family
from dualflat.families.responses import Response
from dualflat.numeric.arrays import Array
from dualflat.tables.cells import Estimate, as_cells, as_separate_rows, odds_table, printed
from dualflat.tables.regression import Formula

_RUN_OFF = 3.0  # a standard error of a log shape that is on its way to a normal or a Poisson


@dataclass(frozen=True, repr=False)
class RegressionSummary:
    """What `MixtureRegressor.summary` finds. It prints as a table.

    Attributes
    ----------
    weights : Estimate
    coefficients, zero_coefficients, covariates : dict of Estimate
        By term, beginning with "intercept". The second are log odds of a family's `zero`, and the
        third log odds of each group against group 0.
    parameters : dict of Estimate
        Those of "sd", "scale", "df", "size" and "shape" that the family has.
    """

    size: float  # observations
    family: str
    link: str
    log_likelihood: float
    n_parameters: int
    bic: float
    weights: Estimate
    coefficients: dict[str, Estimate]
    zero_coefficients: dict[str, Estimate]
    parameters: dict[str, Estimate]
    covariates: dict[str, Estimate]
    notes: list[str] = field(default_factory=list)

    @property
    def title(self) -> str:
        return (
            f"{len(self.weights.value)} {self.family} regression(s) in {self.size:,.0f} rows, with "
            f"the {self.link} link; ± is a standard error"
        )

    def tables(self) -> dict[str, list[list[str]]]:
        """As text, by title, with a column for each group."""
        head = ["", *(f"group {j}" for j in range(len(self.weights.value)))]
        shares = ["share", *as_cells(*self.weights[:2], 100, "%")]
        found = {
            self.title: [
                head,
                shares,
                *as_separate_rows(self.coefficients),
                *as_separate_rows(self.parameters),
            ]
        }
        if self.zero_coefficients:
            found["Log odds of the zeros' share"] = [
                head,
                *as_separate_rows(self.zero_coefficients),
            ]
        return found | odds_table(self.covariates)

    def __repr__(self) -> str:
        return printed(self.tables(), self.notes)


def family_title(family: Family) -> str:
    name = "binomial" if family.name == "bernoulli" else family.name.replace("_", " ")
    return f"{name} {family_title(family.family)}" if hasattr(family, "family") else name


def separations(formula: Formula, covariances: Array) -> Iterator[str]:
    """Words on the terms that settle a row's response, or whether it is 0, by themselves."""
    response = formula.regression.response
    outcomes = [None if response.dispersion_name else "the response", "the zeros"]
    for outcome, own in zip(outcomes, covariances.swapaxes(0, 1), strict=False):
        within = " within some component" * (len(own) > 1)
        if outcome and (words := formula.design.unsettled(own, outcome + within)):
            yield words


def nuisances(response: Response, logs: Array, errors: Array) -> dict[str, Estimate]:
    """From the logarithms of the dispersion and the shape, and the standard errors of those."""
    found, (dispersion, shape) = {}, np.exp(logs.T)
    if response.dispersion_name:
        value = response.reported(dispersion)
        power = np.abs(np.log(response.reported(np.array(np.e))))  # of the dispersion, in that
        found[response.dispersion_name] = Estimate(value, value * power * errors[:, 0])
    if response.shape_name:
        error = np.where(errors[:, 1] < _RUN_OFF, shape * errors[:, 1], np.nan)
        found[response.shape_name] = Estimate(shape, error)
    return found
