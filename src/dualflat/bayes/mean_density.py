"""The unrestricted estimate, as a distribution."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from dualflat.bayes.members import Members, members_of
from dualflat.bayes.model import Model
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array, Seed, as_rng


class MeanDensity(ABC):
    """The posterior mean of a density, which is also the distribution of the next observation.

    `estimates`, `uniform_estimates` and `predictive` make these. Calling one gives its `pdf`.

    Examples
    --------
    >>> from dualflat import bayes
    >>> following = bayes.predictive("gamma", [2, 3, 7, 8])
    >>> print(following.pdf(4).round(3), following.cdf([4, 20]).round(3))
    0.139 [0.429 0.979]
    >>> following.sample(100, random_state=0).shape
    (100,)
    """

    def logpdf(self, x: ArrayLike) -> Array:
        """The log-density at each x, or for counts the log-probability."""
        return _at_each(self._logpdf, x)

    def pdf(self, x: ArrayLike) -> Array:
        """The density at each x, or for counts the probability."""
        return np.exp(self.logpdf(x))

    __call__ = pmf = pdf

    def cdf(self, x: ArrayLike) -> Array:
        """The probability of at most each x."""
        return np.minimum(_at_each(self._cdf, x), 1)

    def sample(self, n: int, random_state: Seed = None) -> Array:
        """Draw n independent values, each from a member that is drawn from the posterior."""
        checks.check_number(n, "n", 0, whole=True)
        return np.reshape(self._draws(n, as_rng(random_state)), n) if n else np.empty(0)

    @abstractmethod
    def _logpdf(self, x: Array) -> Array: ...

    @abstractmethod
    def _cdf(self, x: Array) -> Array: ...

    @abstractmethod
    def _draws(self, n: int, rng: np.random.Generator) -> Array: ...


class Posterior(Protocol):
    model: Model

    @property
    def nodes(self) -> tuple[Array, Array]:
        """Parameters, and their shares of the posterior."""

    def mean(self) -> Array:
        """Of each parameter; not finite where that does not exist."""

    def log_mean(self, logs: Callable[[Members, Array], Array], x: Array) -> Array:
        """For each x, log E exp(logs), where `logs` gives a table of (x, members)."""

    def least_risk(self, loss: str) -> Array | None:
        """The parameters of the restricted estimate; None if every risk is infinite."""


@dataclass(frozen=True, repr=False)
class AveragedMembers(MeanDensity):
    posterior: Posterior

    def __repr__(self) -> str:
        return f"<MeanDensity after {self.posterior.model.x.counts.sum():,} observation(s)>"

    def _logpdf(self, x: Array) -> Array:
        return self.posterior.log_mean(lambda members, at: members.logs(at), x)

    def _cdf(self, x: Array) -> Array:
        return np.exp(self.posterior.log_mean(lambda members, at: members.log_cdfs(at), x))

    def _draws(self, n: int, rng: np.random.Generator) -> Array:
        thetas, shares = self.posterior.nodes
        return members_of(self.posterior.model.family, rng.choice(thetas, n, p=shares)).draws(rng)


@dataclass(frozen=True)
class AveragedUniforms(MeanDensity):
    """The mean of U[0, a], where a is Pareto with this shape and minimum."""

    shape: float
    minimum: float

    def _logpdf(self, x: Array) -> Array:
        level = np.log(self.shape / (self.shape + 1) / self.minimum)
        fall = (self.shape + 1) * np.log(np.maximum(x / self.minimum, 1))
        return np.where(x < 0, -np.inf, level - fall)

    def _cdf(self, x: Array) -> Array:
        ratios = x / self.minimum
        beyond = 1 - np.maximum(ratios, 1) ** -self.shape
        return (self.shape * ratios.clip(0, 1) + beyond) / (self.shape + 1)

    def _draws(self, n: int, rng: np.random.Generator) -> Array:
        return rng.uniform(0, self.minimum * (1 + rng.pareto(self.shape, n)))


def _at_each(function: Callable[[Array], Array], x: ArrayLike) -> Array:
    points = checks.as_floats(x, "x")
    with np.errstate(all="ignore"):
        return function(points.ravel()).reshape(points.shape)[()] if points.size else points
