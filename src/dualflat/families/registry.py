"""Families by name."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from dualflat.families.family import Family

F = TypeVar("F", bound=type[Family])

_families: dict[str, type[Family]] = {}
_variants: dict[str, tuple[dict[str, Any], ...]] = {}


def register(*variants: dict[str, Any]) -> Callable[[F], F]:
    """A class decorator that makes a family available by its snake-case name, and savable.

    Each variant is a set of constructor arguments that the tests hold to the laws of a family.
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
    return _families.get(name)


def as_family(family: Family | str) -> Family:
    if isinstance(family, Family):
        return family
    if isinstance(family, str) and family.lower() in _families:
        kind = _families[family.lower()]
        fixed = inspect.signature(kind).parameters.values()
        if needed := [f"{p.name}=…" for p in fixed if p.default is p.empty]:
            call = f"families.{kind.__name__}({', '.join(needed)})"
            raise ValueError(f"{kind.name} needs more than its name: use {call}")
        return kind()
    raise ValueError(
        f"family must be a Family, such as families.Gamma(), or one of "
        f"{', '.join(map(repr, sorted(_families)))}, not {family!r}"
    )
