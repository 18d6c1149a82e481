"""Choosing the number of components and their shape."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np

from dualflat.engine import effort
from dualflat.engine.rows import Rows
from dualflat.families import Gaussian
from dualflat.families.forms import FORMS
from dualflat.families.product import blocks
from dualflat.families.student import core_family
from dualflat.fitting.em import EMStep, plain
from dualflat.fitting.fit import Plan, check_rows
from dualflat.fitting.progress import Progress
from dualflat.fitting.run import Run
from dualflat.fitting.sampling import sampled
from dualflat.fitting.search import Search
from dualflat.fitting.sizes import search_sizes
from dualflat.mixtures.mixture import Mixture
from dualflat.numeric.arrays import Array
from dualflat.tables.candidates import CLOSE, Candidate, evidence, has_thin_component, judged
from dualflat.tables.grouping import Grouping
from dualflat.tables.groups import FittedModel, ModelSpec
from dualflat.tables.shapes import Shape
from dualflat.tables.size_starts import from_clusters, pruned, sample_limits, started

Rank = tuple[bool, float]  # lower is better


class SizeFit(NamedTuple):
    """The best fit with some number of components."""

    candidate: Candidate
    fitted: FittedModel


class Selection(NamedTuple):
    run: Run  # finished
    model: ModelSpec
    candidates: list[Candidate]
    rivals: list[Mixture]  # the best of each shape
    sizes: list[SizeFit]

    def with_likelihood(self, total: float) -> tuple[list[Candidate], list[SizeFit]]:
        """The candidates and sizes, once the winner has been fitted again."""
        old = next(c for c, _ in self.sizes if c.n_components == self.run.em.k)
        change = 2 * (old.log_likelihood - total)
        new = old._replace(
            log_likelihood=total, aic=old.aic + change, bic=old.bic + change, icl=old.icl + change
        )
        sizes = [
            size._replace(candidate=new) if size.candidate is old else size for size in self.sizes
        ]
        return [new if c is old else c for c in self.candidates], sizes


@dataclass(eq=False)
class SizeSearch:
    """Starts meet on a sample, and the best of them is then taken to all the rows."""

    models: Mapping[Shape, ModelSpec]
    last_models: Mapping[Shape, ModelSpec]  # which are tried only on the clusters of the winner
    rows: Rows
    sizes: range
    criterion: str  # a field of Candidate
    plan: Plan
    rng: np.random.Generator
    progress: Progress
    shift: float  # a mean log-Jacobian
    observations: float  # that the reported figures count
    grouping: Grouping | None = None

    def __post_init__(self) -> None:
        first = self.sizes[0]
        self._steps = {shape: own.em_step(self.rows, first) for shape, own in self.models.items()}
        # The shape that is tried however few the rows: the last of those that need the fewest.
        self._cheapest = min(
            reversed(self._steps),
            key=lambda own: (self._steps[own].emission.least_rows, own.has_tails),
        )
        check_rows(em := self._steps[self._cheapest], self.plan)
        size = max(effort.SIZE_ROWS, 20 * self.rows.columns)
        self._sample = sampled(em.on(self.rows, 1), size, self.rng).rows
        # Shapes that get all the fresh starts. Later ones borrow the clusters of the best.
        self._n_explored = (
            1 if self.last_models and self._sample is not self.rows else effort.SIZE_FORMS
        )
        self._found: dict[Candidate, Run] = {}
        self._on_sample: dict[Shape, Run] = {}  # the last fit of each
        self._sample_scores: dict[tuple[int, Shape], float] = {}
        self._groups: dict[Candidate, Array] = {}

    def __call__(self) -> Selection:
        rising = takewhile(self._may_add_groups, self.sizes)
        second = [shape for shape in self._steps if self._only_adds_tails(shape)]
        first = [shape for shape in self._steps if shape not in second]
        search_sizes(rising, self._attempt, first, effort.SIZE_PATIENCE)
        if second:  # tails are there to take the place of components, and not to add any
            fewer = range(self._best().n_components, self.sizes[0] - 1, -1)
            search_sizes(fewer, self._attempt, second)
        self._prune()
        if self._only_adds_tails(
            (best := self._best()).shape
        ):  # it may only have found better clusters
            shape = best.shape._replace(has_tails=False)
            em = self._steps[shape].on(self._sample, best.n_components)
            run = self._on_clusters_of(best, em)
            self._record(run.advance(*sample_limits(em, self.plan)), shape)
        self._settle()
        self._simplify_form()
        best, plan = self._best(), self.plan
        if plan.tol is None and self._found[best].em.has_prior:  # whose last digits mean nothing
            plan = replace(plan, tol=max(effort.POOLED_FINISH / self.rows.size, effort.POOLED_GAIN))
        run = self._found.pop(best).advance(plan.max_iter, plan.tol)
        run, model = without_needless_background(run, self.models[best.shape], plan)
        self._found[final := self._judged(run, best.shape)] = run
        ranked = sorted(self._found, key=self._rank, reverse=True)
        rivals = {c.shape: plain(self._found[c].mixture) for c in ranked if c.sound or c is final}
        leaders = {c.n_components: c for c in ranked} | {run.em.k: final}
        sizes = {c: self._size(c, model if c is final else None) for c in leaders.values()}
        tried = [sizes[c].candidate if c in sizes else c for c in self._found]
        tried.sort(key=lambda candidate: candidate.n_components)
        ordered = sorted(sizes.values(), key=lambda size: size.candidate.n_components)
        return Selection(run, model, tried, list(rivals.values()), ordered)

    @property
    def _near_tolerance(self) -> float:
        return max(effort.SIZE_NEAR.tol / self.rows.size, effort.SIZE_NEAR_GAIN)

    def _rank(self, candidate: Candidate) -> Rank:
        return not candidate.sound, getattr(candidate, self.criterion)

    def _best(self, k: int | None = None) -> Any:
        """Of all, or of one size; None if there is none."""
        among = (c for c in self._found if k in (None, c.n_components))
        return min(among, key=self._rank, default=None)

    def _size(self, candidate: Candidate, model: ModelSpec | None = None) -> SizeFit:
        fitted = FittedModel.of(
            model or self.models[candidate.shape], self._found[candidate].mixture
        )
        if self.grouping is not None:
            if candidate not in self._groups:
                self._groups[candidate] = self.grouping(fitted.mixture)
            fitted = fitted.grouped(self._groups[candidate])
        return SizeFit(
            candidate._replace(n_groups=len(fitted.weights), smallest=float(fitted.weights.min())),
            fitted,
        )

    def _may_add_groups(self, k: int) -> bool:
        """False once several more components have only refined the shapes of the groups."""
        if self.grouping is None or k <= self.sizes[0] + effort.GROUP_PATIENCE:
            return True
        leaders = filter(None, map(self._best, range(self.sizes[0], k)))
        counts = [len(self._size(leader).fitted.weights) for leader in leaders]
        return int(np.argmax(counts)) + effort.GROUP_PATIENCE >= len(counts)

    def _attempt(self, k: int, shape: Shape) -> Rank | None:
        em, plan, rival = self._steps[shape].on(self._sample, k), self.plan, self._best(k)
        if k == 1 and any(_is_same_alone(shape, other) for other in self._steps):
            return None
        if shape != self._cheapest and em.is_thin:
            return None
        em.emission.check(k)
        self.progress.size(k)
        adds_tails = self._only_adds_tails(shape)
        n_rivals = sum(c.n_components == k for c in self._found)
        if len(self.sizes) == 1 and k > 1 and plan.n_init is None and not (adds_tails and rival):
            run = self._searched(em)  # there is time for a full search
        else:
            last = None if adds_tails else self._on_sample.get(shape)
            smaller = FittedModel.of(self.models[shape], last.mixture) if last else None
            borrows = rival and (adds_tails or n_rivals >= self._n_explored)
            borrowed = plain(self._found[rival].mixture) if borrows else None
            if adds_tails and rival is self._best():
                run = self._on_clusters_of(rival, em)
            else:
                run = started(em, smaller, borrowed, plan, self.rng, self.progress)
        self._on_sample[shape] = run.advance(*sample_limits(em, plan))
        self._sample_scores[k, shape] = self._on_its_sample(run)
        for leader in filter(None, [rival, self._best() if adds_tails else None]):
            if self._trails(run, leader):
                gap = self._sample_scores[k, shape] - self._score_of(leader)
                return False, self._rank(leader)[1] + gap
        return self._record(run, shape)

    def _only_adds_tails(self, shape: Shape) -> bool:
        """Whether it only adds tails to another shape, and so has much the same clusters."""
        return shape.has_tails and shape._replace(has_tails=False) in self._steps

    def _trails(self, run: Run, leader: Candidate) -> bool:
        """Whether it is worse on the sample, so that all the rows need not be asked."""
        can_tell = self._sample is not self.rows and leader.sound and self.criterion == "evidence"
        return can_tell and self._score_of(leader) < self._on_its_sample(run)

    def _on_its_sample(self, run: Run) -> float:
        return evidence(run, min(self.rows.size, len(self._sample)))

    def _score_of(self, candidate: Candidate) -> float:
        return self._sample_scores.get((candidate.n_components, candidate.shape), math.inf)

    def _simplify_form(self) -> None:
        """Give the winner's clusters each of the other forms, and let the best of those compete."""
        best, runs = self._best(), {}
        # Another form for the winner alone would hide that some other size came close.
        others = (c.evidence for c in self._found if c.n_components != best.n_components)
        if (
            best.has_tails
            or not self.last_models
            or min(others, default=math.inf) < best.evidence + CLOSE
        ):
            return
        for shape, model in self.last_models.items():
            em = model.em_step(self.rows, best.n_components)
            if not em.is_thin:
                self._steps[shape], em = em, em.on(self._sample)
                run = self._on_clusters_of(best, em)
                runs[shape] = run.advance(*effort.FORM_TRIAL)
        if not runs:
            return
        shape = min(runs, key=lambda own: self._on_its_sample(runs[own]))
        self.models = {**self.models, shape: self.last_models[shape]}
        self._record(runs[shape].advance(*sample_limits(runs[shape].em, self.plan)), shape)

    def _on_clusters_of(self, candidate: Candidate, em: EMStep) -> Run:
        return Run(em, from_clusters(em, self._found[candidate].mixture), self.plan.algorithm)

    def _searched(self, em: EMStep) -> Run:
        search = Search(em, self.plan.algorithm, self.plan.max_iter, self.rng, self.progress)
        leaders = search.confirm(search.improve(search.explore()))
        return Run(em, min(leaders.runs, key=has_thin_component).mixture, self.plan.algorithm)

    def _on_all(self, run: Run, shape: Shape) -> Run:
        if run.em.rows is self.rows:
            return run
        run = Run(self._steps[shape].on(self.rows, k := run.em.k), run.mixture, self.plan.algorithm)
        most, tol = effort.SIZE_ON_ALL.within(self.plan.max_iter)
        return run.advance(most, (1 + tol * run.mixture.n_parameters / k) / self.rows.size)

    def _record(self, run: Run, shape: Shape) -> Rank:
        k, run = run.em.k, self._on_all(run, shape)
        new = self._judged(run, shape)
        old = next((c for c in self._found if (c.n_components, c.shape) == (k, shape)), None)
        if old is None or self._found[old] is run or self._rank(new) < self._rank(old):
            self._found.pop(old or new, None)
            self._found[new] = run
        return self._rank(new)

    def _judged(self, run: Run, shape: Shape) -> Candidate:
        return judged(run, shape, self.shift, self.observations, self._sample)

    def _prune(self) -> None:
        """The best fit may hold a spare component."""
        best, last = self._best(), None
        while best is not last and best.n_components > self.sizes[0]:
            em = self._steps[best.shape].on(self._sample, best.n_components - 1)
            run, rival = pruned(em, self._found[best].mixture, self.plan), self._best(em.k)
            if not (rival and self._trails(run, rival)):
                self._record(run, best.shape)
            best, last = self._best(), best

    def _settle(self) -> None:
        """Fit the winner and the sizes next to it fully, until one of those wins."""
        settled, size, plan = set[int](), self.rows.size, self.plan
        most = min(effort.SIZE_NEAR.steps, plan.max_iter)
        while len(self.sizes) > 1:
            best = self._best()
            near = (self._best(best.n_components + change) for change in (0, -1, 1))
            if not (waiting := [c for c in near if c and c.n_components not in settled]):
                return
            lowest = self._rank(best)[1]
            close = [c for c in waiting if self._rank(c)[1] < lowest + effort.CLOSE_SIZES * size]
            for candidate in waiting:
                settled.add(k := candidate.n_components)
                self.progress.size(k)
                runs = [self._found[candidate]]
                # Another optimum can only decide between close sizes.
                may_search = k > 1 and plan.n_init is None and not _has_correlations(runs[0].em)
                if may_search and candidate in close and close != [best]:
                    runs.append(
                        self._on_all(self._searched(runs[0].em.on(self._sample)), candidate.shape)
                    )
                for run in runs:
                    self._record(run.advance(most, self._near_tolerance), candidate.shape)


def without_needless_background(run: Run, model: ModelSpec, plan: Plan) -> tuple[Run, ModelSpec]:
    """A background gains a little on any data. Unless BIC favours its weight, that is held at half
    a row's, which is still enough for a few typos."""
    if model.background is None:
        return run, model
    fitted, size, fixed = run.mixture, run.em.rows.size, replace(model, most_background=0)
    em = replace(run.em, assignment=fixed.assignment(run.em.rows))
    other = Run(em, em.step(fitted).mixture, plan.algorithm)
    other.advance(*effort.WITHOUT_BACKGROUND.within(plan.max_iter).per_row(size))
    if 2 * size * (run.objective - other.objective) > math.log(size):
        return run, model
    return other.advance(plan.max_iter, plan.tol), fixed


def _has_correlations(em: EMStep) -> bool:
    """Then a full search costs far more than it does for categories, and seldom finds more."""
    first, columns = next(iter(blocks(em.emission.family, em.rows.columns)))
    return isinstance(core_family(first), Gaussian) and columns.stop > 1


def _is_same_alone(shape: Shape, other: Shape) -> bool:
    """Whether the other is free and this one is not, and one component is the same in both."""
    if shape.covariance is None or other.covariance in (None, "pooled"):
        return False
    own, free = FORMS[shape.covariance], FORMS[str(other.covariance)]
    return free.is_free and not own.is_free and own.structure is free.structure
