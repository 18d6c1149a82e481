"""`chernoff`, for Distributions and Mixtures alike."""

from typing import Any

import numpy as np

from dualflat.comparison.chernoff import Chernoff, between_members
from dualflat.mixtures import operands
from dualflat.mixtures.compare import coefficients
from dualflat.mixtures.compare.integrals import MAX_SAMPLES, TOL, Sampling
from dualflat.mixtures.mixture import Mixture
from dualflat.numeric.arrays import Seed


def chernoff(
    p: Any, q: Any, *, tol: float = TOL, max_samples: int = MAX_SAMPLES, random_state: Seed = 0
) -> Chernoff:
    """The Chernoff information between two hypotheses, and the exponent that attains it.

    It is the greatest value of −log ∫ p^α q^(1−α) for α from 0 to 1. With n observations, the best
    test between p and q errs with a probability that falls as exp(−n × information).

    Parameters
    ----------
    p, q : Distribution or Mixture
        Of one family. Batches of Distributions broadcast, and need an exponential family.
    tol, max_samples, random_state
        For mixtures that have to be sampled, as in `mixture_kl`.

    Returns
    -------
    Chernoff
        A named tuple of the `information`, in nats, and `alpha`, which is the power of p.

    Examples
    --------
    >>> from dualflat import chernoff, families
    >>> p, q = families.Poisson().at(rate=[1, 4])
    >>> information, alpha = chernoff(p, q)
    >>> print(information.round(4), alpha.round(4))
    0.5066 0.4431
    """
    sampling = Sampling(tol, max_samples, random_state)
    if not (isinstance(p, Mixture) or isinstance(q, Mixture)):
        return between_members(p, q)
    first, second = operands.alike([p, q])
    return Chernoff(*np.array(coefficients.chernoff(first, second, sampling)))
