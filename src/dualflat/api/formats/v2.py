"""Format 2. It differs from format 3 in three kinds, and had no scale but the logarithm."""

from collections.abc import Callable
from typing import Any

import numpy as np

from dualflat.api.formats import v3
from dualflat.numeric.scales import Logarithm

_LATER = "Encoding", "Logarithm", "Power", "Probit", "Rarity", "TableDensities", "View"  # kinds


def _scales(logged: Any) -> tuple[Logarithm | None, ...]:
    return tuple(Logarithm() if own else None for own in logged) if np.any(logged) else ()


def _column(*, has_zeros: bool = False, **fields: Any) -> Any:
    return v3.READERS["Column"](
        **fields, piles=(0.0,) * has_zeros, limits=(), is_hurdle=has_zeros, power=None
    )


def _groups(*, logged: Any, **fields: Any) -> Any:
    return v3.READERS["Groups"](**fields, scales=_scales(logged), component_groups=None)


def _rounding(*, steps: Any, logged: Any) -> Any:
    return v3.READERS["Rounding"](steps=steps, scales=_scales(logged))


READERS: dict[str, Callable[..., Any]] = {
    **{kind: read for kind, read in v3.READERS.items() if kind not in _LATER},
    "Column": _column,
    "Groups": _groups,
    "Rounding": _rounding,
}
