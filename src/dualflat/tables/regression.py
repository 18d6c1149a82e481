"""A regression's columns, from the user's tables to a fit's rows."""

import re
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from dualflat.data.terms import Terms
from dualflat.engine.sources.parts import Parted, Parts
from dualflat.engine.sources.source import Chunk, Source
from dualflat.families import Bernoulli, Binomial, Family, NegativeBinomial, Normal
from dualflat.families.conditional import OFFSET, PREDICTORS, TRIALS, Regression, Y
from dualflat.numeric.arrays import Array
from dualflat.numeric.domains import POSITIVE, Domain
from dualflat.numeric.messages import InputError, Message, Setting
from dualflat.tables.design import Design, terms_of

_TRIALS = Domain("whole numbers of 1 or more", low=1, whole=True)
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

    @classmethod
    def of(cls, parted: Parted, weights: Any, family: Family | None, is_exposure: bool) -> Self:
        """With no `family`, the response's values choose one."""
        y, values = _one_column("y", parted, weights)
        offset, trials = (
            _one_column(role, parted, weights)[0] if role in parted else None
            for role in ("offset", "trials")
        )
        family = family or (Bernoulli() if trials else _family_of(y, values, offset is not None))
        is_binomial = isinstance(getattr(family, "family", family), Binomial)
        if trials and not is_binomial:
            raise InputError(Setting("trials"), f" is for a binomial response, not {family.name}")
        for terms in filter(None, [y, offset, trials]):
            field = terms.schema.fields[0]
            if len(terms.titles) != 1 or (field.levels and not (terms is y and is_binomial)):
                either = ", or for a binomial two categories" * (terms is y)
                raise InputError(terms.place(column=field.name), f" must hold numbers{either}")
        return cls(
            family,
            Design.of("X", parted["X"], weights),
            y,
            offset,
            trials,
            is_exposure,
            parted.is_by_name,
        )

    @property
    def regression(self) -> Regression:
        return Regression(self.family, self.design.width)

    def __call__(self, parts: Parts, is_new: bool = False) -> Array:
        """The rows that `Regression` takes. With no y, that column is 0."""
        x = self.design(parts["X"], is_new)
        table = np.zeros((len(x), PREDICTORS + x.shape[1]))
        table[:, PREDICTORS:] = x
        table[:, TRIALS] = getattr(getattr(self.family, "family", self.family), "trials", 1)
        if self.trials:
            table[:, TRIALS] = _checked(self.trials, parts, is_new, _TRIALS, "trials")
        if self.offset and self.is_exposure:
            table[:, OFFSET] = np.log(_checked(self.offset, parts, is_new, POSITIVE, "a logarithm"))
        elif self.offset:
            table[:, OFFSET] = self.offset(parts["offset"], is_new)[:, 0]
        if parts.tables.get("y") is not None:
            table[:, Y] = self._response(parts, is_new, table[:, TRIALS])
        return table

    def _response(self, parts: Parts, is_new: bool, trials: Array) -> Array:
        support = self.family.support
        if not isinstance(getattr(self.family, "family", self.family), Binomial):
            return _checked(self.y, parts, is_new, support, self.family.name)
        y = _checked(self.y, parts, is_new, NegativeBinomial.support, "binomial")
        if (y > trials).any():
            row, name = int((y > trials).argmax()), self.y.schema.names[0]
            advice = (
                Message("; give each row's number in ", Setting("trials"))
                if not self.trials
                else ""
            )
            found = f" is {y[row]:g}, which is more than its {trials[row]:g} trial(s)"
            raise InputError(self.y.place(row, name), found, advice, value=y[row])
        return y


def exposure_in(offset: Any) -> str | None:
    """The name in "log(name)"."""
    found = re.fullmatch(r"log\((.+)\)", offset) if isinstance(offset, str) else None
    return found[1] if found else None


def _one_column(role: str, parted: Parted, weights: Any) -> tuple[Terms, Any]:
    terms, values = terms_of(role, parted[role], weights)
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


def _family_of(y: Terms, values: Any, has_offset: bool) -> Family:
    def extent(chunk: Chunk) -> Array:
        """The least value, minus the greatest, and whether all are whole."""
        x = y(chunk.data)
        return np.array([x.min(initial=np.inf), -x.max(initial=0), (x == x.round()).all()])

    is_source = isinstance(values, Source)
    low, high, is_whole = (
        values.fold(extent, np.minimum) if is_source else extent(Chunk(values, None, 0))
    )
    if not is_whole or low < 0 or (low > _NEAR_ZERO and not has_offset):
        return Normal()
    return Bernoulli() if -high <= 1 and not has_offset else NegativeBinomial()
