"""The start that `weights_init`, `means_init` and `precisions_init` give.

Programs match scikit-learn's messages about them, so each of ours holds its phrase.
"""

from typing import Any

import numpy as np

from dualflat.estimators.gaussian_arrays import assemble, parts_of
from dualflat.families.forms import FORMS
from dualflat.fitting import named_starts
from dualflat.fitting.em import EMStep
from dualflat.fitting.fit import Recipe
from dualflat.fitting.starts import Seeder
from dualflat.mixtures.mixture import Mixture
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array
from dualflat.numeric.domains import PROBABILITY, REAL, SIMPLEX, Domain
from dualflat.numeric.messages import InputError, message_of


def given_parts(estimator: Any, d: int) -> dict[str, Array]:
    """Whichever of the weights, means and covariances were given, for d columns."""
    k, form = estimator.n_components, estimator.covariance_type
    given = {}
    if estimator.weights_init is not None:
        given["weights"] = w = _shaped(estimator.weights_init, "weights_init", "weights", (k,))
        # The least value follows "max" in scikit-learn's phrase, and its tests expect that.
        extremes = f"max value {w.min():.5f}, min value {w.max():.5f}"
        phrase = f"The parameter 'weights' should be in the range [0, 1], but got {extremes}"
        _check(w, "weights_init", PROBABILITY, 0, phrase)
        phrase = (
            f"The parameter 'weights' should be normalized, but got sum(weights) = {w.sum():.5f}"
        )
        _check(w, "weights_init", SIMPLEX, 1, phrase)
    if estimator.means_init is not None:
        given["means"] = _shaped(estimator.means_init, "means_init", "means", (k, d))
        checks.check_values(given["means"], REAL, 1, "GaussianMixture", "means_init")
    if estimator.precisions_init is not None:
        s, title = FORMS[form].structure, f"{form} precision"
        shape = (() if form == "tied" else (k,)) + (d,) * s.ndim
        precisions = _shaped(estimator.precisions_init, "precisions_init", title, shape)
        needed = "symmetric, positive-definite" if s.ndim == 2 else "positive"
        _check(precisions, "precisions_init", s.domain, s.ndim, f"'{title}' should be {needed}")
        given["covariances"] = s.inverse(precisions)
    return given


def completed(
    form: str, given: dict[str, Array], named: Recipe | None, em: EMStep, rng: np.random.Generator
) -> Mixture:
    """The parts that were not given come from an ordinary start."""
    if named is not None:
        guess = named(em, rng)
    elif "means" in given:
        guess = named_starts.nearest_centres(em, given["means"])
    else:
        guess = Seeder(em).start(0, rng)
    return assemble(form, **(parts_of(guess) | given))


def _shaped(value: Any, name: str, title: str, shape: tuple[int, ...]) -> Array:
    array = checks.as_floats(value, name)
    if array.shape != shape:
        raise ValueError(
            f"{name} has the wrong shape. The parameter '{title}' should have the shape of "
            f"{shape}, but got {array.shape}"
        )
    return array


def _check(array: Array, name: str, domain: Domain, ndim: int, phrase: str) -> None:
    try:
        checks.check_values(array, domain, ndim, "GaussianMixture", name)
    except InputError as error:
        raise InputError(message_of(error), f". {phrase}", value=error.value) from None
