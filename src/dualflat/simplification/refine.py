"""EM on draws from the original, which lowers the true KL where merging lowers only a bound."""

import functools

import numpy as np

from dualflat.emissions.dispatch import emission_for
from dualflat.engine import effort, sweep
from dualflat.engine.rows import Rows
from dualflat.engine.summary import Summary
from dualflat.families.gaussian_forms import is_gaussian
from dualflat.mixtures.draws import even_draws
from dualflat.mixtures.mixture import Mixture, scorer, unchecked_mixture
from dualflat.numeric import linalg
from dualflat.numeric.arrays import Array

_MOMENTUM = 0.7
_SMALL = 128  # components; a mixture of no more may be a tracker's, which has little time


def refined(m: Mixture, start: Mixture, labels: Array, rng: np.random.Generator) -> Mixture:
    """A mixture nearer to m than `start`, which is m's groups by `labels`; or else `start`."""
    if m.family.crowds_edge(m.components):  # its draws would mislead
        return start
    k, size = len(start), start.n_parameters
    steps = 6 if len(m) <= _SMALL else int(np.clip(len(m) / 50, 12, 40))
    most = min(effort.REFINE_WORK / steps / (size + 20 * k), effort.REFINE_DRAWS)
    wanted = max(1024, size * (50 if len(m) <= _SMALL else 120))
    n = 1 << int(np.log2(max(1, min(wanted, most))))
    while k > 1 and 8 * size <= n <= most:
        with np.errstate(all="ignore"):
            found = _em(m, start, labels, n, steps, rng)
            # A light component can lose much, so it gets draws beyond its weight.
            chances = np.maximum(m.weights, 0.5 / len(m))
            x, sources = even_draws(m.components, chances / chances.sum(), n, rng)
            gains = scorer(found).log_densities(Rows(x)) - scorer(start).log_densities(Rows(x))
            gains *= (m.weights / chances * chances.sum())[sources]
            # Being even, the draws err by a fraction of this margin.
            if gains.mean() > gains.std() / n**0.5:
                return found
        if len(m) <= _SMALL or not gains.std() > 1e-3:
            break
        n *= 4  # the closer the start is, the more draws it takes to do better
    return start


def _em(
    m: Mixture, start: Mixture, labels: Array, n: int, steps: int, rng: np.random.Generator
) -> Mixture:
    """The groups' summaries are known, and the draws' error about them is taken away: from a
    Gaussian's draws by moving them, and otherwise from each step's sums. That cancels most of the
    noise, and keeps m's expectation parameter.

    It is no `Run`, since corrected sums belong to no likelihood that could stop or guard one.
    """
    k = len(start)
    x, sources = even_draws(
        m.components, m.weights / np.minimum(start.weights, 0.3 / k)[labels], n, rng
    )
    groups = labels[sources]
    rows = Rows(x, (start.weights / np.bincount(groups, minlength=k))[groups])
    emission = emission_for(m.family, rows)
    last = known = emission.summary_of(start.components).with_count(start.weights)
    seen, current = sweep.summarise(rows, emission.lift(k), sweep.by_label(groups, k)), start
    errors = [known, seen.with_count(-seen.count)]
    if seen.spread is not None and is_gaussian(m.family):
        rows, errors = Rows(_matched(x, groups, seen, known), rows.weights), []

    def mixture_of(summary: Summary) -> Mixture | None:
        try:
            members = emission.exact(summary)
            m.family.checked(members.values)
        except ValueError:
            return None
        shares = summary.count / summary.count.sum()
        return unchecked_mixture(shares, members) if (shares > 0).all() else None

    for step in range(steps):
        summary = functools.reduce(
            lambda a, b: a.merge(b), errors, sweep.sweep(rows, scorer(current).form)[1]
        )
        # EM crawls where components overlap, so each step but the last goes on the way it came.
        push = _MOMENTUM * (step < steps - 1 and not errors)
        ahead = summary.with_count((1 + push) * summary.count).merge(
            last.with_count(-push * last.count)
        )
        found, last = mixture_of(ahead) or mixture_of(summary), summary
        if found is None:  # a component has collapsed, or moved too far for the correction
            break
        current = found
    return current


def _matched(x: Array, groups: Array, seen: Summary, known: Summary) -> Array:
    """Each group's points, mapped so that they have its mean and spread exactly."""
    assert seen.spread is not None
    assert known.spread is not None
    gaps = x - seen.mean.take(groups, axis=0)
    if known.spread.ndim == 2:
        gaps *= np.sqrt(known.spread / seen.spread).take(groups, axis=0)
    elif linalg.has_cholesky(seen.spread).all():
        maps = np.linalg.cholesky(known.spread) @ linalg.whitener(seen.spread)
        for column, factors in enumerate(
            maps[:, ::-1].transpose(1, 0, 2), 1
        ):  # they are triangular
            gaps[:, -column] = np.einsum("ia,ia->i", factors.take(groups, axis=0), gaps)
    else:
        gaps *= np.nan
    return gaps + known.mean.take(groups, axis=0)
