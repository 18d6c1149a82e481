"""Functional Bregman divergences (Frigyik, Srivastava and Gupta, 2008).

d(f, g) = φ[f] − φ[g] − δφ[g; f − g], for a convex functional φ. Functions become values at nodes
with weights, and then this is a Bregman divergence between vectors.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dualflat.bayes.functions import Function, as_density, as_function
from dualflat.bayes.nodes import nodes_for
from dualflat.catalogue.lookup import between_mixtures
from dualflat.families import Distribution
from dualflat.families.gaussian_forms import is_gaussian
from dualflat.geometry.generator import Generator
from dualflat.geometry.vector_generators import KullbackLeibler, SquaredEuclidean
from dualflat.mixtures.compare.integrals import kl_terms
from dualflat.mixtures.mixture import Mixture
from dualflat.numeric import checks, domains
from dualflat.numeric.arrays import Array
from dualflat.numeric.warnings import filtered

Functional = Callable[[Array, Array], float]  # of a function's values, and their weights

_BETWEEN_DENSITIES = {"squared_error": "l2", "relative_entropy": "kl", "squared_bias": None}
_NAMED: dict[type, str] = {KullbackLeibler: "relative_entropy", SquaredEuclidean: "squared_error"}
_TINY = 1e-300  # below this, a value has lost digits to underflow
_NEGLIGIBLE = 1e-30  # of a function's largest value


def functional_divergence(
    f: Any,
    g: Any,
    kind: str | Generator | Functional = "squared_error",
    *,
    interval: ArrayLike | None = None,
    points: ArrayLike = (),
    grid: Any = None,
    weights: ArrayLike | None = None,
) -> float:
    """Measure a Bregman divergence d(f, g) between two functions or densities.

    Parameters
    ----------
    f, g : callable, distribution or array
        A distribution is a Distribution, a Mixture or one of SciPy's, and an array holds values on
        a grid. A callable of d variables takes an array (n, d), or one point (d,) at a time.
    kind : {"squared_error", "squared_bias", "relative_entropy"}, Generator or callable
        ∫(f − g)², (∫f − g)² or ∫f log(f/g) − f + g. A generator gives the integral of its
        divergence between f(x) and g(x). A callable φ(values, weights) is a functional of your
        own, in which Σ weights·… stands for ∫.
    interval : (low, high), or one such pair for each variable, optional
        What is integrated over: by default the whole space, or the densities' support.
    points : array, optional
        Places where a callable of one variable jumps or has a narrow peak, which quadrature could
        miss.
    grid : array or tuple of arrays, optional
        Nodes to use instead: one rising axis, or one for each variable. With `weights`, any nodes,
        and for d variables of shape (…, d).
    weights : array, optional
        The measure of each node. By default that is the trapezium rule's, or with no grid 1.

    Returns
    -------
    float

    Examples
    --------
    >>> from dualflat import bayes, families
    >>> f, g = families.Normal().at(mean=[0, 1], sd=[1, 2])
    >>> round(bayes.functional_divergence(f, g), 4)
    0.1003
    """
    f, g = as_density(f, "f"), as_density(g, "g")
    if isinstance(kind, Generator):
        kind = _NAMED.get(type(kind.plain), kind)
    is_whole = interval is None and grid is None and weights is None
    if isinstance(kind, str):
        checks.check_choice(kind, "kind", _BETWEEN_DENSITIES)
        if is_whole and _are_comparable(f, g):
            name = _BETWEEN_DENSITIES[kind]
            return float(between_mixtures([f], [g], name, {})[0, 0]) if name else 0.0
    first, second = as_function(f, "f"), as_function(g, "g")
    x, w = nodes_for([first, second], interval, points, grid, weights)
    a, b = first.values(x), second.values(x)
    if kind == "squared_error":
        return float(np.vdot(w, (a - b) ** 2))
    if kind == "squared_bias":
        return float(np.vdot(w, a - b) ** 2)
    if kind == "relative_entropy":
        logs = first.logs(x), second.logs(x)
        # Where f is next to nothing, a g of 0 has only underflowed.
        counts = (w > 0) & (a + b > 0) & ((logs[1] > -np.inf) | ~_is_negligible(a))
        return float(np.vdot(w[counts], kl_terms(*logs)[counts]))
    if isinstance(kind, Generator):
        lost = _has_underflowed(first, x, a, b), _has_underflowed(second, x, b, a)
        is_tail = _is_negligible(a) & _is_negligible(b) & (is_whole and first.table is None)
        return _pointwise(kind, (a, b), w, lost, is_tail)
    if not callable(kind):
        raise ValueError(f"kind must be a name, a Generator or a functional, not {kind!r}")
    ends = _evaluated(kind, a, w), _evaluated(kind, b, w)
    result = ends[0] - ends[1] - _slope(kind, b, a - b, w)
    if result < -1e-7 * (abs(ends[0]) + abs(ends[1])):
        raise ValueError(f"the functional gives a divergence of {result:g}, so it is not convex")
    return max(result, 0.0)


def frechet_derivative(functional: Functional, g: Any, direction: Any, **where: Any) -> float:
    """Find the derivative δφ[g; direction] of a functional, numerically.

    Parameters
    ----------
    functional : callable
        φ(values, weights), in which Σ weights·… stands for an integral.
    g : callable, distribution or array
        The function at which the derivative is taken.
    direction : callable, distribution or array
        The function along which it is taken.
    **where
        The `interval`, `points`, `grid` or `weights` of `functional_divergence`.

    Returns
    -------
    float

    Examples
    --------
    >>> from dualflat import bayes
    >>> def square(values, weights):
    ...     return weights @ values**2
    >>> round(bayes.frechet_derivative(square, lambda x: x, lambda x: x, interval=(0, 1)), 4)
    0.6667
    """
    at, way = as_function(g, "g"), as_function(direction, "direction")
    x, w = nodes_for([at, way], **where)
    return _slope(functional, at.values(x), way.values(x), w)


def mean_function(functions: Any, weights: ArrayLike | None = None) -> Any:
    """Average some functions, which minimises their mean divergence d(f, ·) for every functional.

    Parameters
    ----------
    functions : Distribution or list
        A batch of Distributions, or a list of Distributions, Mixtures, callables or rows of values
        on one grid.
    weights : array, optional
        How much each one counts.

    Returns
    -------
    Mixture, array or callable
        A Mixture for densities of one family, a row for rows, and otherwise a callable.

    Examples
    --------
    >>> import numpy as np
    >>> from dualflat import bayes
    >>> print(bayes.mean_function([np.sin, np.cos], [1, 3])(0))
    0.75
    """
    given = functions if isinstance(functions, Distribution) else list(functions)
    if not len(given):
        raise ValueError("functions must list at least one")
    shares = checks.as_weights(1 if weights is None else weights, len(given), "weights")
    assert shares is not None
    shares = shares / shares.sum()
    if isinstance(given, Distribution):
        return Mixture(shares, given)
    if _are_comparable(*given):
        return Mixture.weighted_sum(given, shares)
    parts: Sequence[Function] = [as_function(item, "a function") for item in given]
    if all(part.table is not None for part in parts):
        return np.tensordot(shares, checks.as_floats(given, "functions"), 1)
    has_vectors = any((part.n_variables or 1) > 1 or part.takes_vectors() for part in parts)

    def mean(x: ArrayLike) -> Array:
        at = checks.as_floats(x, "x")
        shape = at.shape[:-1] if has_vectors else at.shape
        nodes = at.reshape(-1, *at.shape[len(shape) :])
        return (shares @ [part.values(nodes) for part in parts]).reshape(shape)[()]

    return mean


def _are_comparable(*given: Any) -> bool:
    """Whether they are densities of one family, which have closed forms in any dimension."""
    if not all(isinstance(item, Distribution | Mixture) for item in given):
        return False
    families = {item.family for item in given}
    return len(families) == 1 or all(map(is_gaussian, families))


def _is_negligible(values: Array) -> Array:
    return np.abs(values) <= _NEGLIGIBLE * np.abs(values).max()


def _has_underflowed(function: Function, x: Array, values: Array, others: Array) -> Array:
    """A density's logarithm tells. Of any function it is assumed where the other has died away."""
    is_positive = function.n_variables is not None and function.logs(x) > -np.inf
    return (values >= 0) & (values < _TINY) & (is_positive | _is_negligible(others))


def _pointwise(
    generator: Generator, values: Sequence[Array], w: Array, lost: Sequence[Array], is_tail: Array
) -> float:
    """Σ w B(f : g), with the values that were `lost` to underflow raised to a floor.

    The sum must depend neither on that floor, nor on where the tails were cut off.
    """
    if generator.ndim != 1:
        raise ValueError(f"{generator!r} is a generator on matrices, and a function has numbers")

    def terms(floor: float) -> Array:
        a, b = np.where(lost, floor, values)
        differs, result = (a != b) & (w > 0), np.zeros(len(w))
        for name, own in (("f", a), ("g", b)):
            checks.check_values(own[differs], generator.domain, 0, repr(generator), name)
        with np.errstate(over="ignore"):
            result[differs] = w[differs] * generator.bregman(a[differs, None], b[differs, None])
        return result

    parts = terms(_TINY)
    total = float(parts.sum())
    is_steady = np.isclose(terms(1e10 * _TINY).sum(), total, 1e-9, _NEGLIGIBLE)
    if not is_steady or parts[is_tail].sum() > 1e-3 * total + _NEGLIGIBLE:
        raise ValueError(
            f"under {generator!r} the integral depends on tails that underflow, and may be "
            f"infinite; give an interval"
        )
    return total


def _evaluated(functional: Functional, values: Array, w: Array) -> float:
    with np.errstate(all="ignore"):
        result = float(functional(values, w))
    checks.check_values(np.array(result), domains.REAL, 0, "a functional", "its value")
    return result


def _slope(functional: Functional, at: Array, way: Array, w: Array) -> float:
    """By a complex step if the functional is analytic, as that holds where `way` dwarfs `at`."""

    def by_differences(way: Array, h: float) -> float:
        # From one side, which stays between the two functions and so in the domain.
        first, second, third = (_evaluated(functional, at + n * h * way, w) for n in range(3))
        return (4 * (second - first) - (third - first)) / (2 * h)

    def by_complex_step(way: Array, h: float = 1e-200) -> float:
        with filtered("ignore"):
            try:
                return float(np.imag(functional(at + 1j * h * way, w)) / h)
            except (TypeError, ValueError):
                return np.nan

    def agree(a: float, b: float, share: float) -> bool:
        return abs(a - b) <= share * (abs(a) + abs(b)) + 1e-8 * abs(_evaluated(functional, at, w))

    gentle = way.clip(-np.abs(at), np.abs(at))
    is_analytic = gentle.any() and agree(
        by_complex_step(gentle), by_differences(gentle, 1e-5), 1e-6
    )
    # Where `at` is smaller still than the step, the slope depends on the step.
    if is_analytic and agree(slope := by_complex_step(way), by_complex_step(way, 1e-190), 1e-9):
        return slope
    if not agree(slope := by_differences(way, 1e-5), by_differences(way, 1e-6), 1e-4):
        raise ValueError(
            "the functional's derivative does not settle, as where f is far above g; write it "
            "with functions that take complex numbers, or use a named kind or a Generator"
        )
    return slope
