"""An exponential family as a generator."""

from dataclasses import dataclass

from dualflat.families import Distribution, Family
from dualflat.geometry.generator import Generator
from dualflat.numeric.arrays import Array
from dualflat.numeric.domains import Domain


@dataclass(frozen=True)
class LogNormalizer(Generator):
    """F(θ), whose gradient is η and whose divergence B(θ_q : θ_p) is KL(p : q)."""

    family: Family

    @property
    def domain(self) -> Domain:
        return Domain("natural parameters", rule=lambda x: self.family.has_natural(self._own(x)))

    def value(self, x: Array) -> Array:
        return self.family.log_normalizer(self._own(x))

    def gradient(self, x: Array) -> Array:
        return self.at_natural(x).expectation.reshape(x.shape)

    def inverse_gradient(self, y: Array) -> Array:
        return self.at_expectation(y).natural.reshape(y.shape)

    def bregman(self, p: Array, q: Array) -> Array:
        return self.family.kl(self.at_natural(q), self.at_natural(p))

    def at_natural(self, x: Array) -> Distribution:
        return Distribution.at_natural(self.family, self._own(x))

    def at_expectation(self, y: Array) -> Distribution:
        return Distribution.at_expectation(self.family, self._own(y))

    def _own(self, x: Array) -> Array:
        """A generator's points always have a last axis, and a scalar θ has none."""
        return x[..., 0] if self.family.scalar_statistic else x
