"""What simplifying and hierarchies both ask of their arguments."""

from dualflat.families.gaussian_forms import untied
from dualflat.mixtures.mixture import Mixture, unchecked_mixture
from dualflat.numeric import checks

MOST_MERGED = 50_000  # components, past which quadratic time is refused


def check_target(size: int | None, max_kl: float | None, name: str) -> None:
    if (size is None) == (max_kl is None):
        raise ValueError(f"give either {name} or max_kl")
    if size is None:
        checks.check_number(max_kl, "max_kl", 0)
    else:
        checks.check_number(size, name, 1, whole=True)


def weighty(m: Mixture) -> Mixture:
    """The components of weight above 0, in a family that holds their projections."""
    if not m.family.is_exponential:
        raise ValueError(f"{m.family!r} is no exponential family, so its members cannot be merged")
    return unchecked_mixture(m.weights, untied(m.components)).without_zeros()


def check_mergeable(m: Mixture, job: str) -> None:
    if len(m) > MOST_MERGED:
        raise ValueError(
            f"{job} takes quadratic time, and at most {MOST_MERGED:,} components, not {len(m):,}; "
            f"use simplify() with its default method first"
        )
