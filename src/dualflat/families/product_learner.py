"""Fitting a product: each factor's own learner does its part."""

from functools import cached_property, partial
from typing import Any

import numpy as np

from dualflat.engine.forms import Direct, Form
from dualflat.engine.joint import Joint, JointLift, JointSummary
from dualflat.engine.rows import Rows
from dualflat.engine.summary import Summary
from dualflat.families.distribution import Distribution
from dualflat.families.learner import Learner, standardised
from dualflat.numeric.arrays import Array


class ProductLearner(Learner):
    def __init__(self, family: Any, rows: Rows) -> None:
        super().__init__(family, rows)
        self.product = family
        pieces = family.pieces(rows)
        self.parts: list[Learner] = [
            f.learner(piece) for f, piece in zip(family.factors, pieces, strict=True)
        ]

    @classmethod
    def form(cls, components: Distribution, bias: Array) -> Form:
        members = components.family.split(components)
        return _joint(components, [p.family.learner_type.form for p in members], bias)

    @classmethod
    def gap_form(cls, components: Distribution, bias: Array) -> Form:
        members = components.family.split(components)
        return _joint(components, [p.family.learner_type.gap_form for p in members], bias)

    def training_form(self, components: Distribution, bias: Array) -> Form:
        return _joint(components, [part.training_form for part in self.parts], bias)

    @classmethod
    def carriers(cls, family: Any, block: Array) -> Array:
        total = np.zeros(len(block))
        for factor, columns in zip(family.factors, family.columns, strict=True):
            if factor.has_carrier:
                total += factor.learner_type.carriers(factor, block[:, columns])
        return total

    @classmethod
    def n_parameters(cls, components: Distribution) -> int:
        return sum(
            p.family.learner_type.n_parameters(p) for p in components.family.split(components)
        )

    @property
    def least_rows(self) -> int:
        return max(part.least_rows for part in self.parts)

    def check_size(self, k: int) -> None:
        for part in self.parts:
            part.check_size(k)

    def check_scale(self) -> None:
        for part in self.parts:
            part.check_scale()

    @property
    def resolution(self) -> Any:
        return [part.resolution for part in self.parts]

    def lift(self, k: int) -> JointLift:
        return JointLift.of([part.lift(k) for part in self.parts], self.product.columns)

    @cached_property
    def pooled(self) -> Summary:
        return JointSummary.of([part.pooled for part in self.parts])

    def summary_of(self, members: Distribution) -> Summary:
        pairs = zip(self.parts, members.family.split(members), strict=True)
        return JointSummary.of([part.summary_of(p) for part, p in pairs])

    def estimate(self, summary: Summary) -> Distribution:
        return self._joined([part.estimate(own) for part, own in self._with(summary)])

    def exact(self, summary: Summary) -> Distribution:
        return self._joined([part.exact(own) for part, own in self._with(summary)])

    def collapsed_directions(self, summary: Summary) -> Array:
        return np.sum([part.collapsed_directions(own) for part, own in self._with(summary)], axis=0)

    def is_possible(self, summary: Summary) -> bool:
        return all(part.is_possible(own) for part, own in self._with(summary))

    def stands_apart(self, summary: Summary, which: Array) -> Array:
        return np.any([part.stands_apart(own, which) for part, own in self._with(summary)], axis=0)

    def log_likelihoods(self, summary: Summary) -> Array:
        return np.sum([part.log_likelihoods(own) for part, own in self._with(summary)], axis=0)

    def move_gains(self, summary: Summary, rows: Rows, span: slice, change: Array) -> Array:
        pairs = zip(self._with(summary), self.product.pieces(rows), strict=True)
        return np.sum(
            [part.move_gains(own, piece, span, change) for (part, own), piece in pairs], 0
        )

    def tangent(self, summary: Summary, at: Summary) -> tuple[Array, Array]:
        pairs = zip(self._with(summary), self._with(at), strict=True)
        first, second = zip(
            *(part.tangent(own, near) for (part, own), (_, near) in pairs), strict=True
        )
        return np.hstack(first), np.hstack(second)

    def embeddings(self, rows: Rows) -> list[Array]:
        pairs = zip(self.parts, self.product.pieces(rows), strict=True)
        views = [part.embeddings(piece) or [standardised(piece.block())] for part, piece in pairs]
        return [np.hstack([own[i] for own in views]) for i in (0, -1)]

    @property
    def seed_smoothings(self) -> tuple[float, ...]:
        return ()

    def _joined(self, members: list[Distribution]) -> Distribution:
        return Distribution(self.family, tuple(value for p in members for value in p.values))

    def _with(self, summary: Summary) -> list[tuple[Learner, Summary]]:
        assert isinstance(summary, JointSummary)
        return list(zip(self.parts, summary.parts, strict=True))


def _joint(components: Distribution, makers: list[Any], bias: Array) -> Form:
    product: Any = components.family
    members = product.split(components)
    biases = [bias, *[np.zeros_like(bias)] * (len(members) - 1)]
    forms = [make(p, b) for make, p, b in zip(makers, members, biases, strict=True)]
    # Carriers are left out of every part's scores, unless one part cannot afford to.
    included = any(
        isinstance(form, Direct) and p.family.has_carrier
        for form, p in zip(forms, members, strict=True)
    )
    extras: list[Any] = [
        partial(p.family.learner_type.carriers, p.family)
        if included and not form.includes_carrier
        else None
        for form, p in zip(forms, members, strict=True)
    ]
    joint = Joint(forms, product.columns, extras)
    joint.includes_carrier = included
    return joint
