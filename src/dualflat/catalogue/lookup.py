"""From a divergence's name, or a generator, and its options to the code for one use of it."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from dualflat.catalogue.declarations import ALL_SIDES, BREGMAN, DIVERGENCES, Declared
from dualflat.comparison import divergences as members
from dualflat.comparison import member_losses
from dualflat.comparison.centroids import Centre
from dualflat.comparison.divergences import Compute
from dualflat.comparison.member_rows import MemberRows, as_batch
from dualflat.comparison.pairs import Matched
from dualflat.families import Distribution
from dualflat.geometry import divergences as arrays
from dualflat.geometry.divergences import Measure
from dualflat.geometry.evaluate import are_distributions
from dualflat.geometry.generator import Generator
from dualflat.geometry.loss_rows import point_ndim
from dualflat.geometry.losses import Divergence, Monotone
from dualflat.geometry.named_losses import Rising
from dualflat.geometry.registry import GENERATORS, as_generator, generator_with
from dualflat.geometry.vector_generators import KullbackLeibler
from dualflat.mixtures import operands
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array

SIDES = "auto", *ALL_SIDES
Kind = Generator | str


def names(*uses: str) -> list[str]:
    """The divergences that have any of these fields of a declaration."""
    return sorted(n for n, own in DIVERGENCES.items() if any(getattr(own, use) for use in uses))


def declared(kind: Any) -> Declared:
    """What a name or a generator supports. Something unknown supports nothing."""
    if isinstance(kind, Generator):
        # KL's generator gives "kl" between densities, and no other has a closed form there.
        return DIVERGENCES["kl"] if kind.whole.plain == KullbackLeibler() else BREGMAN
    return DIVERGENCES.get(kind, Declared()) if isinstance(kind, str) else Declared()


def unknown(kind: Any, operands: str, *uses: str) -> ValueError:
    known = ", ".join(names(*uses))
    return ValueError(f"{kind!r} is no divergence between {operands}; there are {known}")


def between_arrays(kind: Kind, options: dict[str, Any]) -> Measure:
    options = dict(options)
    is_doubled = options.pop("symmetric", False)
    if (build := declared(kind).arrays) is None:
        raise unknown(kind, "arrays", "arrays", "distributions")
    measure = checks.call_with(build, str(kind), _with_generator(kind, options))
    return arrays.symmetrised(measure) if is_doubled else measure


def between_distributions(kind: Kind, options: dict[str, Any]) -> Compute:
    options = dict(options)
    is_doubled = options.pop("symmetric", False)
    if (formula := declared(kind).distributions) is None:
        raise unknown(kind, "Distributions", "distributions")
    compute = partial(checks.call_with, formula, str(kind), options)
    return members.on_side(compute, "symmetric") if is_doubled else compute


def between_mixtures(
    first: Sequence[Any], second: Sequence[Any], kind: Kind, options: dict[str, Any]
) -> Array:
    """The table of all pairs of mixtures, or of Distributions that count as such."""
    own = declared(kind)
    if own.mixtures is None:
        raise unknown(kind, "Mixtures", "mixtures")
    options, both = dict(options), operands.alike([*first, *second])
    ps, qs = both[: len(first)], both[len(first) :]
    if options.pop("symmetric", False):
        return between_mixtures(ps, qs, kind, options) + between_mixtures(qs, ps, kind, options).T
    return own.mixtures.table(ps, qs, str(kind), options, first is second and own.is_symmetric)


def between_shapes(name: str) -> Callable[..., Array]:
    checks.check_choice(name, "divergence", names("shapes"))
    formula = DIVERGENCES[name].shapes
    assert formula is not None
    return formula


def loss_for(points: Any, kind: Kind, side: str, options: dict[str, Any] | None) -> Divergence:
    """The loss that these points are searched or clustered under."""
    if are_distributions(points):
        return member_loss(kind, side, options, MemberRows.of(as_batch(points, "X")).typical)
    return as_loss(kind, side, options, point_ndim(points))


def as_loss(kind: Kind, side: str, options: dict[str, Any] | None, ndim: int) -> Divergence:
    """The loss for arrays whose points have `ndim` axes."""
    kind = "squared_euclidean" if kind == "auto" else kind
    if not isinstance(kind, Generator):
        checks.check_choice(kind, "divergence", names("loss"))
    own, given = declared(kind), _as_options(options)
    recipe = kind, side, dict(given), ndim
    if "matrices" in own.options:
        given.setdefault("matrices", ndim == 2)
    assert own.loss is not None
    loss = checks.call_with(own.loss, str(kind), _with_generator(kind, given), _slot(own, side))
    if isinstance(loss, Rising):
        loss = Monotone(as_loss(*loss.inner, 1), loss.function, loss.inverse)
    loss.name, loss.recipe = str(kind), (as_loss, recipe)
    return loss


def member_loss(
    kind: Kind, side: str, options: dict[str, Any] | None, typical: Distribution
) -> Divergence:
    """The loss for members of the family of `typical`, which lies among them."""
    kind = "kl" if kind == "auto" else kind
    own, given, rows = declared(kind), _as_options(options), MemberRows(typical)
    slot, compute = _slot(own, side), between_distributions(kind, given)
    compute(Matched(typical, typical))  # which checks the options
    if "symmetric" in given:
        raise ValueError("pass side='symmetric', and not symmetric=True in divergence_params")
    if own.as_kl:
        loss = member_losses.kl_loss(rows, own.as_kl[slot])
    else:
        if own.keeps_sides or not own.is_symmetric:
            compute = members.on_side(compute, slot)
        loss = member_losses.MemberLoss(rows, compute, _centre_if_any(kind, side, given))
    loss.name, loss.recipe = str(kind), (member_loss, (kind, side, given, typical))
    return loss


def centre_of_members(kind: Kind, side: str, options: dict[str, Any]) -> Centre:
    """The function that finds centroids of distributions."""
    own = declared("kl" if kind == "auto" else kind)
    if own.centre is None:
        raise ValueError(
            f"the divergence for a centroid of distributions must be one of "
            f"{', '.join(map(repr, names('centre')))}, not {kind!r}"
        )
    return checks.call_with(own.centre, str(kind), options, _slot(own, side))


def merging(name: str, side: str) -> str | float:
    """The kind of centre that replaces a group of a mixture's components."""
    checks.check_choice(name, "divergence", names("merging"))
    own = DIVERGENCES[name]
    assert own.merging is not None
    return own.merging[_slot(own, side)]


def with_centroid(loss: Divergence, side: str) -> Divergence:
    """The same loss, if it has a centroid."""
    if loss.members is not None:
        member_losses.check_exponential(loss.members.family, "centroids")
        centre_of_members(*loss.recipe[1][:3])  # which says why, if there is none
    if loss.has_centroid:
        return loss
    where = "" if side == "auto" else f" with side={side!r}"
    listed: dict[tuple[str, ...], list[str]] = {}
    for name in names("centroid_sides"):
        if name not in GENERATORS:
            listed.setdefault(DIVERGENCES[name].centroid_sides, []).append(name)
    known = "; ".join(f"{', '.join(own)} ({' or '.join(sides)})" for sides, own in listed.items())
    raise ValueError(
        f"{loss.name}{where} has no centroid here. Every generator has one, and so have {known}"
    )


def _centre_if_any(kind: Kind, side: str, options: dict[str, Any]) -> Centre | None:
    """A search needs no centroid."""
    try:
        return centre_of_members(kind, side, options)
    except ValueError:
        return None


def _slot(own: Declared, side: str) -> str:
    checks.check_choice(side, "side", SIDES)
    return own.usual_side if side == "auto" else side


def _as_options(options: dict[str, Any] | None) -> dict[str, Any]:
    if not isinstance(options, dict | None):
        raise ValueError(f"divergence_params must be a dict, not {options!r}")
    return dict(options or {})


def _with_generator(kind: Kind, options: dict[str, Any]) -> dict[str, Any]:
    """The options, with a Generator in place of those that describe one."""
    if isinstance(kind, Generator) or kind in GENERATORS:
        return {"generator": generator_with(kind, options)}
    if "generator" not in declared(kind).options:
        return options
    rest = dict(options)
    generator = as_generator(rest.pop("generator", "kl"), rest)
    return rest | {"generator": generator}
