"""Families of distributions, and their members."""

from dualflat.families.categorical import Categorical
from dualflat.families.counts import Bernoulli, Binomial, Poisson
from dualflat.families.custom import CustomFamily
from dualflat.families.directions import VonMises, VonMisesFisher
from dualflat.families.dirichlet import Beta, Dirichlet
from dualflat.families.distribution import Distribution
from dualflat.families.exponentials import Exponential, Laplace, Pareto, Rayleigh
from dualflat.families.family import Family, Parameter
from dualflat.families.fixed_covariance import FixedCovarianceGaussian
from dualflat.families.gammas import Gamma, InverseGamma, Nakagami
from dualflat.families.gaussian import Gaussian
from dualflat.families.independent import Independent
from dualflat.families.inverse_gaussian import InverseGaussian
from dualflat.families.multinomial import Multinomial
from dualflat.families.negative_binomial import Geometric, NegativeBinomial
from dualflat.families.normal import LogNormal, Normal
from dualflat.families.product import Product
from dualflat.families.registry import register
from dualflat.families.scatter import Wishart, ZeroMeanGaussian
from dualflat.families.student import StudentT
from dualflat.families.weibull import Weibull
from dualflat.families.zeros import Hurdle, ZeroInflated
from dualflat.numeric import domains

__all__ = [
    "Bernoulli",
    "Beta",
    "Binomial",
    "Categorical",
    "CustomFamily",
    "Dirichlet",
    "Distribution",
    "Exponential",
    "Family",
    "FixedCovarianceGaussian",
    "Gamma",
    "Gaussian",
    "Geometric",
    "Hurdle",
    "Independent",
    "InverseGamma",
    "InverseGaussian",
    "Laplace",
    "LogNormal",
    "Multinomial",
    "Nakagami",
    "NegativeBinomial",
    "Normal",
    "Parameter",
    "Pareto",
    "Poisson",
    "Product",
    "Rayleigh",
    "StudentT",
    "VonMises",
    "VonMisesFisher",
    "Weibull",
    "Wishart",
    "ZeroInflated",
    "ZeroMeanGaussian",
    "domains",
    "register",
]
