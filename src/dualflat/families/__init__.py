"""Exponential families, and their members."""

from dualflat.families.counts import Poisson
from dualflat.families.distribution import Distribution
from dualflat.families.family import Family, Parameter
from dualflat.families.gaussian import Gaussian
from dualflat.families.independent import Independent
from dualflat.families.multinomial import Multinomial
from dualflat.families.normal import Normal
from dualflat.families.positive import Gamma, Rayleigh
from dualflat.families.registry import register

__all__ = [
    "Distribution",
    "Family",
    "Gamma",
    "Gaussian",
    "Independent",
    "Multinomial",
    "Normal",
    "Parameter",
    "Poisson",
    "Rayleigh",
    "register",
]
