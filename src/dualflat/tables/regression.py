"""A regression's columns, from the user's tables to a fit's rows."""

import re
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from dualflat.data.terms import Terms
from dualflat.engine.sources.parts import Parted, Parts
from dualflat.engine.sources.source import Chunk, Source
from dualflat.families import Bernoulli, Binomial, Family, Hurdle, NegativeBinomial, Normal
from dualflat.families.conditional import OFFSET, PREDICTORS, TRIALS, Regression, Y
from dualflat.numeric.arrays import Array
from dualflat.numeric.domains import POSITIVE, Domain
from dualflat.numeric.messages import DataWarning, InputError, Message, Setting
from dualflat.numeric.warnings import warn
from dualflat.tables.columns import level_title
from dualflat.tables.design import Design, terms_of

_TRIALS = Domain("whole numbers of 1 or more", low=1, whole=True)
_LARGEST_OFFSET = 50.0  # under a log or logit link, where it stands for a factor of 5e21
_PILE = 0.02  # a share of zeros that no continuous response would have
_NEAR_ZERO = 3  # whole numbers that never come so low are more likely a rounded measurement


@dataclass(frozen=True, eq=False)
class Formula:
    """Which columns a regression has, and how each is read."""

    family: Family  # of the response
    design: Design
    y: Terms
    offset: Terms | None
    trials: Terms | None
    is_exposure: bool  # whether the offset is the logarithm of its column
    is_by_name: bool  # whether X was a table with other columns too, as new rows then may be
    baseline: float  # 1 for a binomial response that is coded 1 and 2, and else 0

    @classmethod
    def of(cls, parted: Parted, weights: Any, family: Family | None, is_exposure: bool) -> Self:
        """With no `family`, the response's values choose one."""
        y, values = _one_column("y", parted, weights)
        offset, trials = (
            _one_column(role, parted, weights)[0] if role in parted else None
            for role in ("offset", "trials")
        )
        baseline = 0.0
        if family in (None, Bernoulli()) and not trials and y.titles:
            seen = _Seen.of(y, values)
            family = family or seen.family(offset is not None)
            baseline = seen.low * (seen.is_binary and family == Bernoulli())
        family = family or Bernoulli()
        design, is_by_name = Design.of(parted, "X", weights), parted.is_named("X")
        formula = cls(family, design, y, offset, trials, is_exposure, is_by_name, baseline)
        formula._check()
        return formula

    def _check(self) -> None:
        if self.trials and not self._binomial:
            found = f" is for a binomial response, not {self.family.name}"
            raise InputError(Setting("trials"), found)
        for terms in filter(None, [self.y, self.offset, self.trials]):
            field, is_y = terms.schema.fields[0], terms is self.y
            if len(terms.titles) != 1 or (field.levels and not (is_y and self._binomial)):
                either = ", or for a binomial two categories" * is_y
                raise InputError(terms.place(column=field.name), f" must hold numbers{either}")
            is_repeated = (
                isinstance(field.name, str) and field.name in self.design.terms.schema.names
            )
            if is_repeated and not terms.is_in_table:
                found = f" comes from a column called {field.name!r}, which is also among the"
                advice = " predictors; drop it there unless that is meant"
                warn(DataWarning(Setting(terms.role), found, advice))

    @property
    def _binomial(self) -> Binomial | None:
        """The family, or the one inside its zeros, if that is a binomial."""
        inner = getattr(self.family, "family", self.family)
        return inner if isinstance(inner, Binomial) else None

    @property
    def regression(self) -> Regression:
        return Regression(self.family, self.design.width)

    @property
    def success(self) -> str | None:
        """The outcome whose probability a binomial regression gives, unless that is plain."""
        field = self.y.schema.fields[0]
        if field.levels or self.baseline:
            return level_title(field.name or "y", field.levels[1] if field.levels else 2.0)
        return None

    def __call__(self, parts: Parts, is_new: bool = False) -> Array:
        """The rows that `Regression` takes. With no y, that column is 0."""
        x = self.design(parts["X"], is_new)
        table = np.zeros((len(x), PREDICTORS + x.shape[1]))
        table[:, PREDICTORS:] = x
        table[:, TRIALS] = self._binomial.trials if self._binomial else 1
        if self.trials:
            table[:, TRIALS] = _checked(self.trials, parts, is_new, _TRIALS, "trials")
        if self.offset:
            table[:, OFFSET] = self._offsets(self.offset, parts, is_new)
        if parts.tables.get("y") is not None:
            table[:, Y] = self._response(parts, is_new, table[:, TRIALS])
        return table

    def _offsets(self, terms: Terms, parts: Parts, is_new: bool) -> Array:
        if self.is_exposure:
            return np.log(_checked(terms, parts, is_new, POSITIVE, "a logarithm"))
        x, name = terms(parts["offset"], is_new)[:, 0], terms.schema.names[0]
        row = int(np.abs(x).argmax())
        if self.regression.response.link != "identity" and abs(x[row]) > _LARGEST_OFFSET:
            raise InputError(
                terms.place(row, name),
                f" is {x[row]:g}, which is too large to be a logarithm. For an exposure, pass ",
                Setting("offset", f"log({name})") if terms.names else "its logarithm",
            )
        return x

    def _response(self, parts: Parts, is_new: bool, trials: Array) -> Array:
        support = self.family.support
        if not self._binomial:
            owner = self.family.name + " (unlike a Hurdle of it)" * (support is POSITIVE)
            return _checked(self.y, parts, is_new, support, owner)
        support = Domain(f"whole numbers of {self.baseline:g} or more", self.baseline, whole=True)
        y = _checked(self.y, parts, is_new, support, "binomial") - self.baseline
        if (y > trials).any():
            row, name = int((y > trials).argmax()), self.y.schema.names[0]
            advice = (
                Message("; give each row's number in ", Setting("trials"))
                if not self.trials
                else ""
            )
            found = (
                f" is {y[row] + self.baseline:g}, which is more than its {trials[row]:g} trial(s)"
            )
            raise InputError(self.y.place(row, name), found, advice, value=y[row])
        return y


def exposure_in(offset: Any) -> str | None:
    """The name in "log(name)"."""
    found = re.fullmatch(r"log\((.+)\)", offset) if isinstance(offset, str) else None
    return found[1] if found else None


def _one_column(role: str, parted: Parted, weights: Any) -> tuple[Terms, Any]:
    terms, values = terms_of(parted, role, weights)
    if (count := len(terms.schema.fields)) != 1:
        raise InputError(Setting(role), f" must be one column, not {count}")
    return terms, values


def _checked(terms: Terms, parts: Parts, is_new: bool, domain: Domain, owner: str) -> Array:
    x = terms(parts[terms.role], is_new)[:, 0]
    if not (is_inside := domain.admits_entries(x)).all():
        place = terms.place(row := int(is_inside.argmin()), terms.schema.names[0])
        raise InputError(
            f"{owner} needs {domain.text}; ", place, f" is {x[row]:.15g}", value=x[row]
        )
    return x


class _Seen(NamedTuple):
    """Of the response's values."""

    low: float
    high: float
    count: int  # type: ignore[assignment]
    n_whole: int
    n_zeros: int

    @classmethod
    def of(cls, y: Terms, values: Any) -> "_Seen":
        if isinstance(values, Source):
            return values.fold(partial(_seen_in, y), cls.plus)
        return _seen_in(y, Chunk(values, None, 0))

    def plus(self, other: "_Seen") -> "_Seen":
        counts = (a + b for a, b in zip(self[2:], other[2:], strict=True))
        return _Seen(min(self.low, other.low), max(self.high, other.high), *counts)

    @property
    def is_binary(self) -> bool:
        return self.n_whole == self.count and (self.low, self.high) in ((0, 1), (1, 2))

    def family(self, has_offset: bool) -> Family:
        if self.is_binary and not has_offset:
            return Bernoulli()
        if self.n_whole == self.count and self.low >= 0 and (self.low <= _NEAR_ZERO or has_offset):
            return NegativeBinomial()
        has_pile = self.low == 0 and self.n_zeros > max(2, _PILE * self.count)
        return Hurdle("gamma") if has_pile else Normal()


def _seen_in(y: Terms, chunk: Chunk) -> _Seen:
    x = y(chunk.data)
    return _Seen(
        float(x.min()), float(x.max()), len(x), int((x == x.round()).sum()), int((x == 0).sum())
    )
