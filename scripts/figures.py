"""Draw the chart of speed, and photograph the report: python scripts/figures.py

The chart is of the first table in docs/performance.md. The report needs Chromium on the PATH.
"""

import os
import re
import subprocess
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
from PIL import Image
from sklearn.datasets import load_iris

from dualflat.cli.app import app

DOCS = Path(__file__).parents[1] / "docs"
_ROW = re.compile(r"^\| \[(.+?)\]\(#\S+\) \|[^|]+\| ([\d.]+)×[^|]*\| ([\d.]+)×", re.MULTILINE)


def speed() -> None:
    jobs, least, most = zip(
        *_ROW.findall((DOCS / "performance.md").read_text("utf-8")), strict=True
    )
    least, most = list(map(float, least)), list(map(float, most))
    figure, ax = plt.subplots(figsize=(8, 0.33 * len(jobs) + 1), layout="constrained")
    ax.axvspan(0.01, 1, color="0.93")
    ax.hlines(jobs, least, most, linewidth=3)
    ax.plot(least + most, jobs * 2, "o")
    ticks = [0.1, 1, 10, 100]
    ax.set(xscale="log", xlim=(0.05, 600), xlabel="the peer's time over ours; slower in the grey")
    ax.set_xticks(ticks, [f"{tick}×" for tick in ticks])
    ax.invert_yaxis()
    ax.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "figures/speed.webp", dpi=110)


def report(folder: Path) -> None:
    iris = load_iris(as_frame=True).data
    iris.columns = ["sepal_length", "sepal_width", "petal_length", "petal_width"]
    iris.to_csv(table := folder / "iris.csv", index=False)
    page, picture = folder / "iris.html", folder / "iris.png"
    app(["fit", str(table), "-k", "3", "--report", str(page)], standalone_mode=False)
    options = [
        "--headless",
        "--disable-gpu",
        "--disable-background-networking",
        "--hide-scrollbars",
    ]
    options += [f"--user-data-dir={folder}", f"--screenshot={picture}", "--window-size=1100,810"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:  # as root, it will not start otherwise
        options.append("--no-sandbox")
    subprocess.run(["chromium", *options, page.as_uri()], check=True, capture_output=True)
    Image.open(picture).convert("RGB").save(DOCS / "figures/report.webp", quality=80)


if __name__ == "__main__":
    speed()
    with tempfile.TemporaryDirectory() as name:
        report(Path(name))
