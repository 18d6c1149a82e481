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
from matplotlib.ticker import MaxNLocator, NullFormatter

from dualflat.cli.messages import plain
from dualflat.engine.extremes import without_extremes
from dualflat.numeric.arrays import Array
from dualflat.numeric.warnings import filtered
from dualflat.tables.selection import Candidate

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
def histogram(x: Array, weights: Array, draws: Array, labels: Array, is_logged: bool) -> Axes:
    """The data in grey, under lines for draws from each group and from all."""
    ax, seen = _axes(), ~np.isnan(x)
    x, weights = x[seen], weights[seen]
    usual = without_extremes(x)
    low, high = usual.min(), usual.max()
    count = int(np.clip(1.5 * len(x) ** 0.5, 10, 50))
    if is_logged and high > 20 * low > 0:
        edges = np.geomspace(low, high, count + 1)
        ax.set_xscale("log")
        ax.xaxis.set(major_formatter="{x:,g}", minor_formatter=NullFormatter())
    else:  # bins hold equal numbers of the values that rounding allows
        step = np.diff(np.unique(usual)).min(initial=high - low) or 1
        width = step * np.ceil((high - low) / count / step + 1e-9)
        edges = low - step / 2 + width * np.arange(-int(low > width), (high - low) // width + 3)
    ax.stairs(
        np.histogram(x, edges, weights=weights / weights.sum())[0], edges, fill=True, color=_DATA
    )
    middles = (edges[1:] + edges[:-1]) / 2
    groups = [
        np.histogram(draws[labels == j], edges)[0] / len(draws) for j in range(labels.max() + 1)
    ]
    ax.plot(middles, np.sum(groups, axis=0), color="black", linewidth=2.2, alpha=0.75)
    for j, shares in enumerate(groups):
        ax.plot(middles, shares, color=colour(j), linewidth=1.3)
    _in_percent(ax.yaxis)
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
    forms = dict.fromkeys(candidate.covariance for candidate in candidates)
    for form, shade, marker in zip(forms, ("#222", "#777", "#aaa"), "os^", strict=False):
        own = [c for c in candidates if c.covariance == form]
        ax.plot(
            [c.n_components for c in own],
            [c.bic for c in own],
            color=shade,
            marker=marker,
            label=form,
        )
        for c in own:
            if not c.sound:
                ax.plot(c.n_components, c.bic, marker, color=shade, markerfacecolor="white")
    ax.axvline(chosen, color=colour(4), linestyle=":", zorder=0)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel="groups", ylabel="BIC")
    if len(forms) > 1:
        ax.legend(title="covariance", frameon=False)
    return ax
