"""What sets each group apart, and a name that says so."""

from typing import Any, NamedTuple

import numpy as np

from dualflat.numeric.arrays import Array
from dualflat.tables.columns import level_title
from dualflat.tables.summary import Summary

_NOTABLE = 0.4  # standard deviations between a group and the other rows
_RANK_SD = 12**-0.5
_ALMOST_ALL = 0.85  # of a group's rows, in a pile that then describes it


class Trait(NamedTuple):
    column: Any
    words: str  # such as "high income"
    gap: float  # from the other rows, in standard deviations; for a number, those of its ranks
    level: int | None = None  # the place of a category


def traits_of(summary: Summary) -> list[list[Trait]]:
    """For each group, at most one for each column, and the strongest first."""
    weights, found = summary.weights.value, [list[Trait]() for _ in summary.stability]
    # A group's gap from the other rows is its gap from all of them, over their share.
    rest = np.maximum(1 - weights, 1e-9)
    for name, estimate in summary.profile.items():
        if name in summary.piles:
            continue
        overall = summary.overall(estimate)
        if name in summary.ratings:
            gaps = (mean_ranks(estimate.value, overall) - 0.5) / _RANK_SD / rest
        elif estimate.levels:
            deviations = np.sqrt(overall * (1 - overall)) + 1e-9
            gaps = np.nan_to_num((estimate.value - overall) / deviations / rest[:, None])
            for j, level in enumerate(gaps.argmax(axis=1)):  # what it has, and not what it lacks
                words = level_title(name, estimate.levels[level])
                # A rare level can be far more common in a group, and still not describe it.
                gap = gaps[j, level] * min(1, 2 * estimate.value[j, level])
                found[j].append(Trait(name, words, gap, int(level)))
            continue
        elif name in summary.spreads:
            gaps = (summary.spreads[name].rank[:-1] - 0.5) / _RANK_SD / rest
        else:
            continue
        zeros = summary.profile.get(level_title(name, 0.0))
        for j, gap in enumerate(np.nan_to_num(gaps)):
            is_none = zeros is not None and zeros.value[j] > _ALMOST_ALL
            amount = "high" if gap > 0 else "little or no" if is_none else "low"
            found[j].append(Trait(name, f"{amount} {name}", gap))
    return [
        sorted((t for t in own if abs(t.gap) > _NOTABLE), key=lambda t: -abs(t.gap))
        for own in found
    ]


def mean_ranks(shares: Array, overall: Array) -> Array:
    """From each group's shares of some ordered levels."""
    return shares @ (overall.cumsum() - overall / 2)


def names_of(summary: Summary) -> list[str]:
    if len(traits := traits_of(summary)) == 1:
        return ["All rows"]

    def named(own: list[Trait]) -> str:
        text = ", ".join(trait.words for trait in own).replace("_", " ") or "near the average"
        # Only our own words are capitalised, and never a column's name.
        return text if own and own[0].level is not None else text[0].upper() + text[1:]

    def telling(j: int) -> list[Trait]:
        """Its first two traits; and if another group has the same, the first that it lacks."""
        first = {trait.words for trait in traits[j][:2]}
        twins = [
            own for own in traits if own is not traits[j] and {t.words for t in own[:2]} == first
        ]
        theirs = {trait.words for own in twins for trait in own}
        return traits[j][:2] + [t for t in traits[j][2:] if twins and t.words not in theirs][:1]

    names = [named(telling(j)) for j in range(len(traits))]
    return [f"{own} ({j})" if names.count(own) > 1 else own for j, own in enumerate(names)]
