"""dualflat sample, simplify and compare"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from dualflat.api.divergence import divergence, pairwise
from dualflat.api.saving import load, save
from dualflat.cli import messages, outputs
from dualflat.data.files import header
from dualflat.families import Distribution
from dualflat.families.product import block_members
from dualflat.io.output import Style
from dualflat.mixtures import operands
from dualflat.mixtures.compare.divergences import MixtureKL, mixture_kl
from dualflat.mixtures.mixture import Mixture
from dualflat.numeric.arrays import Array
from dualflat.tables.comparing import by_draws, check_same_levels

_CELLS = 1 << 20  # drawn at once


def sample(path: Path, n: int, output: Path | None, seed: int, verbatim: bool) -> None:
    (model, mixture), rng = _loaded(path), np.random.default_rng(seed)

    def pieces() -> Iterator[pa.Table]:
        for start in range(0, n, step := max(1, _CELLS // mixture.n_columns)):
            draws, labels = mixture.sample(min(step, n - start), rng, return_labels=True)
            draws, layout = draws.reshape(len(labels), -1), getattr(model, "_layout", None)
            columns = (
                layout.decoded(draws)
                if layout
                else dict(zip(_names(model, mixture), draws.T, strict=True))
            )
            labels = model.component_groups_[labels] if layout else labels
            for column in layout.used if layout else ():
                columns[column.name] = column.rounded(columns[column.name])
            names = header.names_of(
                [*(n if isinstance(n, str) else "" for n in columns), "component"]
            )
            yield pa.table([*map(pa.array, columns.values()), pa.array(labels)], names)

    outputs.write(pieces(), output, Style(guards=not verbatim))


def simplify(
    path: Path, output: Path, k: int | None, max_kl: float | None, seed: int, as_json: bool
) -> None:
    model, mixture = _loaded(path)
    with messages.working("simplifying"):
        smaller = model.simplify(k, max_kl=max_kl, random_state=seed)
        result = getattr(smaller, "mixture_", smaller)
        lost = mixture_kl(mixture, result, random_state=seed)
    save(smaller, output)
    if as_json:
        return messages.show_json(
            {"components": len(result), "weights": result.weights, "kl": lost._asdict()}
        )
    title = f"{len(mixture)} component(s) to {len(result)}, with a loss of {_shown(lost)[0]} nats"
    messages.show(
        title, [["group", "share"], *([j, f"{w:.1%}"] for j, w in enumerate(result.weights))]
    )


def compare(first: Path, second: Path, seed: int, as_json: bool) -> None:
    (one, a), (other, b) = _loaded(first), _loaded(second)
    if _need_draws(one, other):
        return _compare_groups(one, other, f"{first} against {second}", seed, as_json)
    a, b = operands.alike([a, _aligned(one, a, other, b)])
    with messages.working("comparing"):
        forth, back = mixture_kl(a, b, random_state=seed), mixture_kl(b, a, random_state=seed)
        shannon = float(divergence(a, b, "jensen_shannon", random_state=seed))
        table = pairwise(a.components, b.components, "jeffreys")
    matches = _matches(a.weights, b.weights, table)
    _show_comparison(f"{first} against {second}", forth, back, shannon, matches, as_json)


def _need_draws(one: Any, other: Any) -> bool:
    """Whether two automatic fits lack the common scales and shape that closed forms need."""
    if not (getattr(one, "_layout", None) and getattr(other, "_layout", None)):
        return False
    scales = [{c.name: c.scale for c in model.columns_ if c.family} for model in (one, other)]
    shapes = {block_members(model.mixture_.components)[0].family for model in (one, other)}
    is_merged = any(model.n_components_ < len(model.mixture_) for model in (one, other))
    is_tied = any(column.tied for model in (one, other) for column in model.columns_)
    return (
        list(scales[0].items()) != list(scales[1].items())
        or len(shapes) > 1
        or is_merged
        or is_tied
    )


def _compare_groups(one: Any, other: Any, title: str, seed: int, as_json: bool) -> None:
    with messages.working("comparing"):
        found = by_draws((one._density, one._layout), (other._density, other._layout), seed)
    forth, back = (MixtureKL(value, error, 0.0, np.inf) for value, error in found.kl)
    matches = _matches(one.weights_, other.weights_, found.jeffreys)
    _show_comparison(title, forth, back, found.jensen_shannon, matches, as_json)


def _matches(ours: Array, theirs: Array, table: Array) -> list[dict[str, Any]]:
    return [
        {
            "group": j,
            "share": ours[j],
            "nearest": i,
            "its_share": theirs[i],
            "jeffreys": table[j, i],
        }
        for j, i in enumerate(table.argmin(axis=1))
    ]


def _show_comparison(
    title: str,
    forth: MixtureKL,
    back: MixtureKL,
    shannon: float,
    matches: list[dict[str, Any]],
    as_json: bool,
) -> None:
    if as_json:
        found = {"kl": forth._asdict(), "reverse_kl": back._asdict(), "jensen_shannon": shannon}
        return messages.show_json(found | {"groups": matches})
    rows = [
        ["", "nats", "certain bounds"],
        ["KL(first : second)", *_shown(forth)],
        ["KL(second : first)", *_shown(back)],
        ["Jensen-Shannon", f"{shannon:.4g}", "0 to 0.693"],
    ]
    messages.show(title, rows)
    forms = "d", ".1%", "d", ".1%", ".3g"
    head = ["group", "share", "nearest", "its share", "Jeffreys divergence"]
    messages.show(
        "Each group of the first, and its nearest in the second",
        [head, *(list(map(format, match.values(), forms)) for match in matches)],
    )


def _loaded(path: Path) -> tuple[Any, Mixture]:
    """What a file holds, and the mixture in that."""
    model = load(path)
    model = getattr(model, "model_", model)
    if isinstance(model, Distribution) and not model.shape:
        model = Mixture([1], model)
    if not isinstance(mixture := getattr(model, "mixture_", model), Mixture):
        raise ValueError(f"{path} holds a {type(model).__name__}, and this needs a mixture")
    return model, mixture


def _names(model: Any, mixture: Mixture) -> list[Any]:
    given = getattr(model, "mixture_columns_", getattr(model, "feature_names_in_", None))
    return list(range(mixture.n_columns) if given is None else given)


def _aligned(one: Any, a: Mixture, other: Any, b: Mixture) -> Mixture:
    """The second mixture, with its columns in the order of the first's."""
    ours, theirs = _names(one, a), _names(other, b)
    is_named = isinstance(ours[0], str) and isinstance(theirs[0], str)
    if len(ours) != len(theirs) or (is_named and set(ours) != set(theirs)):
        raise ValueError(f"the models have different columns: {ours} and {theirs}")
    order = [theirs.index(name) for name in ours] if is_named else list(range(len(ours)))
    kinds = [
        {
            c.name: (getattr(c.family, "name", c.family), c.levels)
            for c in getattr(model, "columns_", ())
        }
        for model in (one, other)
    ]
    for name, place in zip(ours, order, strict=True):
        left = kinds[0].get(name, (a.family.name, ()))
        right = kinds[1].get(theirs[place], (b.family.name, ()))
        if left[0] != right[0] and any(kinds):
            raise ValueError(
                f"{name!r} is {left[0]} in one model and {right[0]} in the other; fit both with "
                f"--family '{name}={left[0]}'"
            )
        check_same_levels(name, left[1], right[1])
    return b if order == sorted(order) else b.marginal(order)


def _shown(kl: MixtureKL) -> list[str]:
    error = f" ± {kl.stderr:.1g}" if kl.stderr > 1e-6 * kl.value else ""
    return [f"{kl.value:.4g}{error}", f"{kl.lower:.3g} to {kl.upper:.3g}"]
