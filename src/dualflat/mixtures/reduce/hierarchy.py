"""A tree of ever coarser mixtures."""

from collections.abc import Callable, Iterable
from functools import cached_property

import numpy as np

from dualflat.comparison import divergences
from dualflat.engine.threads import gather
from dualflat.mixtures.mixture import Mixture
from dualflat.mixtures.reduce.budget import Budget, rising_sizes
from dualflat.mixtures.reduce.members import comparison_for, grouped
from dualflat.mixtures.reduce.merge import Merges, greedy_merges
from dualflat.mixtures.reduce.requests import check_mergeable, check_target, weighty
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array, Seed, as_rng, read_only

_SCIPY = {"minimum": "single", "maximum": "complete", "mean": "average"}


class Hierarchy:
    """A tree of ever coarser versions of a mixture, as `Mixture.hierarchy` gives it.

    Its leaves are the components of weight above 0, in order. A node stands for its leaves by their
    total weight and their centroid.

    Examples
    --------
    >>> from dualflat import Mixture, families
    >>> tree = Mixture([1, 1, 2], families.Normal().at(mean=[0, 1, 9], sd=1)).hierarchy()
    >>> print(tree.depth, tree.cut(2).components.mean())
    3 [0.5 9. ]
    """

    def __init__(self, m: Mixture, linkage: str, how: str | float) -> None:
        checks.check_choice(linkage, "linkage", ["merge_cost", *_SCIPY])
        self.mixture = m = weighty(m)
        self._how = how
        check_mergeable(m, "a hierarchy")
        if linkage == "merge_cost" or len(m) == 1:
            merges = greedy_merges(m.weights, m.components)
            self._merges = merges._replace(costs=merges.costs.cumsum())
        else:
            self._merges = _linked(m, _SCIPY[linkage], self._how)

    def __len__(self) -> int:
        return len(self.mixture)

    def __repr__(self) -> str:
        return f"<Hierarchy of {len(self)} components in {self.depth} levels>"

    @cached_property
    def linkage(self) -> Array:
        """The matrix that `scipy.cluster.hierarchy` takes.

        For "merge_cost" a height is the sum of the costs so far, which bounds that cut's KL.
        """
        (n, gone, heirs, heights), rows = self._merges, []
        nodes, sizes = list(range(n)), [1] * n
        for step, (a, b) in enumerate(zip(gone.tolist(), heirs.tolist(), strict=True)):
            sizes[b] += sizes[a]
            rows.append([*sorted([nodes[a], nodes[b]]), heights[step], sizes[b]])
            nodes[b] = n + step
        return np.array(rows, dtype=float).reshape(-1, 4)

    @property
    def depth(self) -> int:
        """The first level of detail that has every leaf."""
        return int(self._depths.max(initial=0)) + 1

    def labels(self, k: int) -> Array:
        """For each leaf, its component in `cut(k)`."""
        checks.check_number(k, "k", 1, whole=True)
        return self._merges.labels(min(k, len(self)))

    def cut(
        self, k: int | None = None, *, max_kl: float | None = None, random_state: Seed = 0
    ) -> Mixture:
        """The mixture that is left when the last k − 1 merges are undone.

        Parameters
        ----------
        k : int, optional
            The number of components.
        max_kl : float, optional
            In place of that, asks for the coarsest one whose KL from the whole mixture is at most
            this.
        random_state : int or Generator, default 0
            For the draws that estimate the KL.

        Returns
        -------
        Mixture
        """
        check_target(k, max_kl, "k")
        if k is not None:
            return grouped(self.mixture, self.labels(k), self._how)
        return self._coarsest(self.cut, rising_sizes(len(self), 1.05), max_kl, random_state)

    def level(
        self, r: int | None = None, *, max_kl: float | None = None, random_state: Seed = 0
    ) -> Mixture:
        """The mixture of the nodes at one depth, and of any shallower leaves.

        Parameters
        ----------
        r : int, optional
            The depth, from 1 for the root up to `depth`.
        max_kl : float, optional
            In place of that, asks for the coarsest one whose KL from the whole mixture is at most
            this.
        random_state : int or Generator, default 0
            For the draws that estimate the KL.

        Returns
        -------
        Mixture
        """
        check_target(r, max_kl, "r")
        if r is None:
            return self._coarsest(self.level, rising_sizes(self.depth, 1.05), max_kl, random_state)
        (n, gone, heirs, heights), done = self._merges, self._depths >= r
        merges = Merges(n, gone[done], heirs[done], heights[done])
        return grouped(self.mixture, merges.labels(n - int(done.sum())), self._how)

    @cached_property
    def _depths(self) -> Array:
        """Of each merge."""
        n, depths = len(self), np.ones(2 * len(self) - 1, dtype=np.intp)
        for step, children in reversed(list(enumerate(self.linkage[:, :2].astype(np.intp)))):
            depths[children] = depths[n + step] + 1
        return read_only(depths[n:])

    def _coarsest(
        self, make: Callable[[int], Mixture], sizes: Iterable[int], max_kl: float | None, seed: Seed
    ) -> Mixture:
        """A scan, as the KL need not fall at every step."""
        assert max_kl is not None
        budget = Budget(self.mixture, max_kl, as_rng(seed))
        return next(filter(budget.holds, map(make, sizes)), self.mixture)


def _linked(m: Mixture, method: str, how: str | float) -> Merges:
    """SciPy's linkage of w·w′·loss, in the order that gives less."""
    from scipy.cluster.hierarchy import linkage

    (n, p, w), step = (len(m), m.components, m.weights), 256
    checks.check_memory(n * n, f"this linkage of {n:,} components", "use linkage='merge_cost'")
    loss = comparison_for(how)
    condensed = np.empty(n * (n - 1) // 2)

    def fill(start: int) -> None:
        rows, later = slice(start, start + step), slice(start, n)
        table = divergences.table(p[rows], p[later], loss)
        if how in ("left", "right"):
            table = np.minimum(table, divergences.table(p[later], p[rows], loss).T)
        above = (table * np.outer(w[rows], w[later]))[np.triu(np.ones(table.shape, dtype=bool), 1)]
        first = start * n - start * (start + 1) // 2
        condensed[first : first + len(above)] = above

    gather(fill, range(0, n, step))
    matrix, leaves = linkage(condensed, method), list(range(n))
    for child in matrix[:, 1].astype(np.intp).tolist():  # a node goes by one of its leaves
        leaves.append(leaves[child])
    gone, heirs = np.array(leaves)[matrix[:, :2].astype(np.intp)].T
    return Merges(n, gone, heirs, matrix[:, 2])
