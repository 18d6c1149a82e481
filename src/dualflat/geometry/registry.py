"""Generators by name."""

import functools
import inspect
from typing import Any

from dualflat.geometry import matrix_generators as matrices
from dualflat.geometry import vector_generators as vectors
from dualflat.geometry.generator import Generator
from dualflat.geometry.simplex import OnSimplex
from dualflat.numeric.messages import InputError, InPython, Keyword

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
    if options and options.pop("simplex", False):
        generator = as_generator(given, options)
        return generator if isinstance(generator, OnSimplex) else OnSimplex(generator)
    if isinstance(given, Generator):
        return given
    if not isinstance(given, str) or given not in GENERATORS:
        names = ", ".join(map(repr, GENERATORS))
        raise ValueError(f"generator must be a Generator or one of {names}, not {given!r}")
    options, needed = {} if options is None else options, arguments_of(GENERATORS[given])
    if missing := set(needed) - options.keys():
        raise InputError(
            f"{given} needs ",
            InPython("the argument "),
            Keyword(min(missing)),
            InPython(", or its Generator"),
        )
    return GENERATORS[given](**{name: options.pop(name) for name in needed})


def generator_with(given: Generator | str, options: dict[str, Any]) -> Generator:
    """Like `as_generator`, where no option is meant for anything else."""
    generator = as_generator(given, options := dict(options))
    if options:
        raise ValueError(f"{given} takes no argument {' or '.join(options)}")
    return generator


@functools.cache
def arguments_of(kind: type[Generator]) -> tuple[str, ...]:
    return tuple(inspect.signature(kind).parameters)
