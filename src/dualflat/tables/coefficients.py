"""A mixture of regressions as an analyst would report it."""

from dataclasses import dataclass, field

from dualflat.tables.summary import Estimate, as_cells, as_separate_rows, odds_table, printed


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
