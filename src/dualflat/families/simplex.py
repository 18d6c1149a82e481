"""What the families over categories share."""

import numpy as np
from scipy.special import entr, log_softmax, softmax

from dualflat.families.distribution import Distribution
from dualflat.families.family import Family, Parameter, Params
from dualflat.numeric.arrays import Array, concat, with_zero
from dualflat.numeric.domains import SIMPLEX
from dualflat.numeric.linalg import outer
from dualflat.numeric.ratios import relative_entropy, root_gap, softmax_kl


class Simplex(Family):
    """What the categorical and the multinomial share: θ_c = log(p_c / p₀) for c ≥ 1."""

    parameters = {"p": Parameter(SIMPLEX, 1)}

    @property
    def unit(self) -> int:
        """The number of trials that coordinates and divergences are for."""
        return 1

    def log_normalizer(self, natural: Array) -> Array:
        return self.unit * np.logaddexp.reduce(with_zero(natural), axis=-1)

    def arguments(self, p: Distribution) -> Params:
        """The probabilities and their logarithms, which outlive their underflow."""
        if p.is_from("natural"):
            return p.values[0], log_softmax(with_zero(p.natural), axis=-1)
        with np.errstate(divide="ignore"):
            return p.values[0], np.log(p.values[0])

    def natural(self, p: Array, log_p: Array) -> Array:
        with np.errstate(invalid="ignore"):
            return np.where(log_p[..., 1:] == -np.inf, -np.inf, log_p[..., 1:] - log_p[..., :1])

    def expectation(self, p: Array, log_p: Array) -> Array:
        return self.unit * p[..., 1:]

    def params_from_natural(self, natural: Array) -> Params:
        return (softmax(with_zero(natural), axis=-1),)

    def params_from_expectation(self, expectation: Array) -> Params:
        rest = expectation / self.unit
        return (concat(np.maximum(1 - rest.sum(axis=-1, keepdims=True), 0), rest),)

    def kl(self, p: Distribution, q: Distribution) -> Array:
        (a, log_a), (b, log_b) = p.arguments, q.arguments
        result = relative_entropy(a, b).sum(axis=-1)
        if p.is_from("natural") or q.is_from("natural"):
            with np.errstate(invalid="ignore"):
                by_logits = softmax_kl(log_a, with_zero(q.natural - p.natural))
            result = np.where(np.isfinite(log_a + log_b).all(axis=-1), by_logits, result)
        return self.unit * result

    def entropy(self, p: Distribution) -> Array:
        return entr(p.values[0]).sum(axis=-1)

    def log_power_integral(self, p: Distribution, s: float) -> Array:
        return np.logaddexp.reduce(s * p.arguments[1], axis=-1)

    def fisher(self, p: Array, log_p: Array) -> Array:
        return self.unit * trial_covariance(p)[..., 1:, 1:]

    def rao(self, p: Distribution, q: Distribution) -> Array:
        chord = np.linalg.norm(root_gap(*p.values, *q.values), axis=-1)
        return 4 * np.sqrt(self.unit) * np.arcsin(chord / 2)

    def geometric_mean(
        self, p: Distribution, q: Distribution, alpha: Array
    ) -> tuple[Distribution, Array]:
        if p.is_from("natural") and q.is_from("natural"):
            return super().geometric_mean(p, q, alpha)
        # θ cannot describe a p₀ of 0, but the logarithms can.
        a, b, share = p.arguments[1], q.arguments[1], alpha[..., None]
        with np.errstate(invalid="ignore"):
            logs = np.where(a == b, a, share * a + (1 - share) * b)
        exists = np.isfinite(logs.max(axis=-1))
        return Distribution(self, (softmax(np.where(exists[..., None], logs, a), axis=-1),)), exists


def trial_covariance(p: Array) -> Array:
    return p[..., None] * np.eye(p.shape[-1]) - outer(p, p)
