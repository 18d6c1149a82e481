"""What the report on some groups says: the answer, then the profiles, and the diagnostics last."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from dualflat.cli import figures
from dualflat.cli.chosen import Chosen
from dualflat.cli.group_pictures import RowView
from dualflat.cli.unusual import unusual_rows
from dualflat.estimators.mixture_model import MixtureModel
from dualflat.numeric.arrays import Array
from dualflat.tables.cells import Estimate, as_numbers, odds_table
from dualflat.tables.columns import level_title
from dualflat.tables.naming import Trait, mean_ranks, traits_of
from dualflat.tables.summary import STABLE, Summary

_PICTURES, _OPENING, _TRAITS = 36, 10, 4  # columns
_ITEMS = 3, 40  # the fewest and the most ratings in a profile plot


class Line(NamedTuple):
    """A row of the profiles. It has a cell for each group, and a last one for all the rows."""

    title: str
    cells: list[str]
    asides: list[list[str]]  # more lines in each cell
    gaps: list[float]  # by which a cell is tinted


def contents(
    chosen: Chosen,
    model: MixtureModel,
    summary: Summary,
    names: list[str],
    described: dict[Any, Estimate],
    columns: list[list[str]],
    shows_rows: bool,
) -> dict[str, Any]:
    view, traits = RowView(chosen, model), traits_of(summary)
    words = _Words(
        summary, {field.name: field.unit for field in chosen.values.schema.fields}, traits
    )
    ranked = _by_strength(summary, traits)
    sizes = summary.sizes if model.n_components == "auto" else view.sizes()
    pictures = view.pictures(ranked[:_PICTURES])
    return {
        "template": "groups.html",
        "summary": summary,
        "names": names,
        "stable": STABLE,
        "answer": list(_answer(summary, model, view, chosen.sheet.n_rows)),
        "opening": _opening(summary, ranked[:_OPENING]) if len(names) > 1 else None,
        "ratings": _ratings(summary, ranked),
        "traits": [[words.on(trait, j) for trait in own[:_TRAITS]] for j, own in enumerate(traits)],
        "profiles": list(words.lines(summary.profile)),
        "described": list(words.lines(described)),
        "odds": odds_table(summary.covariates),
        "columns": columns,
        "pictures": pictures,
        "n_columns": len(view.features.columns),
        "sampled": len(view.X) if len(view.X) < chosen.sheet.n_rows else None,
        "map": view.map(shows_rows),
        "sizes": sizes,
        "unusual": unusual_rows(chosen, model, shows_rows),
    }


def _answer(summary: Summary, model: MixtureModel, view: RowView, n_rows: int) -> Iterator[str]:
    """In plain sentences."""
    k, rows = (
        model.n_components_,
        f"{summary.size:,.0f} rows" if summary.is_counted else f"{n_rows:,} weighted rows",
    )
    if model.n_components != "auto":
        yield f"The {rows} were divided into {k} group{'s' * (k > 1)}, as asked."
    elif k > 1:
        yield f"The {rows} fall into {'at least ' * model.at_limit_}{k} groups."
    else:
        yield f"The {rows} make one group."
        if summary.piles:
            yield "Many share a value such as 0, which is not by itself taken for a group."
    if summary.unidentified:
        yield "The columns are too few to settle so many, so others would fit exactly as well."
    elif k > 1:
        sure = np.average(view.posteriors.max(axis=1) >= 0.9, weights=view.weights)
        yield f"For {sure:.0%} of the rows, the group is at least 90% certain."
    if summary.errors_from and k > 1:
        shaky = ", ".join(map(str, np.flatnonzero(summary.stability < STABLE)))
        yield (
            f"Take group{'s' * (',' in shaky)} {shaky} with caution: "
            "similar data could well be divided otherwise."
            if shaky
            else "The same groups come back when the rows are resampled."
        )
    if (rival := summary.sizes.rival) is not None:
        count = rival.candidate.n_groups or 1
        yield f"It is a close call: {count} group{'s' * (count > 1)} would fit nearly as well."


def _by_strength(summary: Summary, traits: list[list[Trait]]) -> list[Any]:
    """The columns: first the one that marks each group most, then each one's second, and so on."""
    places = sorted(
        (place, -abs(t.gap), j) for j, own in enumerate(traits) for place, t in enumerate(own)
    )
    marking = [traits[j][place].column for place, _, j in places]
    return [
        name for name in dict.fromkeys([*marking, *summary.profile]) if name not in summary.piles
    ]


def _opening(summary: Summary, names: list[Any]) -> str | None:
    """Each group's place among all the rows, in some columns."""
    titles, places = [], []
    for name in names:
        estimate = summary.profile[name]
        overall = summary.overall(estimate)
        if name in summary.spreads:
            title, place = name, summary.spreads[name].rank[:-1]
        elif name in summary.ratings:
            title, place = name, mean_ranks(estimate.value, overall)
        elif estimate.levels:  # as if its most telling level were a 1, and the others 0
            level = np.nan_to_num(np.ptp(estimate.value, axis=0)).argmax()
            title = level_title(name, estimate.levels[level])
            place = 0.5 + (estimate.value[:, level] - overall[level]) / 2
        else:
            continue
        titles.append(title)
        places.append(place)
    if not titles:
        return None
    return figures.standings(titles, np.array(places))


def _ratings(summary: Summary, ranked: list[Any]) -> str | None:
    """A profile plot of the items on the scale that most of them share."""
    scales = {name: summary.profile[name].levels for name in summary.ratings}
    usual = Counter(scales.values()).most_common(1)[0][0] if scales else ()
    items = [name for name, own in scales.items() if own[-1] == usual[-1] and own[0] >= usual[0]]
    if len(items) < _ITEMS[0]:
        return None
    shown = [name for name in ranked if name in items][: _ITEMS[1]]
    items = [name for name in items if name in shown]
    means = np.array([summary.profile[name].value @ scales[name] for name in items])
    return figures.ratings(items, means, usual)


class _Words(NamedTuple):
    """Numbers with their units."""

    summary: Summary
    units: dict[Any, str | None]
    traits: list[list[Trait]]

    def on(self, trait: Trait, j: int) -> dict[str, Any]:
        """A group's value beside that of all the rows."""
        estimate = self.summary.profile[name := trait.column]
        if trait.level is not None:
            shares = self.summary.with_overall(estimate)[:, trait.level]
            title, cells = trait.words, _percents(shares)
        else:
            title, cells = f"average {name}", self._means(name, estimate)[0]
            # A few large values can pull a mean against the way that most of the rows go.
            spread, gap = self.summary.spreads.get(name), self.summary.with_overall(estimate)
            if spread and (gap[j] - gap[-1]) * trait.gap < 0:
                title, cells = (
                    f"median {name}",
                    as_numbers(spread.median, spread.sd[-1] / 4, self.units.get(name)),
                )
        return {"title": title, "own": cells[j], "all": cells[-1], "is_high": trait.gap > 0}

    def lines(self, profile: dict[Any, Estimate]) -> Iterator[Line]:
        for name, estimate in profile.items():
            values, blank = (
                self.summary.with_overall(estimate),
                [list[str]()] * (len(self.traits) + 1),
            )
            found = [next((t for t in own if t.column == name), None) for own in self.traits]
            if name in self.summary.piles:
                yield Line(name, _percents(values), blank, [])
            elif estimate.levels and (name not in self.summary.ratings):
                for place, level in enumerate(estimate.levels):
                    gaps = [t.gap if t and t.level == place else 0 for t in found]
                    yield Line(level_title(name, level), _percents(values[:, place]), blank, gaps)
            else:
                yield Line(
                    str(name), *self._means(name, estimate), [t.gap if t else 0 for t in found]
                )

    def _means(self, name: Any, estimate: Estimate) -> tuple[list[str], list[list[str]]]:
        """With each one's error, median and standard deviation, as far as those are known."""
        means, errors = self.summary.with_overall(estimate), np.append(estimate.stderr, np.nan)
        spread, parts = self.summary.spreads.get(name), {}
        if estimate.levels:  # a rating
            levels = np.array(estimate.levels, float)
            parts["median"] = levels[
                (means.cumsum(axis=1) < 0.5).sum(axis=1).clip(max=len(levels) - 1)
            ]
            parts["sd"] = np.sqrt(np.maximum(means @ levels**2 - (means @ levels) ** 2, 0))
            means = means @ levels
        else:
            parts = {"±": errors} if self.summary.errors_from or not spread else {}
            parts |= {"median": spread.median, "sd": spread.sd} if spread else {}
        size = parts["sd"][-1] if "sd" in parts else float(np.ptp(np.nan_to_num(means)))
        # In a skewed column the deviation is far above a typical value, which needs its digits too.
        size = min(size, 2 * abs(means[-1])) if spread and spread.median.min() >= 0 else size
        unit = self.units.get(name)
        asides = [
            [f"{word} {text}" if text != "–" else "" for text in as_numbers(own, size, unit)]
            for word, own in parts.items()
        ]
        cells = as_numbers(means, size, unit)
        return cells, [[own[j] for own in asides] for j in range(len(cells))]


def _percents(shares: Array) -> list[str]:
    return ["–" if np.isnan(x) else "<1%" if 0.0005 < x < 0.005 else f"{x:.0%}" for x in shares]
