"""A photograph as 32 Gaussians: python examples/photograph.py OUTPUT.png [PHOTO]

The default is china.jpg from scikit-learn, by danielbuechele (CC BY 2.0).
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
from sklearn.datasets import load_sample_image

from dualflat import vision


def main(output: Path, photo: Path | None = None) -> None:
    image = load_sample_image("china.jpg") if photo is None else vision.read_image(photo)
    model = vision.ImageMixture(32, random_state=0).fit(image)
    pictures = {
        "The photograph": image,
        "Reconstruction": model.reconstruct(),
        "Statistical image": model.sample(random_state=0),
    }
    for level in model.levels(image, [4, 12, 32]):
        pictures[f"{len(level.mixture)} Gaussians: KL {level.kl:.2f}, {level.psnr:.1f} dB"] = (
            level.image
        )
    for name, options in (
        ("left KL", {"side": "left"}),
        ("Jeffreys", {"divergence": "jeffreys"}),
        ("Bhattacharyya", {"divergence": "bhattacharyya"}),
    ):
        (level,) = model.levels(image, [12], linkage="mean", **options)
        pictures[f"12 by mean {name}: KL {level.kl:.2f}, {level.psnr:.1f} dB"] = level.image

    figure, axes = plt.subplots(3, 3, figsize=(13, 9.6), layout="constrained")
    for ax, (title, picture) in zip(axes.flat, pictures.items(), strict=False):
        ax.imshow(picture, cmap="gray", vmin=0, vmax=255)
        ax.set_title(title)
        ax.set_axis_off()
    output.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(output, dpi=80)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
