"""What the components' own divergences say about the KL and the entropies of mixtures."""

from functools import cached_property

import numpy as np
from scipy import linalg
from scipy.special import entr

from dualflat.comparison import divergences
from dualflat.engine.threads import gather
from dualflat.families import Distribution, Family, Independent, Normal, Product
from dualflat.families.gaussian_forms import has_one_spread, is_gaussian, moments
from dualflat.mixtures import line
from dualflat.mixtures.compare.overlap import log_overlaps_with, log_sums
from dualflat.mixtures.mixture import Mixture, unchecked_mixture
from dualflat.numeric import ratios
from dualflat.numeric.arrays import Array

MOST_PAIRS = 4_000_000  # of components, in a table that a bound needs
MOST_SLOW_PAIRS = 250_000  # likewise, where no matrix product gives the table
_CELLS = 48


class Parts:
    """For KL(m : other), with no component of weight 0 in either."""

    def __init__(self, m: Mixture, other: Mixture) -> None:
        self.m, self.other = m, other

    def variational(self) -> float:
        """Hershey and Olsen's approximation."""
        return float(self.m.weights @ (self._nearness(self.m) - self._nearness(self.other)))

    def matching(self) -> float:
        """Goldberger, Gordon and Greenspan's approximation."""
        return float(self.m.weights @ (self.m.log_weights - self._nearness(self.other, best=True)))

    def bounds(self) -> tuple[float, float]:
        """The tightest of the lower bounds and of the upper ones, with room for rounding."""
        lower, upper = self.partition(), np.inf
        if len(self.m) * len(self.other) <= MOST_PAIRS:
            upper = self.transport()
            if len(self.m) ** 2 <= MOST_PAIRS and _has_closed_forms(self.m.components):
                low, high = self.durrieu()
                lower, upper = np.fmax(lower, low), np.fmin(upper, high)
        return float(max(lower * (1 - 1e-9) - 1e-11, 0)), float(max(upper, 0) * (1 + 1e-9) + 1e-11)

    @cached_property
    def mean_entropy(self) -> float:
        """That of m's components, which is the entropy of x once its component is known."""
        return float(self.m.weights @ self.m.components.entropy())

    def entropy_bounds(self) -> tuple[float, float]:
        """For m, which must also be the other. Not knowing the component adds at most the weights'
        entropy. Kolchinsky and Tracey's pairwise bounds, and a Gaussian's, are often tighter."""
        m, p = self.m, self.m.components
        lower, upper = self.cross_entropy_bounds()
        lower = max(lower, self.mean_entropy)
        upper = min(upper, self.mean_entropy + float(entr(m.weights).sum()))
        if m.family.is_exponential and len(m) ** 2 <= MOST_SLOW_PAIRS:
            scores = m.log_weights - divergences.table(p, p, divergences.bhattacharyya)
            lower = max(lower, self.mean_entropy - float(m.weights @ log_sums(scores)[:, 0]))
        if is_gaussian(m.family):
            cov = np.atleast_2d(m.cov())
            cov = cov * (1 + 1e-12 * np.eye(len(cov)))  # so that rounding cannot narrow it
            upper = min(upper, float(np.linalg.slogdet(2 * np.pi * np.e * cov)[1]) / 2)
        return lower, upper

    def cross_entropy_bounds(self) -> tuple[float, float]:
        """Jensen's inequality on −log, and the variational bound, for each component of m."""
        m, lower = self.m, -np.inf
        is_large = len(self.other) > 1 and len(m) * len(self.other) > MOST_PAIRS
        if is_large or not m.family.is_exponential:
            return lower, np.inf
        if _has_closed_forms(m.components):
            lower = -float(m.weights @ log_overlaps_with(m.components, self.other))
        return lower, self.mean_entropy - float(m.weights @ self._nearness(self.other))

    def durrieu(self) -> tuple[float, float]:
        """Durrieu, Thiran and Kelly's bounds."""
        (w, p), entropies = (self.m.weights, self.m.components), self.m.components.entropy()
        with np.errstate(invalid="ignore"):
            low = self._nearness(self.m) - log_overlaps_with(p, self.other) - entropies
            high = log_overlaps_with(p, self.m) - self._nearness(self.other) + entropies
            return float(w @ low), float(w @ high)

    def transport(self) -> float:
        """Σ φ·(log(φ/ψ) + K), for φ with m's weights as row sums, and ψ with the other's as
        column sums. Each step of the alternation that lowers it is a bound."""
        table, own, theirs = self._table, self.m.log_weights[:, None], self.other.log_weights
        if np.isinf(table).all(axis=1).any():
            return np.inf
        psi, bound = own + theirs, np.inf
        for _ in range(int(np.clip(2e7 // table.size, 3, 200))):
            rows = log_sums(psi - table)
            last, bound = bound, float(self.m.weights @ (own - rows)[:, 0])
            if last - bound < 1e-7 * bound + 1e-13:
                break
            phi = psi - table + (own - rows)
            psi = phi + (theirs - np.maximum(log_sums(phi.T)[:, 0], -1e300))
        return bound

    def partition(self) -> float:
        """The KL of the masses in slices across one direction, which never exceeds the whole."""
        best = 0.0
        for views in self._views():
            x = np.sort(np.concatenate([view.sample(8 * _CELLS, 0).ravel() for view in views]))[
                8::16
            ]
            a, b = (np.diff(view.cdf(x), prepend=0, append=1).clip(0) for view in views)
            gap = np.sign(a - b) * np.minimum(np.abs(a - b) / 2, 1e-10)  # what rounding could add
            best = max(best, float(ratios.relative_entropy(a - gap, b + gap).sum()))
        return best

    def _views(self) -> list[list[Mixture]]:
        """Pairs of mixtures of one variable, each pair a function of x."""
        both, d = (self.m, self.other), self.m.n_columns
        if is_gaussian(self.m.family) and d > 1:
            a, b = (own.cov() * (1 + 1e-12 * np.eye(d)) for own in both)
            axes = linalg.eigh(a, b)[1].T[sorted({0, 1, d - 2, d - 1})]
            shift = np.linalg.solve(b, self.m.mean() - self.other.mean())
            axes = np.vstack([axes, shift]) if shift.any() else axes
            return [
                [_along(own, axis) for own in both]
                for axis in axes[: 1 + 200_000 // max(map(len, both))]
            ]
        pairs = [list(both)]
        if d > 1 and isinstance(self.m.family, Product | Independent):
            family = self.m.family
            single = (
                [c.start for c in family.columns if c.stop == c.start + 1]
                if isinstance(family, Product)
                else range(d)
            )
            pairs = [[own.marginal(column) for own in both] for column in single[:8]]
        return [pair for pair in pairs if line.as_scalar(pair[0]) is not None]

    @cached_property
    def _table(self) -> Array:
        return divergences.table(self.m.components, self.other.components)

    def _nearness(self, to: Mixture, best: bool = False) -> Array:
        """log Σⱼ vⱼ·exp(−KL(pᵢ : qⱼ)) for each component of m, or its largest term."""
        p, step = self.m.components, max(1, (1 << 20) // len(to))

        def rows(start: int) -> Array:
            scores = to.log_weights - divergences.table(p[start : start + step], to.components)
            return scores.max(axis=1) if best else log_sums(scores)[:, 0]

        return np.concatenate(gather(rows, range(0, len(p), step)))


def _along(m: Mixture, axis: Array) -> Mixture:
    mean, spread = moments(m.components)
    spread = spread[:1] if has_one_spread(spread) else spread
    variance = spread @ axis**2 if spread.ndim == 2 else spread @ axis @ axis
    return unchecked_mixture(
        m.weights, Normal().at(mean=mean @ axis, sd=np.sqrt(variance.clip(1e-300)))
    )


def _has_closed_forms(p: Distribution) -> bool:
    """Whether entropies and ∫pq need no sampling, nor an integral for each pair."""
    family = p.family.factor
    if family is p.family and p.event_shape != (1,) and (factors := family.split(p)):
        return all(map(_has_closed_forms, factors))
    own = type(family).log_power_integral is not Family.log_power_integral
    return own and family.is_exponential and not (family.support.whole and family.has_carrier)
