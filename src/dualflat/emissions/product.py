"""Fitting a product: each factor's own emission does its part."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from dualflat.emissions.emission import Emission, Estimate, Seeds, Wrapper
from dualflat.emissions.scoring import DirectScoring, Scoring
from dualflat.engine.forms import Form
from dualflat.engine.joint import Joint, JointLift, JointSummary
from dualflat.engine.rows import Rows
from dualflat.engine.summary import Summary
from dualflat.families import Distribution, Independent, Product
from dualflat.numeric.arrays import Array, standardised


class ProductScoring(Scoring):
    def __init__(self, parts: list[Scoring]) -> None:
        self._parts = parts

    def form(self, components: Distribution, bias: Array) -> Form:
        return self.joined([part.form for part in self._parts], components, bias)

    def marginal_form(self, components: Distribution, bias: Array) -> Form:
        return self.joined([part.marginal_form for part in self._parts], components, bias)

    def censored_form(self, components: Distribution, bias: Array, columns: Array) -> Form:
        product: Any = components.family
        pairs = zip(self._parts, product.columns, strict=True)
        makers = [partial(part.censored_form, columns=columns[own]) for part, own in pairs]
        return self.joined(makers, components, bias)

    def carriers(self, family: Any, block: Array) -> Array:
        total = np.zeros(len(block), like=block)
        for part, factor, columns in zip(self._parts, family.factors, family.columns, strict=True):
            if factor.has_carrier:
                total += part.carriers(factor, block[:, columns])
        return total

    def n_parameters(self, components: Distribution) -> int:
        return sum(part.n_parameters(p) for part, p in _paired(self._parts, components))

    def joined(self, makers: list[Any], components: Distribution, bias: Array) -> Form:
        """The forms that the makers give for each factor, side by side."""
        product: Any = components.family
        biased = next((n for n, part in enumerate(self._parts) if part.needs_bias), 0)
        forms = [
            make(p, bias if number == biased else np.zeros_like(bias))
            for number, (make, p) in enumerate(_paired(makers, components))
        ]
        factors = list(zip(self._parts, product.factors, forms, strict=True))
        # Carriers are left out of every part's scores, unless one part cannot afford to.
        included = any(form.includes_carrier and f.has_carrier for _, f, form in factors)
        extras: list[Any] = [
            partial(part.carriers, f)
            if included and f.has_carrier and not form.includes_carrier
            else None
            for part, f, form in factors
        ]
        return Joint(forms, product.columns, extras, included)


class ProductEmission(Emission):
    family: Any
    scoring: Any

    def __init__(self, family: Product, rows: Rows, parts: list[Emission]) -> None:
        self.family, self.rows, self.parts = family, rows, parts
        self.scoring = ProductScoring([part.scoring for part in parts])
        self.has_prior = any(part.has_prior for part in parts)
        self.is_iterative = any(part.is_iterative for part in parts)
        self.thoroughness = max(part.thoroughness for part in parts)
        self.has_fixed_width = all(part.has_fixed_width for part in parts)

    def prepare(self, components: Distribution, bias: Array) -> Form:
        return self.scoring.joined([part.prepare for part in self.parts], components, bias)

    def update(self, summary: Summary, previous: Estimate | None = None) -> Estimate:
        before: list[Any] = [None] * len(self.parts)
        if previous is not None:
            members = previous.members
            before = previous.state or list(map(Estimate.given, members.family.split(members)))
        each = [
            part.update(own, p) for (part, own), p in zip(self._with(summary), before, strict=True)
        ]
        return Estimate(
            self._joined([own.members for own in each]),
            lambda: np.sum([own.collapsed() for own in each], axis=0),
            scored=self._joined([own.scored or own.members for own in each])
            if self.has_prior
            else None,
            offsets=sum(own.offsets for own in each),
            penalty=sum(own.penalty for own in each),
            shrunk=sum(own.shrunk for own in each),
            state=each,
        )

    def n_parameters(self, components: Distribution) -> int:
        return sum(part.n_parameters(p) for part, p in _paired(self.parts, components))

    @property
    def least_rows(self) -> int:
        return max(part.least_rows for part in self.parts)

    def check(self, k: int) -> None:
        for part in self.parts:
            part.check(k)

    @property
    def resolution(self) -> Any:
        return [part.resolution for part in self.parts]

    def lift(self, k: int) -> JointLift:
        return JointLift.of([part.lift(k) for part in self.parts], self.family.columns)

    @cached_property
    def pooled(self) -> Summary:
        return JointSummary.of([part.pooled for part in self.parts])

    def summary_of(self, members: Distribution) -> Summary:
        return JointSummary.of([part.summary_of(p) for part, p in _paired(self.parts, members)])

    def exact(self, summary: Summary) -> Distribution:
        return self._joined([part.exact(own) for part, own in self._with(summary)])

    @cached_property
    def flat_directions(self) -> int:
        return sum(part.flat_directions for part in self.parts)

    def is_possible(self, summary: Summary) -> bool:
        return all(part.is_possible(own) for part, own in self._with(summary))

    def stands_apart(self, summary: Summary, which: Array) -> Array:
        return np.any([part.stands_apart(own, which) for part, own in self._with(summary)], axis=0)

    def log_likelihoods(self, summary: Summary) -> Array:
        return np.sum([part.log_likelihoods(own) for part, own in self._with(summary)], axis=0)

    def move_gains(self, summary: Summary, rows: Rows, span: slice, change: Array) -> Array:
        pairs = zip(self._with(summary), self.family.pieces(rows), strict=True)
        return np.sum(
            [part.move_gains(own, piece, span, change) for (part, own), piece in pairs], 0
        )

    def tangent(self, summary: Summary, at: Summary) -> tuple[Array, Array]:
        pairs = zip(self._with(summary), self._with(at), strict=True)
        first, second = zip(
            *(part.tangent(own, near) for (part, own), (_, near) in pairs), strict=True
        )
        return np.hstack(first), np.hstack(second)

    def seeding_metrics(self, rows: Rows) -> list[Seeds | Array]:
        views = [
            [own for own in part.seeding_metrics(piece) if not isinstance(own, Seeds)]
            or [standardised(piece.block())]
            for part, piece in zip(self.parts, self.family.pieces(rows), strict=True)
        ]
        if len(modelled := [own for own in views if own[0].shape[1]]) == 1:  # beside covariates
            return list(modelled[0])
        return [np.hstack([own[i] for own in views]) for i in (0, -1)]

    def _joined(self, members: list[Distribution]) -> Distribution:
        return Distribution(self.family, tuple(value for p in members for value in p.values))

    def _with(self, summary: Summary) -> list[tuple[Emission, Summary]]:
        assert isinstance(summary, JointSummary)
        return list(zip(self.parts, summary.parts, strict=True))


class Unseeded(Wrapper):
    """A factor that has no say in where the components start."""

    def seeding_metrics(self, rows: Rows) -> list[Seeds | Array]:
        return [np.empty((len(rows), 0))]

    def update(self, summary: Summary, previous: Estimate | None = None) -> Estimate:
        if previous is None:  # a start, which must leave every component open to every row
            pooled = self.inner.pooled[np.zeros(len(summary), dtype=int)]
            summary = summary.merge(pooled.with_count(summary.count + 1e-9))
        return self.inner.update(summary, previous)


class Columnwise(Wrapper):
    """Independent columns, as the product of an emission for each."""

    family: Any

    def __init__(self, family: Independent, rows: Rows, single: Callable[[Rows], Emission]) -> None:
        product = Product([family.base] * family.d)
        super().__init__(ProductEmission(product, rows, list(map(single, product.pieces(rows)))))
        self.family, self.scoring = family, DirectScoring()

    def prepare(self, components: Distribution, bias: Array) -> Form:
        return self.inner.prepare(Product.of(*self.family.split(components)), bias)

    def update(self, summary: Summary, previous: Estimate | None = None) -> Estimate:
        found = self.inner.update(summary)
        values, count = found.members.values, len(self.family.parameters)
        joined = tuple(np.column_stack(values[place::count]) for place in range(count))
        return Estimate(Distribution(self.family, joined), found.collapsed)

    def n_parameters(self, components: Distribution) -> int:
        return self.scoring.n_parameters(components)


def _paired(parts: list[Any], components: Distribution) -> list[tuple[Any, Distribution]]:
    return list(zip(parts, components.family.split(components), strict=True))
