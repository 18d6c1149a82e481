"""Write docs/catalogue.md from the registries of families, generators and divergences."""

import inspect
from pathlib import Path

import numpy as np

from dualflat.catalogue.declarations import ALL_SIDES, DIVERGENCES
from dualflat.families import Product, registry
from dualflat.geometry.registry import GENERATORS, as_generator

PAGE = Path(__file__).parents[1] / "docs/catalogue.md"
EXAMPLES = {"beta": 1.5, "matrix": np.eye(2)}


def table(head, rows):
    lines = [head, ["-"] * len(head), *rows]
    return "\n".join("| " + " | ".join(c.replace("|", "\\|") for c in r) + " |" for r in lines)


def call(kind):
    arguments = inspect.signature(kind).parameters.values()
    shown = (p.name if p.default is p.empty else f"{p.name}={p.default!r}" for p in arguments)
    return f"`{kind.__name__}({', '.join(s for s in shown if 'typical' not in s)})`"


def summary(kind):
    return " ".join(inspect.getdoc(kind).split("\n\n")[0].split())


def families():
    variants = sorted(registry.registered(), key=lambda family: len(family.parameters))
    fullest = {family.name: family for family in variants}
    for name in registry.names():
        family, kind = fullest[name], registry.class_named(name)
        if kind is not Product and kind.__module__.startswith("dualflat."):
            yield (
                f"`{name}`",
                call(kind),
                ", ".join(f"`{p}`" for p in family.parameters),
                summary(kind),
            )


def generators():
    for name, kind in GENERATORS.items():
        yield f"`{name}`", call(kind), summary(kind), as_generator(name, dict(EXAMPLES)).domain.text


def ticks(**cases):
    return ", ".join(name for name, holds in cases.items() if holds)


def divergences():
    for name, own in sorted(DIVERGENCES.items()):
        sides = own.centroid_sides
        on_arrays = "arrays" if sides == ALL_SIDES else f"arrays ({' or '.join(sides)})"
        yield (
            f"`{name}`",
            ", ".join(f"`{option}`" for option in own.options),
            ticks(
                arrays=own.arrays,
                probabilities=own.distributions and not own.arrays,
                distributions=own.distributions,
                mixtures=own.mixtures,
            ),
            ticks(
                arrays=own.loss and own.arrays,
                probabilities=own.loss and not own.arrays,
                distributions=own.distributions,
            ),
            ticks(**{on_arrays: sides}, distributions=own.centre),
        )


def page():
    head = ["name", "options", "compares", "searches", "has centroids of"]
    return f"""# Catalogue

This page lists every family, generator and divergence that has a name. `make catalogue` writes it
from the library's own declarations.

## Families

[Families](families.md) says how to use these, and how to combine them with `Independent` and
`Product`.

{table(["name", "class", "parameters", "description"], families())}

## Generators

A generator is a convex function F. Its name also stands for its Bregman divergence, and its class
is in `dualflat.geometry`.

{table(["name", "class", "divergence", "points"], generators())}

## Divergences

[Divergences](divergences.md) defines these. The columns say what each one can be used on:

- **compares** is what `divergence` and `pairwise` take. "Probabilities" are rows that sum to 1.
- **searches** is what `BregmanNeighbors` takes.
- **has centroids of** is what `centroid`, `geometric_median`, `kmeans_plusplus` and
  `BregmanKMeans` take. If only some values of `side` have a centroid, they are in brackets.

The options `generator` and `matrices` apply only to arrays.

{table(head, divergences())}
"""


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
