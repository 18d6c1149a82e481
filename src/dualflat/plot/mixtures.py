"""Densities, ellipses, dendrograms, and the error of simplifying."""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from numpy.typing import ArrayLike

from dualflat.catalogue.lookup import between_mixtures
from dualflat.engine.rows import Rows
from dualflat.families import Dirichlet
from dualflat.families.gaussian_forms import as_full, is_gaussian
from dualflat.families.student import StudentT, core_family, cores_of
from dualflat.mixtures import line
from dualflat.mixtures.mixture import Mixture
from dualflat.mixtures.reduce.hierarchy import Hierarchy
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array, dense
from dualflat.plot.canvas import Canvas

_MASSES = 0.99, 0.95, 0.85, 0.7, 0.5, 0.3, 0.1
_MOST_DOTS = 20_000


def density(
    m: Mixture,
    X: ArrayLike | None = None,
    ax: Axes | None = None,
    columns: ArrayLike | None = None,
    **style: Any,
) -> Axes:
    """Draw the density of a mixture over its data.

    One column is drawn as a curve, with the components dashed, over a histogram. Two columns, or
    three proportions, are drawn as the contours that hold from 10% to 99% of the mass.

    Parameters
    ----------
    m : Mixture
    X : array of shape (n, columns), optional
        Data with the same columns as the mixture.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on; by default the current ones.
    columns : list of int, optional
        One or two of the columns, whose marginal is drawn.
    **style
        Passed to Matplotlib's `plot` for a curve, and to `tricontour` for contours.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from dualflat import Mixture, plot
    >>> m = Mixture.from_kde([[0, 0], [4, 1], [1, 5]], bandwidth=1.0)
    >>> ax = plot.density(m, m.sample(200, random_state=0), columns=[0])
    """
    x = (
        None
        if X is None
        else dense(checks.as_column(X, "X") if np.ndim(X) == 1 else checks.as_table(X))
    )
    if x is not None and x.shape[1] != m.n_columns:
        raise ValueError(f"X has {x.shape[1]} column(s), and this mixture has {m.n_columns}")
    if columns is not None:
        m, x = m.marginal(columns), None if x is None else x[:, np.atleast_1d(columns)]
    if (scalar := line.as_scalar(m)) is not None or m.n_columns == 1:
        return _curve(scalar or m, x, plt.gca() if ax is None else ax, style)
    draws = m.sample(4000, 0)
    if (
        m.family.support.whole
        or draws.ndim != 2
        or draws.shape[1] > 2 + isinstance(m.family, Dirichlet)
    ):
        raise ValueError("a density is drawn for one column, or two continuous ones; pass columns=")
    canvas, (low, high) = Canvas(ax, draws), np.quantile(draws, [0.001, 0.999], axis=0)
    if x is not None:
        canvas.dots(Rows(x).thinned(_MOST_DOTS).table, color="0.6", zorder=1, linewidths=0)
    points, mesh = canvas.mesh(
        m.family.row_support, [1.15 * low - 0.15 * high, 1.15 * high - 0.15 * low]
    )
    levels = np.unique(np.quantile(m.logpdf(draws), 1 - np.array(_MASSES)))
    heights = m.logpdf(points).clip(levels[0] - 50, levels[-1] + 50)
    look: dict[str, Any] = {"levels": levels, "linewidths": 1}
    if not style.keys() & {"colors", "cmap"}:  # short of viridis's yellow, which white hides
        look["colors"] = plt.get_cmap("viridis")(np.linspace(0, 0.75, len(levels)))
    canvas.ax.tricontour(mesh, heights, **look | style)
    return canvas.ax


def ellipses(
    m: Mixture,
    ax: Axes | None = None,
    columns: ArrayLike = (0, 1),
    mass: float = 0.95,
    **style: Any,
) -> Axes:
    """Draw each Gaussian or t component as an ellipse, with a bolder line for a larger weight.

    Parameters
    ----------
    m : Mixture
    ax : matplotlib.axes.Axes, optional
        The axes to draw on; by default the current ones.
    columns : pair of ints, default=(0, 1)
        The columns that run across and up the picture.
    mass : float, default=0.95
        The probability that an ellipse holds under its component.
    **style
        Properties of Matplotlib's `LineCollection`.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from dualflat import Mixture, plot
    >>> m = Mixture.from_kde([[0, 0], [4, 1], [1, 5]], bandwidth=1.0)
    >>> ax = plot.ellipses(m, mass=0.5, color="black")
    """
    checks.check_number(mass, "mass", 0, exclusive=True, below=1)
    if not is_gaussian(core_family(m.family)) or m.n_columns < 2 or np.shape(columns) != (2,):
        raise ValueError("ellipses are drawn for two columns of a mixture of Gaussians or of t")
    ax, p = plt.gca() if ax is None else ax, m.marginal(columns).components
    (mean, cov), squares = as_full(cores_of(p)).values, np.full(len(m), -2 * np.log1p(-mass))
    if isinstance(p.family, StudentT):
        squares = p.arguments[1] * np.expm1(squares / p.arguments[1])
    angles = np.linspace(0, 2 * np.pi, 100)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    outlines = mean[:, None] + circle @ np.linalg.cholesky(squares[:, None, None] * cov).mT
    widths = 2 * np.sqrt(m.weights / m.weights.max())
    drawn = LineCollection(list(outlines), color="C3", linewidths=widths)
    drawn.set(**style)
    ax.add_collection(drawn)
    ax.autoscale_view()
    return ax


def dendrogram(tree: Hierarchy, ax: Axes | None = None, **options: Any) -> Axes:
    """Draw the last 24 merges of a mixture's hierarchy.

    Parameters
    ----------
    tree : Hierarchy
        From `Mixture.hierarchy`.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on; by default the current ones.
    **options
        Passed to SciPy's `dendrogram`. For example, ``p=50`` draws 50 leaves.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from dualflat import Mixture, plot
    >>> m = Mixture.from_kde([[0, 0], [4, 1], [1, 5]], bandwidth=1.0)
    >>> ax = plot.dendrogram(m.hierarchy())
    """
    from scipy.cluster import hierarchy

    if not isinstance(tree, Hierarchy) or len(tree) < 2:
        raise ValueError("a dendrogram needs the hierarchy() of two or more components")
    ax = plt.gca() if ax is None else ax
    hierarchy.dendrogram(
        tree.linkage, ax=ax, **{"truncate_mode": "lastp", "p": 24, "leaf_rotation": 90} | options
    )
    return ax


def errors(
    m: Mixture | Hierarchy,
    sizes: Sequence[int] | None = None,
    ax: Axes | None = None,
    method: str = "auto",
    **style: Any,
) -> Axes:
    """Draw the KL divergence from a mixture to smaller ones, against their number of components.

    Parameters
    ----------
    m : Mixture or Hierarchy
        A mixture is simplified to each size, and a hierarchy is cut.
    sizes : list of int, optional
        By default, up to ten sizes from 1 to 64.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on; by default the current ones.
    method : str, default="auto"
        That of `Mixture.simplify`.
    **style
        Passed to Matplotlib's `plot`.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from dualflat import Mixture, plot
    >>> m = Mixture.from_kde([[0, 0], [4, 1], [1, 5]], bandwidth=1.0)
    >>> plot.errors(m.hierarchy()).get_xlabel()
    'components'
    """
    whole = m.mixture if isinstance(m, Hierarchy) else m
    ks = (
        np.unique(np.geomspace(1, np.clip(len(m) - 1, 1, 64), 10).round().astype(int))
        if sizes is None
        else np.asarray(sizes)
    )
    smaller = [m.cut(k) if isinstance(m, Hierarchy) else m.simplify(k, method=method) for k in ks]
    ax = plt.gca() if ax is None else ax
    values = between_mixtures([whole], smaller, "kl", {})[0]
    style = {"marker": "o", "label": f"simplify, {method}" if whole is m else "hierarchy"} | style
    ax.plot(ks, values, **style)
    ax.set(xscale="log", yscale="log" if values.any() else "linear")
    ax.set(xlabel="components", ylabel="KL from the original, nats")
    return ax


def _curve(m: Mixture, x: Array | None, ax: Axes, style: dict[str, Any]) -> Axes:
    tail = 0.005 if isinstance(m.family, StudentT) else 0.0005  # or the groups would be specks
    low, high = m.quantile([tail, 1 - tail]).clip(-1e99, 1e99)
    if x is not None:
        low, high = min(low, np.quantile(x, 0.001)), max(high, np.quantile(x, 0.999))
    grid, bins = np.linspace(low, high, 1000), np.linspace(low, high, 51)
    if m.family.support.whole:
        step = max(1, (high - low) // 60)
        grid = np.unique(grid.round())
        bins, style = (
            np.arange(grid[0] - 0.5, high + step, step),
            {"marker": "." if step == 1 else ""} | style,
        )
    if x is not None:
        shares = np.full(len(x), 1 / len(x) / (bins[1] - bins[0]))
        ax.hist(x.ravel(), bins.tolist(), weights=shares, color="0.82")
    colour = ax.plot(grid, m.pdf(grid), **style)[0].get_color()
    if 1 < len(m) <= 20:
        each = m.components.pdf(grid.reshape(-1, 1, *m.components.event_shape))
        ax.plot(grid, m.weights * each, color=colour, lw=0.7, ls="--")
    return ax
