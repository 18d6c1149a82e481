"""Draw the gallery's pictures again: python scripts/pictures.py [NAME ...]"""

import runpy
import sys
from pathlib import Path

from PIL import Image

ROOT = Path(__file__).parents[1]
FOLDER = ROOT / "docs/pictures"

if __name__ == "__main__":
    for name in sys.argv[1:] or sorted(path.stem for path in FOLDER.glob("*.webp")):
        runpy.run_path(ROOT / f"examples/{name}.py")["main"](drawn := ROOT / f"build/{name}.png")
        Image.open(drawn).convert("RGB").save(FOLDER / f"{name}.webp", quality=85)
