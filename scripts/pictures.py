"""Draw the gallery's pictures again, by running the examples on their default data."""

import runpy
from pathlib import Path

from PIL import Image

ROOT = Path(__file__).parents[1]

if __name__ == "__main__":
    for name in "photograph", "mixtures", "geometry", "ultrasound", "shapes", "tensors":
        runpy.run_path(ROOT / f"examples/{name}.py")["main"](drawn := ROOT / f"build/{name}.png")
        Image.open(drawn).convert("RGB").save(ROOT / f"docs/pictures/{name}.webp", quality=85)
