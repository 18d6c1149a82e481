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


PHOTOGRAPHS = "astronaut", "chelsea", "coffee", "rocket", "immunohistochemistry"
OTHER_PHOTOGRAPHS = "hubble_deep_field", "retina", "stereo_motorcycle"  # none was designed on


def patches(n: int, side: int, names=PHOTOGRAPHS, dtype=np.float32) -> np.ndarray:
    """Square colour patches of scikit-image's photographs, as 3·side² values from 0 to 1."""
    from skimage import data

    rng, X = np.random.default_rng(0), np.empty((n, 3 * side * side), dtype)
    for number, name in enumerate(names):
        image = getattr(data, name)()
        image = image[0] if isinstance(image, tuple) else image
        windows = np.lib.stride_tricks.sliding_window_view(image, (side, side, 3))[:, :, 0]
        part = X[number :: len(names)]
        y, x = (rng.integers(size, size=len(part)) for size in windows.shape[:2])
        part[:] = windows[y, x].reshape(len(part), -1)
    X /= 255
    return X


def grey_patches(n: int) -> np.ndarray:
    """8 × 8 grey patches less their means, and so less one column."""
    X = patches(n, 8).reshape(n, 64, 3).mean(axis=2, dtype=float)
    return (X - X.mean(axis=1, keepdims=True))[:, :-1].copy()


def sentences() -> np.ndarray:
    """6,600 sentence vectors of 384 columns."""
    return np.load(FOLDER / "text" / "sentences.npz")["X"].astype(np.float32)


def blends(n: int) -> np.ndarray:
    """More such vectors: each is a random blend of two, scaled to length 1."""
    rng, vectors = np.random.default_rng(0), sentences()
    first, second = rng.integers(len(vectors), size=(2, n))
    shares = rng.random((n, 1), dtype=np.float32)
    X = shares * vectors[first] + (1 - shares) * vectors[second]
    return X / np.linalg.norm(X, axis=1, keepdims=True)
