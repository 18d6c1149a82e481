"""Divergences between distributions, each written once for matched members and for tables."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from operator import methodcaller

import numpy as np

from dualflat.comparison import geodesics, pairs
from dualflat.comparison.chernoff import between_members
from dualflat.comparison.pairs import Crossed, Matched
from dualflat.engine import tables
from dualflat.families import Distribution, Multinomial, Product, entropies, integration
from dualflat.families.integration import N_SAMPLES
from dualflat.geometry.divergences import both_ways
from dualflat.geometry.f_divergence import f_terms
from dualflat.numeric import checks, ratios
from dualflat.numeric.arrays import Array, Seed

Compute = Callable[[Matched], Array]


def kl(pair: Matched) -> Array:
    return pair.kl()


def reverse_kl(pair: Matched) -> Array:
    return pair.reverse(kl)


def jeffreys(pair: Matched) -> Array:
    return pair.kl() + reverse_kl(pair)


def cross_entropy(pair: Matched) -> Array:
    return pair.kl() + pair.of_first(lambda p: np.asarray(p.entropy()))


def total_kl(pair: Matched) -> Array:
    return pair.kl() / pair.of_second(total_norm)


def total_norm(q: Distribution) -> Array:
    return np.sqrt(1 + (1 - q.entropy()) ** 2 + entropies.log_density_variance(q))


def skew_jensen(pair: Matched, alpha: float = 0.5) -> Array:
    checks.check_number(alpha, "alpha", 0, exclusive=True, below=1)
    return _jensen(pair, alpha)


def alpha_divergence(pair: Matched, alpha: float) -> Array:
    checks.check_number(alpha, "alpha", -np.inf)
    if alpha in (0, 1):
        return pair.kl() if alpha else reverse_kl(pair)
    with np.errstate(over="ignore"):
        return np.abs(np.expm1(-_jensen(pair, alpha)) / (alpha * (1 - alpha)))


def bhattacharyya(pair: Matched) -> Array:
    return skew_jensen(pair)


def squared_hellinger(pair: Matched) -> Array:
    return alpha_divergence(pair, 0.5) / 4


def hellinger(pair: Matched) -> Array:
    return np.sqrt(squared_hellinger(pair))


def chi_square(pair: Matched) -> Array:
    return 2 * alpha_divergence(pair, 2)


def chernoff_information(pair: Matched) -> Array:
    return pair.apply(lambda p, q: between_members(p, q).information)


def fisher_rao(pair: Matched) -> Array:
    return pair.apply(geodesics.fisher_rao)


def tsallis(pair: Matched, alpha: float) -> Array:
    return sharma_mittal(pair, alpha, alpha)


def renyi(pair: Matched, alpha: float) -> Array:
    checks.check_number(alpha, "alpha", 0, exclusive=True)
    return pair.kl() if alpha == 1 else np.abs(_jensen(pair, alpha) / (1 - alpha))


def sharma_mittal(pair: Matched, alpha: float, beta: float) -> Array:
    checks.check_number(beta, "beta", -np.inf)
    return entropies.deformed(renyi(pair, alpha), beta - 1)


def cauchy_schwarz(pair: Matched) -> Array:
    return _polar(pair)[2]


def l2(pair: Matched) -> Array:
    """∫p² + ∫q² − 2∫pq, as a sum of two terms that are never negative."""
    first, second, angle = _polar(pair)
    with np.errstate(invalid="ignore", over="ignore"):
        a, b = np.exp(first / 2), np.exp(second / 2)
        result = (a - b) ** 2 - 2 * a * b * np.expm1(-angle)
    return np.where(np.isnan(result), np.where(angle == 0, 0, np.inf), result)


def integrated(
    terms: Callable[[Array, Array], Array],
    pair: Matched,
    n_samples: int = N_SAMPLES,
    random_state: Seed = 0,
    power: float = 1,
) -> Array:
    """An f-divergence, from its terms as a function of both log-masses."""
    checks.check_number(n_samples, "n_samples", 2, whole=True)

    def one(p: Distribution, q: Distribution) -> float:
        if len(first := p.family.split(p)) == 1:
            p, q = first[0], q.family.split(q)[0]
        return integration.integral(
            [per_trial(p), per_trial(q)],
            lambda x, logs, log_dx: terms(*(logs + log_dx)),
            power,
            n_samples,
            random_state,
        )

    return pair.apply(partial(integration.for_each, one))


def f_divergence(
    pair: Matched, f: Callable[[Array], Array], n_samples: int = N_SAMPLES, random_state: Seed = 0
) -> Array:
    return integrated(partial(f_terms, f), pair, n_samples, random_state, integration.HEAVY)


def total_variation_terms(a: Array, b: Array) -> Array:
    return -np.exp(np.maximum(a, b)) * np.expm1(-np.abs(a - b)) / 2


def total_variation(pair: Matched, n_samples: int = N_SAMPLES, random_state: Seed = 0) -> Array:
    return np.minimum(integrated(total_variation_terms, pair, n_samples, random_state), 1)


def jensen_shannon_terms(a: Array, b: Array) -> Array:
    return ratios.jensen_shannon_term(np.exp(a), np.exp(b))


def jensen_shannon(pair: Matched, n_samples: int = N_SAMPLES, random_state: Seed = 0) -> Array:
    return np.minimum(integrated(jensen_shannon_terms, pair, n_samples, random_state), np.log(2))


def per_trial(p: Distribution) -> Distribution:
    """A fitted multinomial samples rows of its usual total, but is compared as for one trial."""
    if isinstance(p.family, Product):
        return Product.of(*map(per_trial, p.family.split(p)))
    if isinstance(p.family, Multinomial):
        return Distribution(replace(p.family, typical_trials=1), p.values, p.source)
    return p


def _jensen(pair: Matched, alpha: float) -> Array:
    return pair.apply(lambda p, q: pairs.skew_jensen(p, q, alpha))


def _polar(pair: Matched) -> tuple[Array, Array, Array]:
    """log ∫p², log ∫q², and the Cauchy-Schwarz divergence."""

    def log_square(p: Distribution) -> Array:
        return np.asarray(p.family.log_power_integral(p, 2))

    first, second = pair.of_first(log_square), pair.of_second(log_square)
    with np.errstate(invalid="ignore"):
        angle = np.maximum((first + second) / 2 - pair.apply(pairs.log_inner_product), 0)
    return first, second, np.where(pair.kl() == 0, 0, np.where(np.isnan(angle), np.inf, angle))


def on_side(compute: Compute, side: str) -> Compute:
    """The divergence between a point and a centre, where the centre holds the slot `side`."""
    if side == "symmetric":
        return partial(both_ways, compute)
    return compute if side == "right" else methodcaller("reverse", compute)


def between(p: Distribution, q: Distribution, compute: Compute = kl) -> Array:
    """The divergence of matching members, which broadcast."""
    p, q = pairs.alike(p, q)
    shape = pairs.broadcast_shape(p, q)
    return np.array(np.broadcast_to(compute(Matched(p, q)), shape))[()]


def table(p: Distribution, q: Distribution, compute: Compute = kl) -> Array:
    """The divergence of each member of p from each member of q."""
    p, q = (member if member.shape else member[None] for member in pairs.alike(p, q))
    if len(p.shape) + len(q.shape) != 2:
        raise ValueError(
            f"P and Q must have one batch axis each, not shapes {p.shape} and {q.shape}"
        )
    side = max(8, min(1000, (1 << 21) // (pairs.member_size(q) + 2)))
    return tables.tabulate(len(p), len(q), lambda i, j: compute(Crossed(p[i], q[j])), side, side)
