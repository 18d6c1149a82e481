"""Estimates as the cells of a printed table."""

import textwrap
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from dualflat.numeric.arrays import Array
from dualflat.tables.columns import level_title


class Estimate(NamedTuple):
    """One entry for each group; for a category, a row of shares, in the order of `levels`."""

    value: Array
    stderr: Array
    levels: tuple[Any, ...] = ()


def printed(tables: dict[str, list[list[str]]], notes: Sequence[str]) -> str:
    lines = []
    for title, rows in tables.items():
        widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
        lines += [title, ""]
        for name, *cells in rows:
            lines.append("  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]))
        lines.append("")
    lines += [textwrap.fill(f"- {note}.", 100, subsequent_indent="  ") for note in notes]
    return "\n".join(lines).rstrip()


def odds_table(covariates: dict[str, Estimate]) -> dict[str, list[list[str]]]:
    """Under its title, unless there are no covariates or only one group."""
    if not covariates or (k := len(covariates["intercept"].value)) == 1:
        return {}
    rows = [["", *(f"group {j}" for j in range(1, k))]]
    for title, (value, stderr, _) in covariates.items():
        rows += as_separate_rows({title: Estimate(value[1:], stderr[1:])})
        if title != "intercept":
            ratios = odds_ratios(value[1:], stderr[1:]).T
            rows.append(
                ["  odds ratio (95%)", *("{:.3g} ({:.3g} to {:.3g})".format(*x) for x in ratios)]
            )
    return {"Log odds of each group against group 0": rows}


def odds_ratios(value: Array, stderr: Array) -> Array:
    """With the two ends of their 95% intervals."""
    with np.errstate(over="ignore"):
        return np.exp([value, value - 1.959964 * stderr, value + 1.959964 * stderr])


def as_separate_rows(estimates: dict[str, Estimate]) -> list[list[str]]:
    """With each cell to the second digit of its own error, as coefficients' errors vary widely."""
    return [
        [name, *(as_cells(*pair)[0] for pair in zip(value[:, None], stderr[:, None], strict=True))]
        for name, (value, stderr, _) in estimates.items()
    ]


def as_rows(profile: dict[Any, Estimate]) -> list[list[str]]:
    rows = []
    for name, (value, stderr, levels) in profile.items():
        if value.ndim == 1:
            rows.append([str(name), *as_cells(value, stderr)])
        for place, level in enumerate(levels):
            rows.append(
                [level_title(name, level), *as_cells(value[:, place], stderr[:, place], 100, "%")]
            )
    return rows


def as_cells(values: Array, errors: Array, scale: float = 1, unit: str = "") -> list[str]:
    """To the second digit of a typical error, or else enough to tell the groups apart."""
    known, has_errors = np.nan_to_num(values), not np.isnan(errors).all()
    size = float(np.abs(known).max())
    # Groups with next to no error must not ask for digits that mean nothing in the others.
    rough = (
        max(np.nanmedian(errors), np.nanmax(errors) / 10)
        if has_errors
        else min(size, 30 * np.ptp(known) or size) / 100
    )
    typical = max(float(rough), 1e-6 * size if has_errors else 0) or 1
    places = 1 if unit else max(0, 1 - int(np.floor(np.log10(typical))))
    form = f",.{places}f" if places < 10 and size < 1e15 and typical < 1e6 * (size + 1) else ".4g"
    return [
        f"{scale * value:{form}}{f' ± {scale * error:{form}}' if error == error else ''}{unit}"
        for value, error in zip(values, errors, strict=True)
    ]


def as_numbers(values: Array, spread: float, unit: str | None = "") -> list[str]:
    """To about a twentieth of the column's `spread`, with the currency or per cent sign it had."""
    factor = 100 if unit == "%" else 1
    size = float(np.abs(np.nan_to_num(values)).max(initial=0)) * factor
    scale = factor * spread if spread > 1e-9 * size else size or 1
    places = max(0, 1 - int(np.floor(np.log10(scale / 2))))
    places += places == 1 and unit not in ("", "%", None)  # money has no single decimal
    places *= bool((np.nan_to_num(values) * factor % 1).any())
    form = f",.{places}f" if places < 10 and size < 1e15 else ".4g"

    def written(value: float) -> str:
        text = format(abs(value), form)
        return with_unit(text, value < 0 and bool(text.strip("0.")), unit)

    return ["–" if np.isnan(value) else written(factor * value) for value in values]


def with_unit(digits: str, is_negative: bool, unit: str | None) -> str:
    sign = "−" if is_negative else ""
    return f"{sign}{digits}%" if unit == "%" else f"{sign}{unit or ''}{digits}"


def as_p_value(p: float, least: float) -> str:
    """`least` is the floor of a simulated test, which no simulation passed."""
    return f"p < {least:.2g}" if p <= least else f"p = {p:.2g}"
