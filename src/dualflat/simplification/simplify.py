"""Simplification to a size or to a KL budget."""

from collections.abc import Callable
from functools import cache

import numpy as np

from dualflat.catalogue import lookup
from dualflat.emissions.dispatch import emission_for
from dualflat.engine.effort import REFIT, REFIT_DRAWS
from dualflat.engine.rows import Rows
from dualflat.fitting.accelerate import accelerated_em
from dualflat.fitting.em import EMStep
from dualflat.fitting.fit import Plan, best_run, concluded
from dualflat.fitting.progress import Progress
from dualflat.mixtures.compare.divergences import mixture_kl
from dualflat.mixtures.mixture import Mixture
from dualflat.mixtures.reduce.budget import Budget, rising_sizes
from dualflat.mixtures.reduce.hierarchy import Hierarchy
from dualflat.mixtures.reduce.members import grouped
from dualflat.mixtures.reduce.merge import Merges, greedy_merges, most_to_merge
from dualflat.mixtures.reduce.requests import check_mergeable, check_target, weighty
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array, Seed, as_rng
from dualflat.simplification import clustering
from dualflat.simplification.refine import refined

METHODS = "auto", "runnalls", "kmeans", "em"


def hierarchy(m: Mixture, linkage: str, divergence: str, side: str) -> Hierarchy:
    """See `Mixture.hierarchy`."""
    return Hierarchy(m, linkage, lookup.merging(divergence, side))


def simplify(
    m: Mixture,
    k: int | None,
    max_kl: float | None,
    method: str,
    divergence: str,
    side: str,
    beta: float,
    random_state: Seed,
) -> Mixture:
    check_target(k, max_kl, "k")
    checks.check_choice(method, "method", METHODS)
    checks.check_number(beta, "beta", 0, exclusive=True)
    how, rng = lookup.merging(divergence, side), as_rng(random_state)
    if how != "right" and method not in ("auto", "kmeans"):
        raise ValueError(f"method {method!r} works in KL on the right side; 'kmeans' takes others")
    if method == "auto" and how == "right" and not m.family.is_exponential:
        return _refitted(m, k, max_kl, rng)
    whole = weighty(m)
    if k is not None and k >= len(whole):
        return m if k >= len(m) else whole
    method, near = "kmeans" if how != "right" else method, whole
    if method == "auto" and len(whole) > most_to_merge(whole.components):
        width = 1.5 if max_kl is None else 1.5 * np.clip(max_kl / 0.005, 0.01, 1) ** 0.25
        near = clustering.binned(whole, width) or whole
        near = near if len(near) >= 4 * (k or 1) else whole
    reduce = cache(_reducer(near, method, how, beta, k or 1, rng))
    if max_kl is None:
        return reduce(k, True)
    budget = Budget(whole, max_kl, rng, near)
    found = _smallest_within(len(near), reduce, budget)
    return found or (near if near is not whole and budget.holds(near) else whole)


def _refitted(m: Mixture, k: int | None, max_kl: float | None, rng: np.random.Generator) -> Mixture:
    """Members with no moments to merge are fitted afresh, to draws."""
    rows = Rows(np.reshape(m.sample(REFIT_DRAWS, rng), (REFIT_DRAWS, -1)))
    for size in range(k or 1, len(m)):
        plan = Plan(accelerated_em, *REFIT)
        run = best_run(EMStep(emission_for(m.family, rows), rows, size), plan, rng, Progress())
        found = concluded(run, plan, is_quiet=True).mixture
        if max_kl is None or mixture_kl(m, found, random_state=rng).value <= max_kl:
            return found
    return m


def _reducer(
    m: Mixture, method: str, how: str | float, beta: float, least: int, rng: np.random.Generator
) -> Callable[[int, bool], Mixture]:
    """A function from a size of `least` or more, and whether to refine, to a mixture."""
    if method == "runnalls":
        check_mergeable(m, "Runnalls' merge")
    most = len(m) if method == "runnalls" else most_to_merge(m.components)

    @cache
    def merges(bundles: int) -> tuple[Array, Merges]:
        if len(m) <= max(most, 2 * bundles):
            return np.arange(len(m)), greedy_merges(m.weights, m.components, least)
        labels = clustering.bundled(m, bundles, rng)
        fewer = grouped(m, labels)
        return labels, greedy_merges(fewer.weights, fewer.components, min(least, len(fewer)))

    def labels_for(k: int) -> Array:
        if method == "kmeans":
            return clustering.clustered(m, k, how, rng)
        if k > most // 2 and len(m) > 2 * most:  # too many to merge afterwards
            return clustering.bundled(m, k, rng)
        labels, found = merges(
            0 if len(m) <= most else min(most, 1 << max(8, (4 * k).bit_length()))
        )
        return found.labels(min(k, found.n))[labels]

    def reduce(k: int, refine: bool) -> Mixture:
        labels = labels_for(k) if k > 1 else np.zeros(len(m), dtype=np.int32)
        start = grouped(m, labels, how)
        if method == "em" and refine:
            return clustering.softly(m, start, beta)
        return refined(m, start, labels, rng) if method == "auto" and refine else start

    return reduce


def _smallest_within(
    n: int, reduce: Callable[[int, bool], Mixture], budget: Budget
) -> Mixture | None:
    """Of fewer than n components. Unrefined mixtures, which are quick, narrow the search."""
    high = next((k for k in rising_sizes(n, 1.7) if budget.may_hold(reduce(k, False))), n)
    low = 0
    while high - low > max(1, high // 8):
        middle = max(low + 1, round((max(low, high / 8) * high) ** 0.5))
        low, high = (low, middle) if budget.may_hold(reduce(middle, True)) else (middle, high)
    while high < n and not budget.holds(reduce(high, True)):
        high = max(high + 1, int(high * 1.1))
    return reduce(high, True) if high < n else None
