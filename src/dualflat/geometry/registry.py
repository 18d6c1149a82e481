"""Generators by name."""

import inspect
from typing import Any

from dualflat.geometry import matrix_generators as matrices
from dualflat.geometry import vector_generators as vectors
from dualflat.geometry.generator import Generator

GENERATORS: dict[str, type[Generator]] = {
    "squared_euclidean": vectors.SquaredEuclidean,
    "mahalanobis": vectors.Mahalanobis,
    "kl": vectors.KullbackLeibler,
    "itakura_saito": vectors.ItakuraSaito,
    "logistic": vectors.Logistic,
    "exponential": vectors.Exponential,
    "beta": vectors.Beta,
    "hellinger_like": vectors.HellingerLike,
    "log_sum_exp": vectors.LogSumExp,
    "logdet": matrices.LogDet,
    "von_neumann": matrices.VonNeumann,
}


def as_generator(given: Generator | str, options: dict[str, Any] | None = None) -> Generator:
    """A generator, or one by name, which takes the arguments that it needs out of `options`."""
    if isinstance(given, Generator):
        return given
    if not isinstance(given, str) or given not in GENERATORS:
        names = ", ".join(map(repr, GENERATORS))
        raise ValueError(f"generator must be a Generator or one of {names}, not {given!r}")
    options, needed = (
        {} if options is None else options,
        inspect.signature(GENERATORS[given]).parameters,
    )
    if missing := needed.keys() - options.keys():
        raise ValueError(f"{given} needs the argument {' and '.join(missing)}=…")
    return GENERATORS[given](**{name: options.pop(name) for name in needed})
