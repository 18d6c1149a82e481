"""Mixtures that follow from others in closed form."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from dualflat import families
from dualflat.comparison import pairs
from dualflat.comparison.overlaps import log_overlap_table
from dualflat.families import Distribution, Gaussian, Normal, StudentT
from dualflat.families.gaussian_forms import as_full, is_gaussian, moments
from dualflat.families.student import cores_of
from dualflat.mixtures.mixture import Mixture, unchecked_mixture
from dualflat.mixtures.operands import alike
from dualflat.numeric import checks, domains, linalg
from dualflat.numeric.arrays import Array, compact

# The power of a that multiplies each parameter when x becomes a·x.
_SCALINGS: dict[str, dict[str, int]] = {
    "exponential": {"rate": -1},
    "gamma": {"rate": -1},
    "inverse_gamma": {"scale": 1},
    "inverse_gaussian": {"mean": 1, "shape": 1},
    "nakagami": {"spread": 2},
    "rayleigh": {"scale": 1},
    "weibull": {"scale": 1},
}


def weighted_sum(mixtures: Sequence[Any], weights: Any) -> Mixture:
    parts = alike(list(mixtures), keep_all=True)
    shares = checks.as_weights(1 if weights is None else weights, len(parts), "weights")
    assert shares is not None
    joined = np.concatenate([share * m.weights for share, m in zip(shares, parts, strict=True)])
    return Mixture(joined, Distribution.concatenate([m.components for m in parts]))


def product(m: Mixture, other: Any) -> tuple[Mixture, float]:
    """Also gives the log of its mass before scaling."""
    m, other = alike([m, other], keep_all=True)
    p, q, family = m.components, other.components, m.family
    job = f"a product of {len(p):,} by {len(q):,} components"
    checks.check_memory(8 * len(p) * len(q) * pairs.member_size(p), job, "simplify them first")
    i, j = (index.ravel() for index in np.indices((len(p), len(q))))
    members = _multiplied(p[i], q[j])
    logs = log_overlap_table(p, q).ravel() + m.log_weights[i] + other.log_weights[j]
    if not np.isfinite(logs.max()):
        raise ValueError(f"the product of these {family.name} mixtures is 0 everywhere")
    weights = np.exp(logs - logs.max())
    return Mixture(weights, members), float(logs.max() + np.log(weights.sum()))


def affine(m: Mixture, matrix: Any, shift: Any, noise: Any) -> Mixture:
    a, b = checks.as_floats(matrix, "matrix"), checks.as_floats(shift, "shift")
    p, d = m.components, m.n_columns
    checks.check_values(np.append(a, b), domains.REAL, 0, "an affine map", "matrix and shift")
    if isinstance(p.family, StudentT) and noise is None:
        cores = affine(unchecked_mixture(m.weights, cores_of(p)), a, b, None).components
        cores = cores if cores.event_shape else as_full(cores)
        return unchecked_mixture(m.weights, p.family.around(cores, p.arguments[1]))
    if not is_gaussian(p.family):
        return unchecked_mixture(m.weights, _rescaled(p, a, b, noise))
    factors = _column_factors(a, d)
    if factors is not None and factors.all() and np.ndim(noise) < 2 and b.shape in ((), (d,)):
        mean, spread = moments(p)
        if p.event_shape and spread.ndim == 2:  # and they stay diagonal
            extra = checks.as_floats(0 if noise is None else noise, "noise")
            checks.check_values(extra, domains.NON_NEGATIVE, 0, "an affine map", "noise")
            return Mixture(
                m.weights,
                Gaussian("diag").at(mean=mean * factors + b, cov=spread * factors**2 + extra),
            )
    is_scalar = a.ndim == 1 or not (a.ndim or p.event_shape)
    a = a * np.eye(d) if a.ndim == 0 else np.atleast_2d(a)
    if a.shape[1:] != (d,) or not len(a) or b.shape not in ((), (len(a),)):
        raise ValueError(
            f"matrix and shift have shapes {np.shape(matrix)} and {b.shape}, but need {d} "
            f"column(s) and one shift for each row"
        )
    mean, spread = moments(p)
    spread = compact(spread, spread.ndim - 1)
    cov = (a * spread[:, None] if spread.ndim == 2 else a @ spread) @ a.T
    if noise is not None:
        extra = checks.as_floats(noise, "noise")
        extra = extra * np.eye(len(a)) if extra.shape in ((), (len(a),)) else extra
        if (
            extra.shape != cov.shape[1:]
            or not linalg.is_symmetric(extra)
            or np.linalg.eigvalsh(extra)[0] < -1e-12 * abs(extra).max()
        ):
            raise ValueError(f"noise must be a covariance for {len(a)} column(s), not {noise!r}")
        cov = cov + extra
    if not linalg.has_cholesky(cov * (1 - 1e-14 * np.eye(len(a)))).all():
        raise ValueError(
            "the mapped covariances are not positive definite: the rows of matrix must be "
            "independent, unless there is noise"
        )
    mean, cov = mean @ a.T + b, linalg.symmetrised(cov)
    if is_scalar:
        return Mixture(m.weights, Normal().at(mean=mean[:, 0], sd=np.sqrt(cov[:, 0, 0])))
    family = p.family if p.family == Gaussian("tied") else Gaussian()
    return unchecked_mixture(
        m.weights, Distribution(family, (mean, np.broadcast_to(cov, (*mean.shape, len(a)))))
    )


def _column_factors(a: Array, d: int) -> Array | None:
    """The diagonal of a map that mixes no columns."""
    if a.ndim == 0:
        return a
    return a.diagonal() if a.shape == (d, d) and not (a - np.diag(a.diagonal())).any() else None


def _rescaled(p: Distribution, a: Array, b: Array, noise: Any) -> Distribution:
    family, name = p.family, p.family.name
    if not b.any() and noise is None:
        factors = _column_factors(a, math.prod(p.event_shape))
        if factors is not None and (factors > 0).all():
            if name in _SCALINGS:
                powers = _SCALINGS[name]
                return family.at(
                    **{k: v * factors ** powers.get(k, 0) for k, v in p.params.items()}
                )
            if name == "log_normal":
                return family.at(mu=p.params["mu"] + np.log(factors), sigma=p.params["sigma"])
        if (
            type(family) is families.VonMisesFisher
            and a.shape == p.event_shape * 2
            and np.allclose(a @ a.T, np.eye(len(a)))
        ):
            return family.at(**p.params | {"direction": p.params["direction"] @ a.T})
    raise ValueError(
        f"this map takes {name} components out of their family. Gaussians take any map, student_t "
        f"any with no noise, log_normal, {', '.join(_SCALINGS)} factors above 0, and "
        f"von_mises_fisher a rotation"
    )


def _multiplied(p: Distribution, q: Distribution) -> Distribution:
    """The members ∝ pq."""
    family = p.family
    if isinstance(family, families.Product):
        return families.Product.of(*map(_multiplied, family.split(p), family.split(q)))
    if is_gaussian(family):
        (a, s), (b, t) = moments(p), moments(q)
        if s.ndim == 3:  # as Kalman's filter has it, which inverts neither
            s, t = compact(s, 2), compact(t, 2)
            gain = np.linalg.solve(s + t, s).mT
            cov = np.broadcast_to(linalg.symmetrised(gain @ t), (*a.shape, a.shape[1]))
            return Distribution(Gaussian(), (a + linalg.apply(gain, b - a), cov))
        mean, variance = a + s / (s + t) * (b - a), s / (s + t) * t
        if isinstance(family, Gaussian):
            return Distribution(family, (mean, family.structure.from_spread(variance)))
        return Distribution(
            family, tuple(v.reshape(p.values[0].shape) for v in (mean, np.sqrt(variance)))
        )
    has_carrier = family.has_carrier and family.name not in ("bernoulli", "geometric")
    if has_carrier or not family.is_exponential:
        raise ValueError(f"a product of two {family.name} densities is not in that family")
    with np.errstate(invalid="ignore"):
        natural = p.natural + q.natural
    if not family.has_natural(natural).all():
        raise ValueError(
            f"the product of some of these {family.name} components has no finite integral above 0"
        )
    return Distribution.at_natural(family, natural)
