import numpy as np
import pytest
from numpy.testing import assert_allclose

from dualflat import Mixture, divergence, families, plot

M = Mixture([1, 2, 1], families.Gaussian().at(mean=[[0, 0], [4, 1], [1, 5]], cov=[[2, 1], [1, 1]]))


def test_an_ellipse_holds_its_mass(ax):
    outline = plot.ellipses(M, ax, mass=0.9).collections[0].get_segments()[1]
    p = M.components[1]
    assert_allclose(p.pdf(outline) / p.pdf(p.mean()), 0.1)


def test_densities(ax):
    X = M.sample(500, 0)
    x, y = plot.density(M, X, ax, columns=[1]).lines[0].get_data()
    assert_allclose(y, M.marginal(1).pdf(x))
    assert sum(bar.get_height() * bar.get_width() for bar in ax.patches) == pytest.approx(1, 0.01)
    levels = plot.density(M, X, ax).collections[-1].levels
    assert np.mean(M.logpdf(X) > levels[4]) == pytest.approx(0.5, abs=0.06)


def test_errors_and_dendrogram(ax):
    sizes, errors = plot.errors(M.hierarchy(), ax=ax).lines[0].get_data()
    assert_allclose(errors, [divergence(M, M.hierarchy().cut(k)) for k in sizes])
    ax.clear()
    assert len(plot.dendrogram(M.hierarchy(), ax).get_xticklabels()) == 3
