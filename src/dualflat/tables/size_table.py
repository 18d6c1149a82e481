"""How the numbers of components compare: the table that a paper reports."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from dualflat.engine.rows import Rows
from dualflat.families import Gaussian, StudentT
from dualflat.families.product import block_members
from dualflat.mixtures.mixture import Mixture
from dualflat.numeric.arrays import Array
from dualflat.tables.candidates import CLOSE, Candidate
from dualflat.tables.cells import as_p_value
from dualflat.tables.groups import FittedModel
from dualflat.tables.identification import why_unidentified
from dualflat.tables.likelihood_ratio import p_value
from dualflat.tables.plurals import counted
from dualflat.tables.resampling import RetainedSample
from dualflat.tables.selection import SizeFit

_CRITERIA = {"evidence": "evidence", "bic": "BIC", "icl": "ICL"}


class Rival(NamedTuple):
    """A fit with another number of groups, which is nearly as good."""

    candidate: Candidate
    gap: float  # in the criterion
    shared: Array  # (groups, its groups): the share of all the rows that is in both


@dataclass(frozen=True, eq=False)
class SizeTable:
    candidates: Sequence[Candidate] = ()  # the best of each size; none if the size was given
    criterion: str = "bic"  # the field that chose among them
    rival: Rival | None = None
    p_values: dict[int, float] = field(default_factory=dict)  # of each size, against one fewer
    least_p: float = 0.0
    to_test: Sequence[FittedModel] = ()  # besides the winner
    unidentified: Sequence[int] = ()  # sizes

    @classmethod
    def of(
        cls, sizes: Sequence[SizeFit], criterion: str, groups: FittedModel, rows: Rows, tests: bool
    ) -> Self:
        if len(sizes) < 2:
            return cls()
        scores = {c.n_components: getattr(c, criterion) for c, _ in sizes}
        own, rival = scores[len(groups.mixture)], None
        others = [
            size
            for size in sizes
            if size.candidate.sound and size.candidate.n_groups != len(groups.weights)
        ]
        if others:
            candidate, fitted = min(others, key=lambda size: scores[size.candidate.n_components])
            if (gap := scores[candidate.n_components] - own) < CLOSE:
                shared = np.zeros((len(groups.weights), len(fitted.weights)))
                np.add.at(shared, (groups.labels(rows), fitted.labels(rows)), rows.block_weights())
                rival = Rival(
                    candidate, gap, shared[:, np.argsort(shared.argmax(axis=0))] / shared.sum()
                )
        unidentified = [len(fit.mixture) for _, fit in sizes if why_unidentified(fit.mixture)]
        to_test = [fit for _, fit in sizes if tests and len(fit.mixture) not in unidentified]
        return cls(
            [candidate for candidate, _ in sizes],
            criterion,
            rival,
            to_test=to_test,
            unidentified=unidentified,
        )

    def tested(
        self, winner: FittedModel, retained: RetainedSample, count: int, rng: np.random.Generator
    ) -> Self:
        fits = {len(fit.mixture): fit for fit in (winner, *self.to_test, winner)}
        found = {k: p_value(fit, retained.rows, count - 1, rng) for k, fit in fits.items() if k > 1}
        return replace(self, p_values=found, least_p=1 / count, to_test=())

    def notes(self, k: int) -> Iterator[str]:
        if (p := self.p_values.get(k)) is not None:
            verdict = "prefers" if p <= 0.05 else "does not prefer"
            words = as_p_value(p, self.least_p)
            yield f"A bootstrap test {verdict} {k} components to {k - 1} ({words})"
        if (
            self.candidates
            and (last := self.candidates[-1]).n_components == k > (last.n_groups or k) + 2
        ):
            yield "The search ended here, since the last few components had added no group"
        if self.rival is not None:
            groups = counted(self.rival.candidate.n_groups or 0, "group")
            yield (
                f"It is a close call: {groups} would fit nearly as well, "
                f"as the {_CRITERIA[self.criterion]} is worse by only {self.rival.gap:.1f}"
            )

    def tables(self) -> dict[str, list[list[str]]]:
        """As text, by their titles."""
        found = {}
        if self.candidates:
            found[f"Each size's best fit; the lowest {self.criterion_name} wins"] = self.rows()
        if self.rival is not None:
            groups = counted(self.rival.candidate.n_groups or 0, "group")
            found[f"Where the rows would go with {groups}"] = self.rival_rows()
        return found

    @property
    def criterion_name(self) -> str:
        """Where no covariance is integrated out, the evidence is BIC."""
        is_bic = all(np.isclose(c.evidence, c.bic, rtol=0, atol=0.5) for c in self.candidates)
        return "BIC" if self.criterion == "evidence" and is_bic else _CRITERIA[self.criterion]

    def rows(self) -> list[list[str]]:
        def each(name: str, form: str) -> list[str]:
            values = (getattr(c, name) for c in self.candidates)
            return ["" if value != value else format(value, form) for value in values]

        sizes = each("n_components", "d")
        columns = {
            "components": sizes,
            "groups": own if (own := each("n_groups", "d")) != sizes else [],
            "covariance": [(c.covariance or "") + " t" * c.has_tails for c in self.candidates],
            "log-likelihood": each("log_likelihood", ",.1f"),
            "parameters": each("n_parameters", ",d"),
            "AIC": each("aic", ",.1f"),
            "BIC": each("bic", ",.1f"),
            "ICL": each("icl", ",.1f"),
            "evidence": each("evidence", ",.1f") * (self.criterion_name == "evidence"),
            "entropy": each("entropy", ".2f"),
            "smallest": [
                f"{c.smallest:.1%}" + " (too few)" * (not c.sound) for c in self.candidates
            ],
            "test": [
                ""
                if (p := self.p_values.get(c.n_components)) is None
                else as_p_value(p, self.least_p)
                for c in self.candidates
            ],
            "note": [
                "not identified" * (c.n_components in self.unidentified) for c in self.candidates
            ],
        }
        shown = ([title, *cells] for title, cells in columns.items() if any(cells))
        return list(map(list, zip(*shown, strict=True)))

    def rival_rows(self) -> list[list[str]]:
        assert self.rival is not None
        shares = self.rival.shared / np.maximum(self.rival.shared.sum(axis=1)[:, None], 1e-300)
        head = ["", *(f"to {chr(ord('A') + j % 26)}" for j in range(shares.shape[1]))]
        return [head, *([f"group {j}", *map("{:.0%}".format, own)] for j, own in enumerate(shares))]


def described_shape(mixture: Mixture) -> str:
    first = block_members(mixture.components)[0].family
    if not isinstance(first, Gaussian | StudentT):
        return counted(len(mixture), "component")
    kind = "Gaussian" if isinstance(first, Gaussian) else "Student's t"
    return f"{counted(len(mixture), f'{kind} component')}, with {first.covariance} covariances"
