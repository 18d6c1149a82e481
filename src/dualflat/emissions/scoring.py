"""From members to the forms that score rows. This needs only a family's formulas, and no fit."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from dualflat.emissions.intervals import ScalarCensoring
from dualflat.engine.censored import CensoredForm, Censoring
from dualflat.engine.forms import Affine, Direct, Form
from dualflat.engine.lift import Lift
from dualflat.engine.missing import Observed
from dualflat.engine.rows import Rows
from dualflat.engine.threads import gather
from dualflat.families import Distribution, Family
from dualflat.numeric.arrays import Array, Matrix, is_dense, row_sums

_LARGEST_TERM = 1e8  # an affine score with larger terms would lose more than 1e-8 to rounding
_LARGEST_SINGLE_TERM = 1e3  # and in float32, more than 1e-4


class Scoring:
    """For any exponential family. Subclasses do better where they can."""

    needs_bias = False  # in a product, whether the weights are more to it than a term to add

    def form(self, components: Distribution, bias: Array) -> Form:
        """Scores that are log p_j(x) + bias_j, less the carrier unless the form includes it."""
        with np.errstate(invalid="ignore", over="ignore"):  # on the boundary, θ may be +inf
            theta, offset = self.affine(components)
            size = self.largest_term(components, theta, offset)
        statistic, is_whole = self.statistic(components.family), not components.family.has_carrier
        form = Affine(theta, offset + bias, statistic, includes_carrier=is_whole)
        return self._if_safe(form, size, components, bias)

    def marginal_form(self, components: Distribution, bias: Array) -> Form:
        """The same for rows in which a column, or a whole vector, may be missing."""
        family, k, units = components.family, len(components), _units(components)
        with np.errstate(invalid="ignore", over="ignore"):
            theta, offset = self.affine(components)
            size = self.largest_term(components, theta, offset)
            offsets = self.affine(units)[1].reshape(k, -1)
        statistic = partial(_observed_statistic, family, self.statistic(family))
        slopes = np.hstack([theta, -offsets])
        anchors = np.zeros(slopes.shape)
        lift = Observed(anchors, anchors[0], statistic=statistic, units=offsets.shape[1])
        form = Affine(slopes, offset + bias, lift=lift, includes_carrier=not family.has_carrier)
        return self._if_safe(form, size, components, bias)

    def _if_safe(self, form: Form, size: float, components: Distribution, bias: Array) -> Form:
        """For a form whose terms are of this size."""
        if not size <= _LARGEST_TERM:
            return self.direct_form(components, bias, form.lift)
        support = components.family.support
        # float32 would round a value that is just short of an upper end onto it.
        has_end = support.high <= 1 and not support.whole
        form.needs_doubles = size > _LARGEST_SINGLE_TERM or has_end
        return form

    def censored_form(self, components: Distribution, bias: Array, columns: Array) -> Form:
        """The same for rows in which the marked columns may also be censored."""
        marginal = self.marginal_form(components, bias)
        return (
            CensoredForm(marginal, self.censoring(components, marginal))
            if columns.any()
            else marginal
        )

    def censoring(self, components: Distribution, marginal: Any) -> Censoring:
        if components.family.factor.event_ndim:
            raise ValueError(
                f"{components.family!r} takes no censored values. Those need families of one "
                f"number, or Gaussians that are not low_rank"
            )
        return ScalarCensoring(components)

    def direct_form(self, components: Distribution, bias: Array, lift: Lift) -> Form:
        return Direct([partial(_row_densities, member) for member in components], bias, lift)

    def affine(self, components: Distribution) -> tuple[Array, Array]:
        """θ and −F(θ), shaped (k, m) and (k,)."""
        theta = components.natural
        return theta.reshape(len(theta), -1), -components.family.log_normalizer(theta)

    def largest_term(self, components: Distribution, theta: Array, offset: Array) -> float:
        """The size of the terms that cancel in the score of a typical row."""
        eta = components.expectation.reshape(theta.shape)
        return float((np.vecdot(np.abs(_finite(theta)), np.abs(eta)) + np.abs(offset)).max())

    def keeps_rows(self, family: Family) -> bool:
        """Whether rows are scored as they are, so that sparse ones stay sparse."""
        return family.identity_statistic

    def map_carriers(
        self, family: Family, rows: Rows, use: Callable[[slice, Array], float | None]
    ) -> list[Any]:
        """`use(span, k(x))` for each block of rows."""
        stays_sparse = self.keeps_rows(family)
        entries = (
            rows.table.nnz // len(rows) + 1 if stays_sparse and rows.is_sparse else rows.columns
        )

        def work(span: slice) -> float | None:
            return use(span, self.carriers(family, rows.block(span, stays_sparse)))

        return gather(work, rows.spans(max(1, (1 << 16) // entries)))

    def carriers(self, family: Family, block: Matrix) -> Array:
        """k(x) for each row of a block."""
        if is_dense(block):
            if not np.isnan(block).any():
                return family.carrier(family.events(block))
            seen = ~_missing_units(family, block)
            terms = np.zeros(seen.shape, like=block)
            terms[seen] = family.factor.carrier(
                block[seen if seen.shape == block.shape else seen[:, 0]]
            )
            return terms.sum(axis=1)
        if family.factor.event_ndim == 0:
            return row_sums(family.factor.carrier, block)
        rows = Rows(block)
        spans = rows.spans(max(1, (1 << 18) // rows.columns))
        return np.concatenate([family.carrier(rows.block(span)) for span in spans])

    def n_parameters(self, components: Distribution) -> int:
        """The free parameters of all components together."""
        return components.natural.size

    def statistic(self, family: Family) -> Callable[[Array], Array] | None:
        """From a block of rows to their features, unless those are the rows."""
        return None if self.keeps_rows(family) else partial(_statistic, family)


class DirectScoring(Scoring):
    """For independent columns of a scalar family that is not exponential."""

    def form(self, components: Distribution, bias: Array) -> Form:
        columns = int(np.prod(components.event_shape))
        return self.direct_form(components, bias, Lift.linear(len(components), columns))

    marginal_form = form

    def n_parameters(self, components: Distribution) -> int:
        return sum(value.size for value in components.values)


def _row_densities(member: Distribution, block: Array) -> Array:
    family = member.family
    if not np.isnan(block).any():
        return member.logpdf(family.events(block))
    total, missing = np.zeros(len(block)), _missing_units(family, block)
    for c, unit in enumerate(_units(member[None])):
        seen = ~missing[:, c]
        total[seen] += unit.logpdf(block[seen] if unit.event_shape else block[seen, c])
    return total


def _units(p: Distribution) -> Distribution:
    """The members of each independent column in turn, in one flat batch; a vector is one unit."""
    if p.family is p.family.factor:
        return p
    family: Any = p.family
    return family.columns(p)[*np.divmod(np.arange(len(p) * family.d), family.d)]


def _missing_units(family: Family, block: Array) -> Array:
    return np.isnan(block[:, :1] if family.factor.event_ndim else block)


def _observed_statistic(
    family: Family, statistic: Callable[[Array], Array] | None, block: Array
) -> Array:
    missing = _missing_units(family, block)
    t = (block if statistic is None else statistic(block)).reshape(len(block), -1)
    return np.hstack([np.where(np.isnan(t), 0, t), missing])


def _statistic(family: Family, block: Array) -> Array:
    return family.statistic(family.events(block))


def _finite(theta: Array) -> Array:
    """θ with 0 for −inf, which the engine handles exactly."""
    return np.where(theta == -np.inf, 0, theta)
