"""Divergences between arrays, each written once for matched points and for tables.

A fitted estimator holds its measure, so every formula is a function that pickle can find by name.
"""

from collections.abc import Callable
from functools import partial
from operator import methodcaller, mul
from typing import Any, NamedTuple

import numpy as np

from dualflat.geometry.f_divergence import f_terms
from dualflat.geometry.generator import Generator, Separable
from dualflat.geometry.pairs import Matched
from dualflat.geometry.vector_generators import KullbackLeibler, SquaredEuclidean
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array
from dualflat.numeric.domains import NON_NEGATIVE, NON_ZERO, Domain


class Measure(NamedTuple):
    compute: Callable[[Matched], Array]
    domain: Domain = NON_NEGATIVE
    ndim: int = 1
    second_domain: Domain | None = None  # if q lives elsewhere than p
    skips_zeros: bool = False  # whether a column in which both are 0 plays no part
    sparse_p: bool = False  # whether a table never makes sparse rows of p dense
    sparse_q: bool = False  # nor, along with those, of q


_of_histograms = partial(Measure, skips_zeros=True)


def bregman(generator: Generator) -> Measure:
    measure = _for(generator, methodcaller("bregman", generator))
    if not isinstance(generator, Separable):
        return measure
    return measure._replace(sparse_p=True, sparse_q=generator.is_level_at_zero)


def canonical(generator: Generator) -> Measure:
    """F(p) + F*(q) − ⟨p, q⟩, where q is in the dual coordinates."""
    compute = _applying(_canonical, generator)
    return Measure(compute, generator.domain, generator.ndim, generator.dual_domain)


def _canonical(generator: Generator, p: Array, y: Array) -> Array:
    terms = generator.value(p), generator.conjugate.value(y), -generator.inner(p, y)
    # Where these cancel, y is near ∇F(p), and it loses nothing by going back to a point.
    is_clear = sum(terms) > 1e-5 * sum(map(np.abs, terms))
    with np.errstate(all="ignore"):
        return np.where(is_clear, sum(terms), generator.bregman(p, generator.inverse_gradient(y)))


def jeffreys(generator: Generator) -> Measure:
    return symmetrised(bregman(generator))


def jensen(generator: Generator, alpha: float = 0.5) -> Measure:
    """αF(p) + (1−α)F(q) − F(m), as the mean divergence to m = αp + (1−α)q."""
    checks.check_number(alpha, "alpha", 0, exclusive=True, below=1)
    return _for(generator, _applying(_jensen, generator, alpha))


def _jensen(generator: Generator, alpha: float, p: Array, q: Array) -> Array:
    mixed = np.where(p == q, p, alpha * p + (1 - alpha) * q)
    mixed = np.where(mixed == 0, np.where(np.abs(p + q) < 1e-300, p + q, 0), mixed)  # underflow
    return alpha * generator.bregman(p, mixed) + (1 - alpha) * generator.bregman(q, mixed)


def total_bregman(generator: Generator) -> Measure:
    """B(p : q) / √(1 + ‖∇F(q)‖²)"""
    return total(generator, partial(slope_norm, generator))


def total_kl() -> Measure:
    """KL(p : q) / √(1 + E_q[(1 + log q)²])"""
    return total(KullbackLeibler(), histogram_norm)._replace(skips_zeros=True)


def total(generator: Generator, norm: Callable[[Array], Array]) -> Measure:
    measure = _for(generator, partial(_total, generator, norm))
    # An empty column may add to the norm.
    return measure._replace(skips_zeros=False, sparse_p=isinstance(generator, Separable))


def _total(generator: Generator, norm: Callable[[Array], Array], pair: Matched) -> Array:
    return pair.bregman(generator) / pair.of_second(norm)


def slope_norm(generator: Generator, q: Array) -> Array:
    slope = generator.gradient(q)
    if np.isinf(slope).any():
        raise ValueError("total_bregman needs q off the edge of the domain, where ∇F is infinite")
    return np.sqrt(1 + generator.inner(slope, slope))


def histogram_norm(q: Array) -> Array:
    return np.sqrt(1 + np.vecdot(q, (1 + np.log(np.where(q > 0, q, 1))) ** 2))


def alpha_divergence(alpha: float) -> Measure:
    checks.check_number(alpha, "alpha", -np.inf)
    if alpha in (0, 1):
        return bregman(KullbackLeibler()) if alpha else reversed_(bregman(KullbackLeibler()))
    return _of_histograms(methodcaller("alpha", alpha), sparse_p=alpha > 0)


def reverse_kl() -> Measure:
    return alpha_divergence(0)


def squared_hellinger() -> Measure:
    return scaled(alpha_divergence(0.5), 0.25)


def hellinger() -> Measure:
    return mapped(squared_hellinger(), np.sqrt)


def chi_square() -> Measure:
    return scaled(alpha_divergence(2), 2)


def total_variation() -> Measure:
    return _of_histograms(methodcaller("total_variation"), sparse_p=True)


def jensen_shannon() -> Measure:
    return _of_histograms(methodcaller("jensen_shannon"), sparse_p=True)


def l2() -> Measure:
    return bregman(SquaredEuclidean())


def f_divergence(f: Callable[[Array], Array]) -> Measure:
    return _of_histograms(_applying(_f_sum, f))


def _f_sum(f: Callable[[Array], Array], p: Array, q: Array) -> Array:
    with np.errstate(divide="ignore"):
        return f_terms(f, np.log(p), np.log(q)).sum(axis=-1)


def cosine() -> Measure:
    return Measure(methodcaller("cosine"), NON_ZERO, skips_zeros=True, sparse_p=True, sparse_q=True)


def mapped(measure: Measure, function: Callable[[Array], Array]) -> Measure:
    return measure._replace(compute=partial(_composed, function, measure.compute))


def scaled(measure: Measure, factor: float) -> Measure:
    return mapped(measure, partial(mul, factor))


def reversed_(measure: Measure) -> Measure:
    return measure._replace(compute=methodcaller("reverse", measure.compute), sparse_p=False)


def symmetrised(measure: Measure) -> Measure:
    if measure.second_domain is not None:
        raise ValueError("the canonical divergence cannot be symmetrised; use 'jeffreys'")
    return measure._replace(compute=partial(both_ways, measure.compute), sparse_p=False)


def both_ways(compute: Callable[[Any], Array], pair: Any) -> Array:
    """D(p : q) + D(q : p), for a pair of arrays or of distributions."""
    return compute(pair) + pair.reverse(compute)


def _composed(
    function: Callable[[Array], Array], compute: Callable[[Matched], Array], pair: Matched
) -> Array:
    return function(compute(pair))


def _applying(formula: Callable[..., Array], *settings: Any) -> Callable[[Matched], Array]:
    """For a formula that takes these settings, and then points that broadcast."""
    return methodcaller("apply", partial(formula, *settings))


def _for(generator: Generator, compute: Callable[[Matched], Array]) -> Measure:
    is_separable = isinstance(generator, Separable)
    return Measure(compute, generator.domain, generator.ndim, skips_zeros=is_separable)
