"""Which emission a family has."""

import math
from functools import partial
from typing import Any

import numpy as np

from dualflat import families
from dualflat.emissions import gaussian, special
from dualflat.emissions.conjugate import Prior, conjugate
from dualflat.emissions.constrained import ConstrainedEmission
from dualflat.emissions.emission import Emission
from dualflat.emissions.exponential import ExponentialEmission
from dualflat.emissions.gate import GateEmission
from dualflat.emissions.histogram import DispersionEmission
from dualflat.emissions.low_rank import LowRankEmission
from dualflat.emissions.missing import Missing
from dualflat.emissions.newton import NewtonEmission
from dualflat.emissions.normal_wishart import BayesianGaussian, NormalWishart
from dualflat.emissions.pooled import PooledEmission
from dualflat.emissions.product import Columnwise, ProductEmission, ProductScoring
from dualflat.emissions.regression import RegressionEmission
from dualflat.emissions.scoring import DirectScoring, Scoring
from dualflat.emissions.student import StudentEmission, StudentScoring
from dualflat.emissions.zeros import HurdleEmission, ZeroCountEmission
from dualflat.engine.rows import Rows
from dualflat.families import Distribution, Family, Independent, Product, StudentT
from dualflat.families.conditional import Gate, Regression
from dualflat.families.student import core_family, cores_of
from dualflat.families.zeros import WithZeros

# A family that is not listed has the emission of its nearest base class that is.
_EMISSIONS: dict[type, type[ExponentialEmission]] = {
    Family: ExponentialEmission,
    families.Categorical: special.CategoricalEmission,
    families.CustomFamily: special.CustomEmission,
    families.LogNormal: gaussian.LogNormalEmission,
    families.Multinomial: special.MultinomialEmission,
    families.Normal: gaussian.NormalEmission,
    families.VonMises: ExponentialEmission,
    families.VonMisesFisher: special.SphereEmission,
}
_CONDITIONAL: dict[type, Any] = {Gate: GateEmission, Regression: RegressionEmission}
_FORMS: dict[str, type[ExponentialEmission]] = {
    "pooled": PooledEmission,
    "low_rank": LowRankEmission,
}


def emission_for(family: Family, rows: Rows, prior: Any = None, **options: Any) -> Emission:
    """The `prior` is a `Prior`, or for Gaussians a function from their emission to a NormalWishart.

    The `options` are the emission's own, such as a Gaussian's `ridge`; in a product, those of the
    first factor's. One that is None is left out.
    """
    if isinstance(family, Product):
        priors = [prior] * len(family.factors)
        if prior is not None and prior.member is not None:
            priors = [Prior(own, prior.weight) for own in family.split(prior.member)]
        factors = enumerate(zip(family.factors, family.pieces(rows), priors, strict=True))
        parts = [emission_for(*own, **({} if number else options)) for number, own in factors]
        return ProductEmission(family, rows, parts)
    if type(family) in _CONDITIONAL:
        return _CONDITIONAL[type(family)](family, rows)
    if _needs_each_column(family.factor, rows):
        if prior is not None:
            raise ValueError(f"{family!r} has no conjugate prior")
        single = partial(_of_one_column, family.factor)
        return Columnwise(family, rows, single) if isinstance(family, Independent) else single(rows)
    given, core = {name: x for name, x in options.items() if x is not None}, core_family(family)
    emission: Emission = _emission_type(core)(core, rows, **given)
    if prior is not None:
        emission = _with_prior(emission, prior)
    emission = StudentEmission(family, emission) if isinstance(family, StudentT) else emission
    return Missing(emission) if rows.has_missing else emission


def _needs_each_column(family: Family, rows: Rows) -> bool:
    """Counts that are not censored have histograms, which serve all their columns at once."""
    if family.event_ndim or family.is_exponential:
        return False
    return not family.support.whole or bool(rows.censored_columns.any())


def _of_one_column(family: Family, rows: Rows) -> Emission:
    if not _needs_each_column(family, rows):
        return emission_for(family, rows)
    exact = Rows(rows.table, rows.weights)
    if isinstance(family, WithZeros) and not family.support.whole:
        inner = family.family if family.family.is_exponential else families.LogNormal()
        others = np.flatnonzero((rows.block()[:, 0] != 0) & (rows.block_weights() > 0))
        kept = exact.take(others) if len(others) else Rows(np.full((1, 1), 0.5))  # any will do
        if inner is family.family and not rows.censored_columns.any():
            return HurdleEmission(family, rows, emission_for(inner, kept))
        starter = _of_one_column(type(family)(inner), exact)
    else:
        starter = emission_for(family if family.support.whole else families.LogNormal(), exact)
    return NewtonEmission(family, rows, starter, partial(_started_from, family))


def _started_from(family: Family, p: Distribution) -> Distribution:
    """A Weibull begins with the mean and variance of a log-normal's logarithm."""
    if p.family == family:
        return p
    *zero, mu, sigma = p.values
    shape = np.pi / np.sqrt(6) / sigma
    return Distribution(family, (*zero, shape, np.exp(mu + np.euler_gamma / shape)))


def _with_prior(emission: Emission, prior: Any) -> Emission:
    member, d = getattr(prior, "member", None), emission.rows.columns
    if member is not None and (width := math.prod(member.event_shape)) != d:
        raise ValueError(f"prior is a distribution of {width} column(s), but X has {d}")
    if not isinstance(emission, gaussian.GaussianEmission):
        return conjugate(emission, prior)
    if callable(prior):
        return BayesianGaussian(emission, prior(emission))
    cores = prior._replace(member=prior.member and cores_of(prior.member))
    return BayesianGaussian(emission, NormalWishart.of(cores, emission))


def scoring_for(family: Family) -> Scoring:
    if isinstance(family, Product):
        return ProductScoring(list(map(scoring_for, family.factors)))
    if type(family) in _CONDITIONAL:
        return _CONDITIONAL[type(family)].scoring
    if not (family.factor.event_ndim or family.is_exponential):
        return DirectScoring()
    scoring = _emission_type(core_family(family)).scoring
    return StudentScoring(scoring) if isinstance(family, StudentT) else scoring


def _emission_type(family: Family) -> type[ExponentialEmission]:
    factor = family.factor
    if isinstance(factor, WithZeros):
        return ZeroCountEmission
    if isinstance(factor, families.NegativeBinomial) and not factor.is_exponential:
        return DispersionEmission
    if isinstance(factor, families.Gaussian):
        if not (factor.form.is_free or factor.form.is_shared):
            return ConstrainedEmission
        return _FORMS.get(factor.covariance, gaussian.GaussianEmission)
    return next(filter(None, map(_EMISSIONS.get, type(factor).__mro__)))
