"""Fit 32 Gaussians to the (x, y, R, G, B) pixels of a photograph, and repaint it with them.

The photograph is china.jpg from scikit-learn, by danielbuechele (CC BY 2.0).
"""

import sys
import time
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.datasets import load_sample_image

from dualflat import GaussianMixture


def main(output: Path) -> None:
    image = load_sample_image("china.jpg")
    y, x = np.indices(image.shape[:2], dtype=np.int16)
    pixels = np.column_stack([x.ravel(), y.ravel(), image.reshape(-1, 3)])

    # A pixel stands for a whole unit of position and colour, whose variance is 1/12.
    model = GaussianMixture(32, reg_covar=1 / 12, random_state=0)
    start = time.perf_counter()
    model.fit(pixels)
    seconds = time.perf_counter() - start

    print("weight      x      y      R      G      B")
    for weight, mean in zip(model.weights_, model.means_, strict=True):
        print(f"{weight:6.3f}", *(f"{value:6.0f}" for value in mean))
    print(f"\n{len(pixels):,} pixels, mean log-likelihood {model.score(pixels):.4f}")
    print(f"Fitted in {seconds:.1f} s (the first fit on a machine also compiles the kernels)")

    colours = model.means_[:, 2:].round().astype(np.uint8)
    repainted = colours[model.predict(pixels)].reshape(image.shape)
    output.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.hstack([image, repainted])).save(output)
    print(f"Wrote {output}")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "photograph.png"))
