"""Several forms side by side, each on its own columns: scores add, and summaries stay apart."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from dualflat.engine.forms import Form
from dualflat.engine.lift import Lift
from dualflat.engine.rows import Rows
from dualflat.engine.summary import Summary
from dualflat.numeric.arrays import Array, Matrix


@dataclass(frozen=True, eq=False)
class JointSummary(Summary):
    parts: tuple[Summary, ...] = ()

    @classmethod
    def of(cls, parts: list[Summary]) -> Self:
        return cls(parts[0].count, np.hstack([part.mean for part in parts]), None, tuple(parts))

    def with_count(self, count: Array) -> Self:
        return self.of([part.with_count(count) for part in self.parts])

    def merge(self, other: Self) -> Self:
        return self.of([a.merge(b) for a, b in zip(self.parts, other.parts, strict=True)])

    def arrays(self) -> list[Array]:
        return [values for part in self.parts for values in part.arrays()]

    def combine(self, function: Callable[..., Array], *others: Self) -> Self:
        groups = zip(self.parts, *(other.parts for other in others), strict=True)
        return self.of([first.combine(function, *rest) for first, *rest in groups])


@dataclass(frozen=True, eq=False)
class JointLift(Lift):
    parts: tuple[Lift, ...] = ()
    columns: tuple[slice, ...] = ()

    @classmethod
    def of(cls, parts: list[Lift], columns: tuple[slice, ...]) -> Self:
        anchors = np.hstack([part.anchors for part in parts])
        return cls(anchors, anchors[0], parts=tuple(parts), columns=columns)

    @cached_property
    def width(self) -> int:
        return sum(part.width for part in self.parts)

    @property
    def takes_sparse(self) -> bool:
        return False

    def features(self, rows: Rows, span: slice) -> list[tuple[Rows, Matrix]]:
        pieces = list(map(rows.within(span).part, self.columns))
        return [
            (piece, part.features(piece, slice(None)))
            for piece, part in zip(pieces, self.parts, strict=True)
        ]

    def sums(self, x: list[tuple[Rows, Matrix]], table: Array) -> Array:
        return np.hstack([part.sums(t, table) for part, (_, t) in zip(self.parts, x, strict=True)])

    def summary(self, sums: Array) -> JointSummary:
        pieces = np.split(sums, np.cumsum([part.width for part in self.parts])[:-1], axis=1)
        return JointSummary.of(
            [part.summary(piece) for part, piece in zip(self.parts, pieces, strict=True)]
        )

    def recentred(self, summary: Any, resolution: Any) -> Self | None:
        floors = resolution or [0.0] * len(self.parts)
        closer = [
            part.recentred(*given)
            for part, *given in zip(self.parts, summary.parts, floors, strict=True)
        ]
        if not any(closer):
            return None
        return self.of(
            [new or old for new, old in zip(closer, self.parts, strict=True)], self.columns
        )


class Joint(Form):
    """`extras` are per-row terms to add for each part, so that all treat their carriers alike."""

    lift: JointLift

    def __init__(
        self,
        forms: list[Form],
        columns: tuple[slice, ...],
        extras: list[Callable[[Array], Array] | None],
        includes_carrier: bool,
    ) -> None:
        self.parts, self.extras, self.includes_carrier = forms, extras, includes_carrier
        self.needs_doubles = any(form.needs_doubles for form in forms)
        self.lift = JointLift.of([form.lift for form in forms], columns)

    def centred(self) -> "Joint":
        parts = [form.centred() for form in self.parts]
        return Joint(parts, self.lift.columns, self.extras, self.includes_carrier)

    def scores(self, rows: Rows, span: slice, x: list[tuple[Rows, Matrix]]) -> Array:
        total: Any = 0
        for form, extra, (piece, t) in zip(self.parts, self.extras, x, strict=True):
            total += form.scores(piece, slice(0, len(piece)), t)
            if extra is not None:
                total += extra(piece.block())
        return total
