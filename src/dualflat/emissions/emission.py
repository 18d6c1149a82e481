"""All that a fit asks of its components."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from dualflat.emissions.scoring import Scoring
from dualflat.engine.forms import Affine, Form
from dualflat.engine.lift import Lift
from dualflat.engine.rows import Rows
from dualflat.engine.summary import Summary
from dualflat.families import Distribution, Family
from dualflat.numeric.arrays import Array


class DegenerateComponent(ValueError):
    """A summary has no member, and no floor is there to catch it."""


class Seeds(NamedTuple):
    """For k-MLE++, which measures a row against a seed by the family's own divergence."""

    smoothing: float  # the share of the pooled fit in a seed, which keeps it from degenerating
    at: Callable[[Rows], Affine]  # a member at each row
    peaks: Callable[[], Array]  # each row's best score, from which its divergence is measured


class Estimate(NamedTuple):
    """What an update finds. All but the first two are for models with a floor or a prior."""

    members: Distribution
    # For each component, in how many directions only a floor keeps its density finite.
    collapsed: Callable[[], Array]
    is_floored: bool = False
    # Under a posterior, a row's expected log-density is that of `scored`, plus the `offsets`.
    scored: Distribution | None = None
    offsets: Array | float = 0.0
    penalty: float = 0.0  # the posterior's KL from the prior, which the objective pays
    shrunk: float = 0.0  # how many parameters the prior has taken the place of
    state: Any = None  # whatever else the next update goes on from

    @classmethod
    def given(cls, members: Distribution) -> Self:
        """Of members that no update has made, or that cannot collapse."""
        return cls(members, partial(np.zeros, len(members), int))


class Emission(Protocol):
    """A family bound to the rows that it is fitted to, which set the scale of its floors."""

    family: Family
    rows: Rows
    scoring: Scoring
    has_prior: bool = False  # whether its estimates have a penalty
    is_iterative: bool = False  # whether even one component takes more than one step
    has_fixed_width: bool = True  # whether summaries keep their shape whatever rows come
    thoroughness: int = 1  # the search makes so many times the starts, and runs each further

    # The two halves of a step

    def prepare(self, components: Distribution, bias: Array) -> Form:
        """The form that scores the rows. Its lift sums what `update` needs."""
        return self.scoring.form(components, bias)

    def update(self, summary: Summary, previous: Estimate | None = None) -> Estimate:
        """Members within the floors that suit the summaries best, or better than `previous` do."""

    def n_parameters(self, components: Distribution) -> int:
        return self.scoring.n_parameters(components)

    # Summaries

    def lift(self, k: int) -> Lift:
        """For rows whose components are given, and that no member has scored."""

    @property
    def resolution(self) -> Any:
        """Variances below this need not be summed accurately."""
        return 0.0

    @property
    def pooled(self) -> Summary:
        """The summary of all the rows as one component."""

    def summary_of(self, members: Distribution) -> Summary:
        """What one observation from each member would add, on average."""
        raise ValueError(f"{self.family!r} has no conjugate prior")

    def unpenalised(self, members: Distribution) -> Distribution:
        """Fitted members as their rows alone would give them, with nothing added to those."""
        return members

    def exact(self, summary: Summary) -> Distribution:
        """The likeliest members, with no floor."""
        return self.update(summary).members

    # Health

    def check(self, k: int) -> None:
        """Refuse k components if they cannot fit in memory, or the rows if they have no fit."""
        return None

    @property
    def least_rows(self) -> int:
        """The fewest rows on which a component's likelihood has a maximum."""

    @property
    def flat_directions(self) -> int:
        """In how many directions the rows as a whole have no spread."""

    def stands_apart(self, summary: Summary, which: Array) -> Array:
        """Whether each of some components lies far outside all of the rest."""
        return np.zeros(len(summary), dtype=bool)

    # For the search, SQUAREM and Hartigan's moves

    def update_cost(self, k: int) -> float:
        """The work of updating k members, in the engine's units."""
        return 0.0

    def negligible_gain(self, k: int) -> float:
        """In the mean log-likelihood, which is not worth many more steps."""
        return 0.0

    def seeding_metrics(self, rows: Rows) -> list[Seeds | Array]:
        """Ways to divide rows among seeds, the most promising first: by the family's own
        divergence, or as Euclidean coordinates."""

    def log_likelihoods(self, summary: Summary) -> Array:
        """Each summary's total score under its own estimate: N·F*(η), where no floor binds."""

    def tangent(self, summary: Summary, at: Summary) -> tuple[Array, Array]:
        """Two charts near `at`, such that ⟨Δ first, Δ second⟩ is the squared Fisher length."""

    def is_possible(self, summary: Summary) -> bool:
        """Whether an extrapolated summary stands for members at all."""

    def move_gains(self, summary: Summary, rows: Rows, span: slice, change: Array) -> Array:
        """How `log_likelihoods[j]` would change if row i joined j with weight change[j, i]."""
        raise ValueError(f"algorithm='hartigan' does not take {self.family!r}; use 'em' or 'kmle'")


class Wrapper:
    """An emission that is like another, but for what a subclass defines."""

    def __init__(self, inner: Emission) -> None:
        self.inner = inner
        self.family, self.rows, self.scoring = inner.family, inner.rows, inner.scoring
        self.has_prior, self.thoroughness = inner.has_prior, inner.thoroughness
        self.is_iterative, self.has_fixed_width = inner.is_iterative, inner.has_fixed_width

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "inner"), name)  # a copy has none at first
