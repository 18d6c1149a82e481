"""Factor analysers (Ghahramani and Hinton 1996), in time and memory linear in the columns."""

from functools import cached_property
from typing import Any

import numpy as np

from dualflat.emissions.emission import Estimate, Seeds
from dualflat.emissions.gaussian import GaussianEmission
from dualflat.emissions.gaussian_scoring import GaussianScoring
from dualflat.engine import effort
from dualflat.engine.factors import Factored, FactorLift, MarginalFactored
from dualflat.engine.forms import Form
from dualflat.engine.kernels.expanded import SQUARES
from dualflat.engine.lift import Lift
from dualflat.engine.rows import Rows
from dualflat.engine.summary import Summary
from dualflat.engine.threads import gather
from dualflat.families import Distribution
from dualflat.families.covariance import DIAGONAL
from dualflat.numeric import checks, linalg
from dualflat.numeric.arrays import Array

_SEEDING_AXES = 48  # principal ones, on which wider rows are seeded


class LowRankScoring(GaussianScoring):
    def form(self, components: Distribution, bias: Array) -> Form:
        return self._built(Factored, components, bias)

    def marginal_form(self, components: Distribution, bias: Array) -> Form:
        return self._built(MarginalFactored, components, bias)

    def n_parameters(self, components: Distribution) -> int:
        """Loadings are settled only up to a rotation."""
        k, d, r = components.values[1].shape
        return k * (d + min(d + d * r - r * (r - 1) // 2, d * (d + 1) // 2))

    def _built(self, kind: Any, components: Distribution, bias: Array) -> Form:
        mean, factors = components.family.arguments(components)
        projections, peaks = factors.projection()  # type: ignore[attr-defined]
        return kind(mean, projections, components.values[2], peaks + bias)


class LowRankEmission(GaussianEmission):
    """Its `structure` is that of the noise, which has the floor."""

    scoring = LowRankScoring()
    is_iterative = True

    def __init__(self, family: Any, rows: Rows, **options: Any) -> None:
        super().__init__(family, rows, **options)
        self.structure, self._rank = DIAGONAL, family.rank
        if family.rank == "auto":
            raise ValueError(
                "with covariates or in a product, low_rank covariances need a number for their rank"
            )
        if family.rank >= rows.columns:
            raise ValueError(f"rank must be below the {rows.columns} column(s), not {family.rank}")

    def update(self, summary: Summary, previous: Estimate | None = None) -> Estimate:
        mean, loadings, noise = self._regression(summary)
        collapsed = (noise < self.floor).sum(axis=1)
        noise = np.maximum(self.ridged(noise), 0 if self.ridge else self.floor)
        return Estimate(
            Distribution(self.family, (mean, loadings, noise)),
            collapsed.copy,
            bool(collapsed.any()),
        )

    def exact(self, summary: Summary) -> Distribution:
        return Distribution(self.family, self._regression(summary))

    def lift(self, k: int) -> Lift:
        """A start guesses that each component's factors are the table's principal coordinates."""
        guesses = np.broadcast_to(self._axes[:, : self._rank], (k, self.rows.columns, self._rank))
        anchors = self._origin[None].repeat(k, axis=0)
        return FactorLift(anchors, self._origin, SQUARES, projections=guesses, noise=None)

    def summary_of(self, members: Distribution) -> Summary:
        mean, loadings, noise = members.values
        squares = np.eye(self._rank) + loadings.mT @ (loadings / noise[..., None])
        cross = np.concatenate([loadings @ _power(squares, 0.5), squares], axis=1)
        variances = np.hstack([members.var(), linalg.diagonal(squares)])
        mean = np.hstack([mean, np.zeros((len(mean), self._rank))])
        return Summary(
            np.ones(len(mean)), mean, np.concatenate([variances[..., None], cross], axis=2)
        )

    def unpenalised(self, members: Distribution) -> Distribution:
        mean, loadings, noise = members.values
        noise = np.maximum(noise - (self.ridge or 0), 1e-6 * noise)
        return Distribution(members.family, (mean, loadings, noise))

    @property
    def least_rows(self) -> int:
        return self._rank + 2

    def check(self, k: int) -> None:
        job = f"a fit of {k} component(s) of rank {self._rank} in {self.rows.columns:,} dimensions"
        checks.check_memory(20 * k * self.lift(1).width, job, "use a lower rank")
        super().check(k)

    def negligible_gain(self, k: int) -> float:
        """Spare factors crawl after noise, which lifts the likelihood by half a nat a parameter."""
        return effort.OF_A_PARAMETER * k * self.lift(1).width / self.rows.size

    def stands_apart(self, summary: Summary, which: Array) -> Array:
        return np.zeros(len(summary), dtype=bool)

    def log_likelihoods(self, summary: Summary) -> Array:
        return -summary.count * self._likeliest(summary).entropy()

    def is_possible(self, summary: Summary) -> bool:
        return bool((self._regression(summary)[2] > -self.floor).all())

    def seeding_metrics(self, rows: Rows) -> list[Seeds | Array]:
        def projected(span: slice) -> Array:
            return (rows.block(span) - self._origin) @ self._axes[:, :_SEEDING_AXES]

        coordinates = np.vstack(gather(projected, rows.spans(1 + (1 << 20) // rows.columns)))
        return [coordinates - coordinates.mean(axis=0)]

    def _collapsed(self, summary: Summary) -> Array:
        return self.update(summary).collapsed()

    def _regression(self, summary: Summary) -> tuple[Array, Array, Array]:
        """Of the columns on the factors. Those are let have any mean and covariance, which the
        loadings then take in: that is EM still, and far quicker (Liu, Rubin and Wu 1998)."""
        assert summary.spread is not None
        d = self.rows.columns
        loadings = summary.spread[:, :d, 1:] @ _power(summary.spread[:, d:, 1:], -0.5)
        return (
            summary.mean[:, :d],
            loadings,
            summary.variances[:, :d] - np.vecdot(loadings, loadings),
        )

    @cached_property
    def _least_variances(self) -> Array:
        return np.append(self.floor, np.full(self._rank, 1e-300))

    @cached_property
    def _axes(self) -> Array:
        """Maps rows to the principal coordinates of their standardised columns."""
        from sklearn.utils.extmath import randomized_svd

        centred = self._sample - self._sample.mean(axis=0)
        sd = centred.std(axis=0)
        sd[sd <= 4e-16 * np.abs(self._origin)] = np.inf
        count = min(max(self._rank, _SEEDING_AXES), self.rows.columns)
        found = randomized_svd(centred / sd, min(count, len(centred)), random_state=0)[2].T
        return np.pad(found, [(0, 0), (0, count - found.shape[1])]) / sd[:, None]


def _power(matrices: Array, exponent: float) -> Array:
    """Of symmetric ones. A direction in which one is not positive is left out."""
    values, vectors = np.linalg.eigh(matrices)
    is_kept = values > 1e-14 * values.max(axis=-1, initial=0, keepdims=True)
    values = np.where(is_kept, values, 1) ** exponent * is_kept
    return (vectors * values[:, None]) @ vectors.mT
