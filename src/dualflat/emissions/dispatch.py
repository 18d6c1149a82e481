"""Which emission a family has."""

from typing import Any

from dualflat import families
from dualflat.emissions import gaussian, special
from dualflat.emissions.dispersion import DispersionEmission
from dualflat.emissions.emission import Emission
from dualflat.emissions.exponential import ExponentialEmission
from dualflat.emissions.missing import Missing
from dualflat.emissions.product import ProductEmission, ProductScoring
from dualflat.emissions.scoring import Scoring
from dualflat.emissions.student import StudentEmission, StudentScoring
from dualflat.engine.rows import Rows
from dualflat.families import Family, Product, StudentT
from dualflat.families.student import core_family

# A family that is not listed has the emission of its nearest base class that is.
_EMISSIONS: dict[type, type[ExponentialEmission]] = {
    Family: ExponentialEmission,
    families.Categorical: special.CategoricalEmission,
    families.CustomFamily: special.CustomEmission,
    families.Gaussian: gaussian.GaussianEmission,
    families.LogNormal: gaussian.LogNormalEmission,
    families.Multinomial: special.MultinomialEmission,
    families.Normal: gaussian.NormalEmission,
    families.VonMises: ExponentialEmission,
    families.VonMisesFisher: special.SphereEmission,
}


def emission_for(family: Family, rows: Rows, **options: Any) -> Emission:
    """The `options` are the emission's own, such as a Gaussian's `ridge`; in a product, those of
    the first factor's. One that is None is left out."""
    if isinstance(family, Product):
        pairs = enumerate(zip(family.factors, family.pieces(rows), strict=True))
        parts = [emission_for(*pair, **({} if number else options)) for number, pair in pairs]
        return ProductEmission(family, rows, parts)
    given = {name: value for name, value in options.items() if value is not None}
    core = core_family(family)
    emission: Emission = _emission_type(core)(core, rows, **given)
    emission = StudentEmission(family, emission) if isinstance(family, StudentT) else emission
    return Missing(emission) if rows.has_missing else emission


def scoring_for(family: Family) -> Scoring:
    if isinstance(family, Product):
        return ProductScoring(list(map(scoring_for, family.factors)))
    scoring = _emission_type(core_family(family)).scoring
    return StudentScoring(scoring) if isinstance(family, StudentT) else scoring


def _emission_type(family: Family) -> type[ExponentialEmission]:
    factor = family.factor
    if isinstance(factor, families.NegativeBinomial) and not factor.is_exponential:
        return DispersionEmission
    return next(filter(None, map(_EMISSIONS.get, type(factor).__mro__)))
