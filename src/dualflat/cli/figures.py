"""The report's pictures, each as an address that holds the picture itself."""

import base64
import io
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, ParamSpec

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from dualflat.cli.messages import plain
from dualflat.engine.extremes import without_extremes
from dualflat.numeric.arrays import Array
from dualflat.numeric.scales import Logarithm, Power, Scale
from dualflat.numeric.warnings import filtered
from dualflat.tables.candidates import Candidate
from dualflat.tables.cells import with_unit
from dualflat.tables.columns import Column

P = ParamSpec("P")
_PALETTE = "#0072b2 #e69f00 #009e73 #cc79a7 #d55e00 #56b4e9 #7a5195 #8c6d31 #b5bd00 #444444"
_DATA, _MOST_BARS = "#d3d7dc", 12
_STYLE: Any = {
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.edgecolor": "#888",
    "font.family": "sans-serif",
    "font.size": 9,
    "svg.fonttype": "none",  # the browser has fonts for every script
    "svg.hashsalt": "",
    "text.parse_math": False,
    "text.usetex": False,
}


def colour(group: int) -> str:
    return _PALETTE.split()[group % 10]


def _picture(draw: Callable[P, Axes]) -> Callable[P, str]:
    @wraps(draw)
    def address(*args: P.args, **kwargs: P.kwargs) -> str:
        with matplotlib.rc_context(_STYLE), filtered("ignore"):
            figure: Any = draw(*args, **kwargs).figure
            figure.savefig(svg := io.BytesIO(), format="svg", dpi=150, metadata={"Date": None})
        return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"

    return address


def _axes(width: float = 4.2, height: float = 2.4) -> Axes:
    return Figure((width, height), layout="constrained").add_subplot()


def _in_percent(axis: Axis) -> None:
    axis.set(major_locator=MaxNLocator(5, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(lambda share, _: f"{100 * share:.3g}%")


def _short(text: Any) -> str:
    text = f"{text:g}" if isinstance(text, float) else plain(text) or "(blank)"
    return text if len(text) <= 24 else f"{text[:23]}…"


@_picture
def histogram(
    x: Array, weights: Array, draws: Array, labels: Array, scaled: Column | None, unit: str
) -> Axes:
    """The data in grey, under lines for draws from each group and from all.

    A skewed column is drawn on its own scale, and without its piles, which would dwarf the rest.
    """
    piles = scaled.tied if scaled else ()
    ax, seen, total = _axes(), ~np.isnan(x) & ~np.isin(x, piles), weights[~np.isnan(x)].sum()
    seen = seen if seen.any() else ~np.isnan(x)
    x, weights, draws = x[seen], weights[seen], np.where(np.isin(draws, piles), -np.inf, draws)
    usual = without_extremes(x)
    low, high = usual.min(), usual.max()
    count = int(np.clip(1.5 * len(x) ** 0.5, 10, 50))
    if piles:
        ax.set_xlabel(f"without the rows at {' and '.join(_amount(own, unit) for own in piles)}")
    # Bins on a scale need values that are finer than they are.
    if (
        scaled
        and isinstance(scale := scaled.scale, Logarithm | Power)
        and len(np.unique(usual)) > 2 * count
    ):
        ends = scaled.encode(np.array([low, high]))
        edges = scale.inverse(np.linspace(ends[0], ends[1], count + 1))
        ax.set_xscale("function", functions=(scale.forward, scale.inverse))
        ax.set_xticks(_round_numbers(scale, edges))
        ax.set_xlim(edges[0], edges[-1])
    else:  # bins hold equal numbers of the values that rounding allows
        ax.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        step = np.diff(np.unique(usual)).min(initial=high - low) or 1
        width = step * np.ceil((high - low) / count / step + 1e-9)
        edges = low - step / 2 + width * np.arange(-int(low > width), (high - low) // width + 3)
    ax.xaxis.set_major_formatter(lambda value, _: _amount(value, unit))
    ax.stairs(np.histogram(x, edges, weights=weights / total)[0], edges, fill=True, color=_DATA)
    middles = (edges[1:] + edges[:-1]) / 2
    groups = [
        np.histogram(draws[labels == j], edges)[0] / len(draws) for j in range(labels.max() + 1)
    ]
    ax.plot(middles, np.sum(groups, axis=0), color="black", linewidth=2.2, alpha=0.75)
    for j, shares in enumerate(groups):
        ax.plot(middles, shares, color=colour(j), linewidth=1.3)
    _in_percent(ax.yaxis)
    return ax


def _amount(value: float, unit: str) -> str:
    text = f"{abs(value) * (100 if unit == '%' else 1):,.10g}"
    return with_unit(text, value < 0, unit)


def _round_numbers(scale: Scale, edges: Array) -> Array:
    """Ticks that are about evenly spaced on a scale, with as few digits as that allows."""
    first, last = scale.forward(edges[[0, -1]])
    marks, ticks = scale.inverse(np.linspace(first, last, 15)), []
    for low, high in zip(marks[:-2:3], marks[2::3], strict=True):
        near = MaxNLocator(1, steps=[1, 2, 5, 10], min_n_ticks=1).tick_values(low, high)
        ticks += near[(near >= low) & (near <= high)][:1].tolist()
    return np.array(ticks)


@_picture
def standings(titles: Sequence[Any], places: Array) -> Axes:
    """For each column, a numbered dot at each group's mean percentile."""
    ax, k = _axes(5.2, 0.9 + 0.42 * len(titles)), places.shape[1]
    ax.axvline(0.5, color="#888", linewidth=1, zorder=0)
    for j, own in enumerate(places.T):
        rows = np.arange(len(titles)) + (j / max(k - 1, 1) - 0.5) * min(0.07 * k, 0.5)
        ax.scatter(
            own, rows, s=130, color=colour(j), edgecolors="white", linewidths=0.7, clip_on=False
        )
        for x, y in zip(own, rows, strict=True):
            ax.text(
                x,
                y,
                str(j),
                color="white",
                ha="center",
                va="center_baseline",
                size=8,
                weight="bold",
            )
    for row in range(0, len(titles), 2):
        ax.axhspan(row - 0.5, row + 0.5, color="#f3f5f7", zorder=-1)
    ax.set_yticks(range(len(titles)), map(_short, titles))
    ax.set_xticks([0, 0.5, 1], ["lowest", "typical", "highest"])
    ax.set(xlim=(0, 1), ylim=(len(titles) - 0.5, -0.5))
    ax.tick_params(length=0, labelsize=10)
    ax.spines[["left", "bottom"]].set_visible(False)
    return ax


@_picture
def ratings(items: Sequence[Any], means: Array, levels: Sequence[float]) -> Axes:
    """A line for each group, through its mean answer to each item."""
    ax, rows = _axes(5.2, 1.1 + 0.24 * len(items)), np.arange(len(items))
    for j, own in enumerate(means.T):
        ax.plot(own, rows, "o-", color=colour(j), markersize=4, linewidth=1.3, label=str(j))
    ax.set_yticks(rows, map(_short, items))
    ax.set(xticks=levels, xlabel="average answer", ylim=(len(items) - 0.5, -0.5))
    ax.grid(color="#e6e9ed")
    ax.figure.legend(
        title="group",
        loc="outside upper center",
        ncols=10,
        frameon=False,
        handlelength=1,
        columnspacing=0.8,
        handletextpad=0.3,
    )
    return ax


@_picture
def bars(levels: Sequence[Any], seen: Array, fitted: Array) -> Axes:
    """Each level's share of the data in grey, beside its (groups, levels) shares of the fit."""
    ax, kept = _axes(), np.sort(np.argsort(-seen)[:_MOST_BARS])
    places, left = np.arange(len(kept)), np.zeros(len(kept))
    ax.barh(places - 0.2, seen[kept], 0.38, color=_DATA)
    for j, shares in enumerate(fitted[:, kept]):
        ax.barh(places + 0.2, shares, 0.38, left=left, color=colour(j))
        left += shares
    ax.set_yticks(places, [_short(levels[i]) for i in kept])
    ax.invert_yaxis()
    _in_percent(ax.xaxis)
    return ax


@_picture
def scatter(points: Array, labels: Array, certainty: Array, titles: Sequence[str]) -> Axes:
    ax, size = _axes(6, 4.4), np.clip(6000 / len(points), 3, 24)
    colours = [colour(j) for j in labels]
    alpha = (0.8 * certainty**2).clip(0.15, 1)
    ax.scatter(
        points[:, 0], points[:, 1], s=size, c=colours, alpha=alpha, linewidths=0, rasterized=True
    )
    for j in np.unique(labels):
        box = {"boxstyle": "circle", "facecolor": "white", "edgecolor": colour(j)}
        x, y = np.median(points[labels == j], axis=0)
        ax.text(x, y, str(j), bbox=box, ha="center", va="center", weight="bold")
    ax.set(xlabel=_short(titles[0]), ylabel=_short(titles[1]))
    return ax


@_picture
def criterion(candidates: Sequence[Candidate], chosen: int) -> Axes:
    ax = _axes(6, 4.4)
    ax.plot([c.n_components for c in candidates], [c.bic for c in candidates], "o-", color="#222")
    for c in candidates:
        if not c.sound:
            ax.plot(c.n_components, c.bic, "o", color="#222", markerfacecolor="white")
    ax.axvline(chosen, color=colour(4), linestyle=":", zorder=0)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel="groups", ylabel="BIC")
    return ax
