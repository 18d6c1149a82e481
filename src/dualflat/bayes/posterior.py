"""Three Bayesian estimates of a distribution (Frigyik, Srivastava and Gupta, 2008).

The posterior is likelihood × prior × measure. The `parameter` estimate is its mean, which depends
on how the family is written. The `unrestricted` one is the mean density, which is best under every
functional Bregman divergence. The `restricted` one is the member that is best under a given one.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from dualflat.bayes.mean_density import AveragedMembers, AveragedUniforms, MeanDensity, Posterior
from dualflat.bayes.model import Model, as_model
from dualflat.bayes.one_parameter import LinePosterior
from dualflat.bayes.several_parameters import LatticePosterior
from dualflat.families import Family
from dualflat.numeric import checks, domains
from dualflat.numeric.arrays import Array
from dualflat.numeric.warnings import warn

_POWERS = {"lebesgue": 0, "fisher": 1, "arc_length": 1.5}  # of 1/a in the measure of U[0, a]


class Estimates(NamedTuple):
    """Three estimates of the distribution that some observations came from.

    Parameters come as a dict for a family of ours, which `family.at(**found.restricted)` takes.
    For a callable family they come as a number, or as an array if there are several.

    Attributes
    ----------
    parameter : dict, float or array
        The posterior mean of the parameters. One that does not exist is infinite or NaN.
    restricted : dict, float or array
        The parameters of the member of the family that has the least expected loss. They are
        NaN, with a warning, if that loss is infinite for every member.
    unrestricted : MeanDensity
        The posterior mean of the density, with `pdf`, `logpdf`, `cdf` and `sample`.

    Examples
    --------
    >>> from dualflat import bayes
    >>> parameter, restricted, unrestricted = bayes.uniform_estimates([2, 3, 7, 8])
    >>> print(round(parameter, 2), round(restricted, 2), unrestricted.cdf(8).round(2))
    10.67 9.51 0.8
    """

    parameter: Any
    restricted: Any
    unrestricted: MeanDensity


def uniform_estimates(x: ArrayLike, measure: str = "fisher") -> Estimates:
    """Estimate a uniform distribution on [0, a] in closed form, under a flat prior.

    Parameters
    ----------
    x : array of shape (n,)
        Observations, none of them negative.
    measure : {"fisher", "lebesgue", "arc_length"}, default="fisher"
        The measure in which the prior is flat: da/a, da, or da/a^1.5.

    Returns
    -------
    Estimates
        Two estimates of a, and the mean density. The restricted one is under squared error.

    Examples
    --------
    >>> from dualflat import bayes
    >>> found = bayes.uniform_estimates([2, 3, 7, 8])
    >>> print(found.unrestricted.pdf([5, 10]).round(4))
    [0.1    0.0328]
    """
    checks.check_choice(measure, "measure", _POWERS)
    values = checks.as_column(x, "x")[:, 0]
    checks.check_values(values, domains.NON_NEGATIVE, 0, "uniform_estimates", "x")
    top, alpha = float(values.max()), len(values) + _POWERS[measure] - 1
    if not (top and alpha):
        raise ValueError(f"the posterior of these {len(values)} value(s) has no finite mass")

    mean = alpha * top / (alpha - 1) if alpha > 1 else np.inf
    return Estimates(mean, 2 ** (1 / alpha) * top, AveragedUniforms(alpha, top))


def estimates(
    family: Family | str | Callable[..., Any],
    x: ArrayLike,
    interval: Any = None,
    *,
    prior: Any = None,
    measure: str | Callable[..., Array] = "fisher",
    loss: str = "squared_error",
) -> Estimates:
    """Estimate a distribution of one variable from a family of up to four parameters.

    The posterior is likelihood × `prior` × `measure`, and is integrated by quadrature. With
    several parameters it must be smooth inside `interval`, and have one connected region of mass.

    Parameters
    ----------
    family : Family, str or callable
        One of our families or its name. Or a function that takes an array for each parameter and
        returns those members, as a Distribution or a frozen distribution of scipy.stats.
    x : array of shape (n,)
        The observations.
    interval : (low, high), or a list of such pairs, optional
        The range of each parameter; an end may be infinite. A callable family needs it. For a
        family of ours it may be a dict that narrows some parameters, by name.
    prior : distribution, callable, list or dict, optional
        A density with respect to `measure`, flat by default. A callable takes an array for each
        parameter. A list, or a dict by name, gives the parameters independent priors.
    measure : {"fisher", "lebesgue", "arc_length"} or callable, default="fisher"
        "fisher" is √det I(θ), so that the flat prior is Jeffreys's. "lebesgue" is 1, so that
        `prior` is an ordinary density. "arc_length" is length or volume in the L² metric.
    loss : {"squared_error", "relative_entropy"}, default="squared_error"
        What the restricted estimate minimises.

    Returns
    -------
    Estimates

    Examples
    --------
    >>> from dualflat import bayes
    >>> found = bayes.estimates("gamma", [2, 3, 7, 8])
    >>> {name: round(value, 2) for name, value in found.restricted.items()}
    {'shape': 2.26, 'rate': 0.42}
    >>> print(found.unrestricted.cdf(10).round(3))
    0.885
    """
    checks.check_choice(loss, "loss", ("squared_error", "relative_entropy"))
    model = as_model(family, x, interval, prior, measure)
    posterior = posterior_of(model)
    if (best := posterior.least_risk(loss)) is None:
        best = np.full(len(model.intervals), np.nan)
        warn(
            f"every member has an infinite risk under {loss}, so the restricted estimate is NaN; "
            f"try the other loss",
            UserWarning,
        )
    mean = model.reported(posterior.mean())
    return Estimates(mean, model.reported(best), AveragedMembers(posterior))


def posterior_of(model: Model) -> Posterior:
    return LinePosterior(model) if len(model.intervals) == 1 else LatticePosterior(model)
