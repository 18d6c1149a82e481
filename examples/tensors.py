"""A slice of diffusion tensors: python examples/tensors.py OUTPUT.png [FIELD.npz]

The file holds an array "tensors", of which a 3-D grid gives its middle slice. The default is a
simulated, noisy bundle that bends through isotropic tissue.
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from dualflat import plot, vision


def simulated() -> np.ndarray:
    x, y = np.indices((36, 20)) - np.array([17.5, -2])[:, None, None]
    along = np.stack([-y, x, 0 * x], axis=-1) / np.hypot(x, y)[..., None]
    bundle = 3e-4 * np.eye(3) + 1.4e-3 * along[..., None] * along[..., None, :]
    clean = np.where((np.abs(np.hypot(x, y) - 13) < 3)[..., None, None], bundle, 9e-4 * np.eye(3))
    noise = np.eye(3) + 0.13 * np.random.default_rng(0).normal(size=clean.shape)
    return noise @ clean @ noise.mT


def main(output: Path, source: Path | None = None) -> None:
    field = simulated() if source is None else np.load(source)["tensors"]
    field = field[:, :, field.shape[2] // 2] if field.ndim == 5 else field
    labels, _ = vision.segment_tensors(field / np.einsum("ijaa->ij", field)[..., None, None], 4)

    figure, axes = plt.subplots(2, 2, figsize=(14, 8.4), layout="constrained")
    plot.tensors(field, axes[0, 0]).set_title("The field")
    plot.tensors(vision.smooth_tensors(field, 0.8), axes[0, 1]).set_title("Smoothed")
    plot.tensors(vision.resample_tensors(field, zoom=2), axes[1, 0]).set_title("Upsampled")
    # One less makes the largest region −1, which is drawn in grey.
    plot.tensors(field, axes[1, 1], labels=labels - 1).set_title(
        "Four regions, by shape and direction"
    )
    for ax in axes.flat:
        ax.set_axis_off()
    output.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(output, dpi=90)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
