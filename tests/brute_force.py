"""Tables by the plain formula, and data on which shortcuts go wrong."""

import numpy as np

from dualflat import divergence

SIDES = "right", "left", "symmetric"
AWKWARD = [
    "offset",
    "two places",
    "copies",
    "grid",
    "tiny",
    "decades",
    "strays",
    "sorted",
    "single",
]


def brute(queries, stored, kind, side="right", **options):
    q, s = queries[:, None], stored[None]
    slots = {"right": [(q, s)], "left": [(s, q)], "symmetric": [(q, s), (s, q)]}[side]
    return sum(divergence(a, b, kind, **options) for a, b in slots)


def awkward(name, rng, n, d):
    x = rng.uniform(0.1, 1, (n, d))
    return {
        "offset": lambda: x + 1e8,
        "two places": lambda: x + 1e8 * (rng.random((n, 1)) < 0.5),
        "copies": lambda: x[rng.integers(5, size=n)],
        "grid": lambda: np.ceil(4 * x),
        "tiny": lambda: x * 1e-80,
        "decades": lambda: 10 ** (12 * x),
        "strays": lambda: x * np.where(rng.random((n, 1)) < 0.01, 1e40, 1),
        "sorted": lambda: np.sort(x, axis=0),
        "single": lambda: x.astype(np.float32),
    }[name]()
