"""The Fisher information of a distribution, from its family's formulas."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from dualflat.numeric import checks, linalg
from dualflat.numeric.arrays import Array
from dualflat.numeric.domains import POSITIVE_DEFINITE, SIMPLEX, SPHERE
from dualflat.numeric.limits import jacobian

if TYPE_CHECKING:
    from dualflat.families.distribution import Distribution
    from dualflat.families.family import Parameter

_COORDINATES = "natural", "expectation", "params"


def fisher_information(p: Distribution, coordinates: str) -> Array:
    checks.check_choice(coordinates, "coordinates", _COORDINATES)
    if coordinates == "params":
        p = _centred(p)
        slopes = _natural_by_params(p)
        return _as_given(p, linalg.symmetrised(slopes.mT @ metric(p) @ slopes))
    return _as_given(p, metric(p) if coordinates == "natural" else _inverse(metric(p)))


def cramer_rao(p: Distribution, n: float, coordinates: str) -> Array:
    checks.check_number(n, "n", 0, exclusive=True)
    checks.check_choice(coordinates, "coordinates", _COORDINATES)
    if coordinates != "params":  # each of the dual coordinates' matrices inverts the other's
        return fisher_information(p, "expectation" if coordinates == "natural" else "natural") / n
    information = fisher_information(p, "params")
    if p.family.scalar_statistic:
        return 1 / (n * information)
    if any(parameter.domain is SPHERE for parameter in p.family.parameters.values()):
        return np.linalg.pinv(information, rtol=1e-9, hermitian=True) / n
    return _inverse(information) / n


def _centred(p: Distribution) -> Distribution:
    """No location affects the information, and far from 0 it costs digits."""
    if p.family.location:
        return p.shifted(-p.params[p.family.location])
    if len(factors := p.family.split(p)) > 1 and any(f.family.location for f in factors):
        return type(p)(p.family, tuple(value for f in factors for value in _centred(f).values))
    return p


def amari_chentsov(p: Distribution) -> Array:
    def metric_at(natural: Array) -> Array:
        members, exists = members_at(p, natural)
        return np.where(exists[..., None, None], metric(members), np.nan)

    natural = flat(p, p.natural)
    checks.check_memory(natural.size * natural.shape[-1] ** 2, "this tensor", "use fewer members")
    tensor = _slopes(metric_at, natural)
    return tensor[..., 0, 0, 0] if p.family.scalar_statistic else tensor


def metric(p: Distribution) -> Array:
    """∇²F(θ), as a matrix even if θ is one number."""
    m = flat(p, p.natural).shape[-1]
    checks.check_memory(
        4 * np.prod(p.shape) * m * m, "this Fisher information", "use fewer members"
    )
    values = p.family.fisher(*p.arguments)
    return values[..., None, None] if p.family.scalar_statistic else values


def flat(p: Distribution, coordinates: Array) -> Array:
    """θ or η with a last axis, even if it is one number."""
    return np.asarray(coordinates)[..., None] if p.family.scalar_statistic else coordinates


def members_at(p: Distribution, natural: Array) -> tuple[Distribution, Array]:
    """The members at flat θ, and whether each exists. Where one does not, p stands in."""
    family = p.family
    exists = np.asarray(family.has_natural(natural[..., 0] if family.scalar_statistic else natural))
    natural = np.where(exists[..., None], natural, flat(p, p.natural))
    return p.at_natural(family, natural[..., 0] if family.scalar_statistic else natural), exists


def _as_given(p: Distribution, matrices: Array) -> Array:
    return np.array(matrices[..., 0, 0] if p.family.scalar_statistic else matrices)


def _slopes(function: Callable[[Array], Array], point: Array) -> Array:
    if np.isfinite(point).all() and not np.isnan(result := jacobian(function, point)).any():
        return result
    raise ValueError("this needs a member that is off the boundary of its family, to float64")


def _inverse(matrices: Array) -> Array:
    try:
        return linalg.inverse(matrices)
    except np.linalg.LinAlgError:
        raise ValueError(
            "the Fisher information is singular to float64: the member is on the boundary of its "
            "family, or too far from the origin for these coordinates"
        ) from None


def _natural_by_params(p: Distribution) -> Array:
    """∂θ/∂λ, where λ lists the free entries of each usual parameter in turn."""
    kinds, batch = list(p.family.parameters.values()), len(p.shape)
    free = [_free(kind, value) for kind, value in zip(kinds, p.values, strict=True)]
    sizes = [int(np.prod(part.shape[batch:])) for part in free]

    def natural_at(point: Array) -> Array:
        lead, values, valid = point.shape[:-1], [], np.ones(point.shape[:-1], dtype=bool)
        parts = np.split(point, np.cumsum(sizes)[:-1], axis=-1)
        for kind, part, like in zip(kinds, parts, free, strict=True):
            values.append(_completed(kind, part.reshape(lead + like.shape[batch:])))
            valid &= kind.domain.admits(values[-1], kind.ndim)
        safe = (
            np.where(valid.reshape(lead + (1,) * kind.ndim), value, given)
            for kind, value, given in zip(kinds, values, p.values, strict=True)
        )
        return np.where(valid[..., None], flat(p, type(p)(p.family, tuple(safe)).natural), np.nan)

    point = np.concatenate([part.reshape(*p.shape, -1) for part in free], axis=-1)
    return _slopes(natural_at, point)


def _free(kind: Parameter, value: Array) -> Array:
    if kind.domain is SIMPLEX:
        return value[..., 1:]
    return linalg.pack(value) if kind.domain is POSITIVE_DEFINITE else value


def _completed(kind: Parameter, free: Array) -> Array:
    if kind.domain is SIMPLEX:
        return np.concatenate([1 - free.sum(axis=-1, keepdims=True), free], axis=-1)
    if kind.domain is SPHERE:
        return free / np.linalg.norm(free, axis=-1, keepdims=True)
    return linalg.unpack(free) if kind.domain is POSITIVE_DEFINITE else free
