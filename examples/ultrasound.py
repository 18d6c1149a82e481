"""Tissues in an ultrasound image: python examples/ultrasound.py OUTPUT.png [SCAN.png]

The default is simulated speckle: a dark cyst and a bright band, log-compressed to 8 bits.
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from dualflat import plot, vision


def simulated() -> np.ndarray:
    y, x = np.indices((200, 256))
    scale = np.select(
        [np.hypot(x - 90, y - 70) < 40, np.abs(y - 150 - 15 * np.sin(x / 30)) < 18], [1, 4], 2
    )
    echoes = np.random.default_rng(0).rayleigh(scale)
    return (255 * (1 + 20 * np.log10(echoes / echoes.max()) / 50)).clip(0).round().astype(np.uint8)


def main(output: Path, scan: Path | None = None) -> None:
    image = simulated() if scan is None else vision.read_image(scan)
    model = vision.SpeckleMixture(3).fit(image)
    echoes, features = vision.decompress(image), model.features(image, size=16, step=8)

    figure, axes = plt.subplots(1, 4, figsize=(15, 3.2), layout="constrained")
    axes[0].imshow(image, cmap="gray")
    axes[1].imshow(np.ma.masked_less(model.labels_, 0), cmap="cividis", interpolation="nearest")
    plot.density(model.mixture_, echoes[echoes > 0], axes[2]).set_xlim(0, np.quantile(echoes, 0.99))
    figure.colorbar(axes[3].imshow(features[..., 4], cmap="magma", norm="log"), shrink=0.8)
    for ax, title in zip(
        axes, ["Scan", "Tissues", "Amplitudes", "Each window's middle scale"], strict=True
    ):
        ax.set_title(title)
    for ax in axes[[0, 1, 3]]:
        ax.set_axis_off()
    output.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(output, dpi=80)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
