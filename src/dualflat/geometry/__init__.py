"""Convex generators, their dual coordinates, and divergences between arrays."""

from dualflat.geometry.generator import CustomGenerator, Generator, Separable
from dualflat.geometry.matrix_generators import LogDet, VonNeumann
from dualflat.geometry.vector_generators import (
    Beta,
    Exponential,
    HellingerLike,
    ItakuraSaito,
    KullbackLeibler,
    Logistic,
    LogSumExp,
    Mahalanobis,
    SquaredEuclidean,
)
from dualflat.numeric import domains

__all__ = [
    "Beta",
    "CustomGenerator",
    "Exponential",
    "Generator",
    "HellingerLike",
    "ItakuraSaito",
    "KullbackLeibler",
    "LogDet",
    "LogSumExp",
    "Logistic",
    "Mahalanobis",
    "Separable",
    "SquaredEuclidean",
    "VonNeumann",
    "domains",
]
