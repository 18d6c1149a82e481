"""Which emission a family has."""

import math
from typing import Any

from dualflat import families
from dualflat.emissions import gaussian, special
from dualflat.emissions.conjugate import Prior, conjugate
from dualflat.emissions.constrained import ConstrainedEmission
from dualflat.emissions.dispersion import DispersionEmission
from dualflat.emissions.emission import Emission
from dualflat.emissions.exponential import ExponentialEmission
from dualflat.emissions.low_rank import LowRankEmission
from dualflat.emissions.missing import Missing
from dualflat.emissions.normal_wishart import BayesianGaussian, NormalWishart
from dualflat.emissions.pooled import PooledEmission
from dualflat.emissions.product import ProductEmission, ProductScoring
from dualflat.emissions.scoring import Scoring
from dualflat.emissions.student import StudentEmission, StudentScoring
from dualflat.engine.rows import Rows
from dualflat.families import Family, Product, StudentT
from dualflat.families.student import core_family, cores_of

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
    given, core = {name: x for name, x in options.items() if x is not None}, core_family(family)
    emission: Emission = _emission_type(core)(core, rows, **given)
    if prior is not None:
        emission = _with_prior(emission, prior)
    emission = StudentEmission(family, emission) if isinstance(family, StudentT) else emission
    return Missing(emission) if rows.has_missing else emission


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
    scoring = _emission_type(core_family(family)).scoring
    return StudentScoring(scoring) if isinstance(family, StudentT) else scoring


def _emission_type(family: Family) -> type[ExponentialEmission]:
    factor = family.factor
    if isinstance(factor, families.NegativeBinomial) and not factor.is_exponential:
        return DispersionEmission
    if isinstance(factor, families.Gaussian):
        if not (factor.form.is_free or factor.form.is_shared):
            return ConstrainedEmission
        return _FORMS.get(factor.covariance, gaussian.GaussianEmission)
    return next(filter(None, map(_EMISSIONS.get, type(factor).__mro__)))
