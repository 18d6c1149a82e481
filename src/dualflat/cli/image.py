"""dualflat image"""

from pathlib import Path

from dualflat.api.saving import save
from dualflat.cli import inputs, messages
from dualflat.io.images import write_png
from dualflat.vision.images import ImageMixture, psnr
from dualflat.vision.pictures import as_picture


def draw(
    photo: Path, folder: Path, k: int, patch: int, seed: int, as_json: bool, **hierarchy: str
) -> None:
    """`hierarchy` has the linkage, divergence and side of the levels of detail."""
    hierarchy = {name: value.replace("-", "_") for name, value in hierarchy.items()}
    picture = as_picture(photo)
    with messages.working("fitting"):
        model = ImageMixture(k, patch=patch, random_state=seed).fit(picture)
        sizes = model.usual_sizes()
        levels = model.levels(picture, sizes, **hierarchy)  # refused before anything is written
    folder.mkdir(parents=True, exist_ok=True)
    names = [*(f"level-{size}" for size in sizes[:-1]), "segmentation", "reconstruction", "sample"]
    paths = [folder / f"{name}.png" for name in names]
    inputs.check_outputs([*paths, folder / "model.dualflat"], [photo])
    save(model, folder / "model.dualflat")
    rows, places = [], iter(paths)
    with messages.working("drawing"):
        for level in levels:
            write_png(path := next(places), level.image)
            rows.append(
                {
                    "file": path.name,
                    "components": len(level.mixture),
                    "kl": level.kl,
                    "psnr": level.psnr,
                }
            )
        for make in model.reconstruct, lambda: model.sample(random_state=seed):
            write_png(path := next(places), image := picture.like(make()))
            rows.append(
                {
                    "file": path.name,
                    "components": sizes[-1],
                    "kl": None,
                    "psnr": psnr(picture, image),
                }
            )
    if stale := sorted(path.name for path in folder.glob("level-*.png") if path not in paths):
        messages.notify(f"{', '.join(stale)} in {folder} are from an earlier fit")
    if as_json:
        return messages.show_json(rows)
    forms = "", "d", ".2f", ".1f"
    cells = [
        ["" if x is None else format(x, f) for x, f in zip(row.values(), forms, strict=True)]
        for row in rows
    ]
    messages.show(
        f"Wrote model.dualflat and these pictures to {folder}",
        [["", "components", "KL, nats", "PSNR, dB"], *cells],
    )
