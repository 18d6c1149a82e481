"""The one search over the number of components."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

Kind = TypeVar("Kind")


def search_sizes(
    sizes: Iterable[int],
    attempt: Callable[[int, Kind], Any],
    kinds: Sequence[Kind],
    patience: int = 1,
) -> tuple[Any, int]:
    """Try sizes of each kind of model in turn, until `patience` more have not beaten its best.

    `attempt` fits one and gives its criterion, of which lower is better, or None if it passes.
    Gives the lowest criterion, and the size that has it.
    """
    best: dict[Kind, tuple[Any, int]] = {}
    for k in sizes:
        for kind in kinds:
            if kind in best and abs(k - best[kind][1]) > patience:
                continue
            if (criterion := attempt(k, kind)) is not None:
                best[kind] = min(best.get(kind, (criterion, k)), (criterion, k))
    return min(best.values(), default=(math.inf, 0))
