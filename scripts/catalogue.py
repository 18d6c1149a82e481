"""Write docs/catalogue.md from the registries of families, generators and divergences."""

import inspect
from pathlib import Path

import numpy as np

from dualflat.comparison.divergences import DIVERGENCES
from dualflat.families import Product, registry
from dualflat.geometry import divergences
from dualflat.geometry.named_losses import as_loss
from dualflat.geometry.registry import GENERATORS, as_generator
from dualflat.mixtures.compare.divergences import NAMES as OF_MIXTURES

PAGE = Path(__file__).parents[1] / "docs/catalogue.md"
EXAMPLES = {"alpha": 0.3, "beta": 1.5, "matrix": np.eye(2), "f": np.square}
SIDES = "right", "left", "symmetric"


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


def loss(name, side):
    for options in {}, *({key: value} for key, value in EXAMPLES.items()):
        try:
            return as_loss(name, side, options, 1)
        except ValueError:
            continue
    return None


def uses():
    for name in sorted({*divergences.NAMES, *DIVERGENCES, *OF_MIXTURES}):
        losses = {side: loss(name, side) for side in SIDES}
        sides = [side for side, found in losses.items() if found and found.has_centroid]
        arrays = "yes" if name in divergences.NAMES else "as probabilities" * (name in DIVERGENCES)
        takers = name in DIVERGENCES, name in OF_MIXTURES, any(losses.values())
        yield f"`{name}`", arrays, *("yes" * takes for takes in takers), ", ".join(sides)


def page():
    return f"""# Catalogue

`make catalogue` writes this page from the library's registries.

## Families

[Families](families.md) says how to use these, and how to combine them with `Independent` and
`Product`.

{table(["name", "class", "parameters", "density"], families())}

## Generators

Each name also stands for the generator's Bregman divergence B.

{table(["name", "class", "formula", "points"], generators())}

## Divergences

What `divergence` and `pairwise` compare under each name, whether `BregmanNeighbors` searches under
it, and the sides on which `BregmanKMeans` clusters. [Divergences](divergences.md) has the formulas
and options.

{table(["name", "arrays", "distributions", "mixtures", "search", "k-means"], uses())}
"""


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
