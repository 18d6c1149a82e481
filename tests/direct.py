"""Maximum likelihood by a general optimiser, as an independent answer to EM's."""

import numpy as np
from scipy import optimize


def maximised(log_likelihood, start):
    """The highest value near `start`, and where it is."""
    with np.errstate(all="ignore"):  # a line search may leave the domain
        found = optimize.minimize(lambda v: -log_likelihood(v), np.ravel(start) * 1.0, tol=1e-9)
    return -found.fun, found.x


def two_components(logit, first, second):
    """Each row's log-density, from the logit of the second weight and the components' own."""
    return np.logaddexp(first, logit + second) - np.logaddexp(0, logit)
