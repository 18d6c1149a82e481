"""Inputs that every contestant builds for itself, the same each time."""

import os
from pathlib import Path

import numpy as np

FOLDER = Path(os.environ.get("DUALFLAT_DATA", Path(__file__).parents[2] / "shared" / "data"))


def photograph() -> np.ndarray:
    from sklearn.datasets import load_sample_image

    image = load_sample_image("china.jpg")
    y, x = np.indices(image.shape[:2])
    return np.column_stack([x.ravel(), y.ravel(), image.reshape(-1, 3)]).astype(float)


def clusters(n: int, d: int, k: int) -> np.ndarray:
    """Unit Gaussians whose centres are typically six standard deviations apart."""
    rng = np.random.default_rng(0)
    centres = rng.normal(scale=6 / np.sqrt(2 * d), size=(k, d))
    X = rng.normal(size=(n, d))
    for start in range(0, n, 100_000):
        block = X[start : start + 100_000]
        block += centres[rng.integers(k, size=len(block))]
    return X


def start(X: np.ndarray, k: int, form: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Equal weights, means at random rows, and the columns' variances."""
    means = X[np.random.default_rng(1).choice(len(X), k, replace=False)]
    spread = np.diag(X.var(axis=0)) if form == "full" else X.var(axis=0)
    return np.full(k, 1 / k), means, np.stack([spread] * k)


def digits() -> np.ndarray:
    from sklearn.datasets import load_digits

    return load_digits().data


def iris() -> np.ndarray:
    from sklearn.datasets import load_iris

    return load_iris().data
