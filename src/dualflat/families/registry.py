"""Families by name."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from dualflat.families.family import Family

F = TypeVar("F", bound=type[Family])

_families: dict[str, type[Family]] = {}
_variants: dict[str, tuple[dict[str, Any], ...]] = {}
_SYNONYMS = {"log_gaussian": "log_normal"}  # as an automatic fit calls such a column


def register(*variants: dict[str, Any]) -> Callable[[F], F]:
    """Make a class decorator that lets a family be asked for by name, and be saved.

    The name is that of the class in snake case, so `UnitNormal` becomes "unit_normal".

    Parameters
    ----------
    *variants : dict
        Sets of arguments for the class. dualflat's own tests check the laws of a family on each.
        A family of your own needs none.

    Returns
    -------
    callable
        The decorator, which gives the class back unchanged.

    Examples
    --------
    >>> import numpy as np
    >>> from dualflat import families
    >>> @families.register()
    ... class UnitNormal(families.CustomFamily):
    ...     def statistic(self, x):
    ...         return x
    ...
    ...     def carrier(self, x):
    ...         return -(x**2 + np.log(2 * np.pi)) / 2
    ...
    ...     def log_normalizer(self, theta):
    ...         return theta**2 / 2
    ...
    ...     def gradient(self, theta):
    ...         return theta
    >>> families.Independent("unit_normal", 3)
    Independent(UnitNormal(), 3)
    """

    def decorate(family: F) -> F:
        _families[family.name], _variants[family.name] = family, variants or ({},)
        return family

    return decorate


def registered() -> list[Family]:
    """Every variant of every registered family."""
    return [_families[name](**given) for name in _families for given in _variants[name]]


def names() -> list[str]:
    return sorted(_families)


def class_named(name: str) -> type[Family] | None:
    return _families.get(_SYNONYMS.get(name, name))


def as_family(family: Family | str) -> Family:
    if isinstance(family, Family):
        return family
    if isinstance(family, str) and (kind := class_named(family.lower())):
        fixed = inspect.signature(kind).parameters.values()
        if needed := [f"{p.name}=…" for p in fixed if p.default is p.empty]:
            call = f"families.{kind.__name__}({', '.join(needed)})"
            raise ValueError(f"{kind.name} needs more than its name: use {call}")
        return kind()
    raise ValueError(
        f"family must be a Family, such as families.Gamma(), or one of "
        f"{', '.join(map(repr, sorted(_families)))}, not {family!r}"
    )
