"""Families whose rows have columns that are given, and not modelled. They exist only inside a fit.

Those columns are centred and whitened, and each set of coefficients begins with its intercept.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dualflat.families.family import Family, Parameter, Params, Size
from dualflat.families.responses import Response, response_for
from dualflat.numeric.arrays import Array
from dualflat.numeric.domains import REAL

Y, TRIALS, OFFSET, PREDICTORS = range(4)  # where each begins among a regression's columns


class _Conditional(Family):
    event_ndim, is_exponential = 1, False
    statistic = log_normalizer = natural = expectation = fisher = Family._has_no_closed_form
    params_from_natural = params_from_expectation = Family._has_no_closed_form
    log_density = sample = variance = kl = Family._has_no_closed_form

    def event_shape(self, values: Params) -> Size:
        return (self.dimension or 0,)


@dataclass(frozen=True)
class Gate(_Conditional):
    """Covariates z, as the last factor of a product. They turn the mixture's weights w into
    softmax(log w + logits · (1, z)), so logits of 0 change nothing."""

    width: int

    parameters = {"logits": Parameter(REAL, 1)}

    @property
    def dimension(self) -> int:
        return self.width

    def mean(self, logits: Array) -> Array:
        return logits[..., :0]


@dataclass(frozen=True)
class Regression(_Conditional):
    """A generalised linear model of y, given its trials, an offset and `width` predictors.

    `coef` has a row for the mean, and one for the logit of any zeros. `nuisance` has the logarithms
    of the dispersion and of the shape, which not every response uses.
    """

    family: Family  # of y
    width: int

    parameters = {"coef": Parameter(REAL, 2), "nuisance": Parameter(REAL, 1)}

    @cached_property
    def response(self) -> Response:
        return response_for(self.family)

    @property
    def dimension(self) -> int:
        return PREDICTORS + self.width

    def mean(self, coef: Array, nuisance: Array) -> Array:
        """The linear predictor of an average row, by which components are put in order."""
        return coef[..., 0, :1]

    def predictors(self, coef: Array, block: Array) -> Array:
        """Each linear predictor for k components and a block of rows, shaped (predictors, k,
        rows)."""
        rows = coef.swapaxes(0, 1)
        eta = rows[..., 1:] @ block[:, PREDICTORS : self.dimension].T
        eta += rows[..., :1]
        eta[0] += block[:, OFFSET]
        return eta


def log_softmax(logits: Array, z: Array) -> Array:
    """The (k, rows) logarithms of the weights, from whole logits."""
    eta = logits[..., :1] + logits[..., 1:] @ z.T
    eta -= eta.max(axis=-2, keepdims=True)
    return eta - np.log(np.exp(eta).sum(axis=-2, keepdims=True))
