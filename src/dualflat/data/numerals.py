"""Numbers as people write them: with either decimal mark, grouped digits, a unit or a bound."""

import re
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dualflat.data.amounts import STRICT, UNITS, Numerals
from dualflat.numeric.arrays import Array

_SPACE = "[ \u00a0\u202f\u2009]"
_GROUPERS = " \u00a0\u202f\u2009'’"
_CURRENCY = f"(?:{'|'.join(map(re.escape, UNITS[2:]))})"
_BELOW, _ABOVE = "^[<≤]", r"^[>≥]|[0-9]\+$"
# With no currency sign, 4m is more likely metres, and 12B a seat.
_MULTIPLES = {3: ("[Kk]", "[Kk]"), 6: ("M", "[Mm]n?"), 9: ("[.,][0-9]+B", "[Bb]n?")}
_UNDRESSING = (
    (rf"^(?:[<>]=?|[≤≥]){_SPACE}*", ""),
    (r"([0-9])\+$", r"\1"),
    ("−", "-"),
    (rf"^(?:{_CURRENCY}{_SPACE}*)?\((.+)\)$", r"-\1"),  # an accountant's minus
    (r"^([0-9][0-9.,]*)-$", r"-\1"),
    (rf"^([-+]){_CURRENCY}", r"\1"),
    (f"^{_CURRENCY}{_SPACE}*|{_SPACE}?(?:%|{_CURRENCY})$", ""),
)
_SIGNS = f"(?:[^A-Za-z]|{_CURRENCY})*"
_PERHAPS = f"^{_SIGNS}[0-9０-９][^A-Za-z]*(?:[eEKkMmBb]n?)?{_SIGNS}$"
_CODE = "^0[0-9]+$|^-?[0-9]{17,}$"  # a float would lose the zeros of one, or the last digits


def _pattern(decimal: str, group: str) -> str:
    grouped = rf"[1-9][0-9]{{0,2}}(?:[{group}{_GROUPERS}][0-9]{{3}})+"
    indian = rf"[1-9][0-9]?(?:[{group}][0-9]{{2}})+[{group}][0-9]{{3}}"
    fraction = f"(?:[{decimal}][0-9]*)?"
    plain = f"(?:[0-9]+{fraction}|[{decimal}][0-9]+)(?:[eE][-+]?[0-9]+)?"
    return f"^[-+]?(?:{plain}|(?:{grouped}|{indian}){fraction})$"


def tidied(cells: pa.Array) -> pa.Array:
    """Trimmed, and without the apostrophe by which a spreadsheet keeps a cell as text."""
    cells = pc.utf8_trim_whitespace(cells)
    if pc.any(pc.starts_with(cells, "'")).as_py():
        return pc.replace_substring_regex(cells, "(?s)^'([-=+@].*|[0-9][-0-9.,/:%eE ]*)$", r"\1")
    return cells


def numerals_of(cells: pa.Array) -> Numerals:
    """For cells that have been tidied. One look sets aside those that are plainly words."""
    found, may_be = Numerals.none(len(cells)), matches(cells, _PERHAPS)
    if may_be.any():
        for whole, part in zip(found, _parsed(cells.filter(may_be)), strict=True):
            whole[may_be] = part
    return found


def read_strings(strings: list[str]) -> tuple[Array, Numerals]:
    """Tidied, and as numbers."""
    cells = tidied(pa.array(strings, pa.string()))
    return cells.to_numpy(zero_copy_only=False), numerals_of(cells)


def _parsed(cells: pa.Array) -> Numerals:
    found, powers = Numerals.none(len(cells)), np.zeros(len(cells), int)
    found.is_code[:] = matches(cells, _CODE)
    if matches(cells, "[^-+0-9.,eE]|[-+]$").any():
        cells = pc.if_else(matches(cells, "[０-９]"), pc.utf8_normalize(cells, "NFKC"), cells)
        found.side[matches(cells, _BELOW)], found.side[matches(cells, _ABOVE)] = -1, 1
        found.side[matches(cells, "^[<>][^=]")] *= STRICT
        units = pc.struct_field(pc.extract_regex(cells, f"(?P<unit>%|{_CURRENCY})"), 0)
        found.unit[:] = pc.index_in(units, pa.array(UNITS)).fill_null(0).to_numpy()
        for pattern, replacement in _UNDRESSING:
            cells = pc.replace_substring_regex(cells, pattern, replacement)
        cells, powers = _without_multiples(cells, found.unit > 1)
        powers -= 2 * (found.unit == 1)  # 5% is 0.05, as a workbook stores it
    for values, decimal, group in (found.point, ".", ","), (found.comma, ",", "."):
        fits = matches(cells, _pattern(decimal, group))
        digits = pc.replace_substring_regex(cells.filter(fits), f"[{group}{_GROUPERS}]", "")
        values[fits] = _scaled(pc.replace_substring(digits, decimal, "."), powers[fits])
    return found


def numbers_among(cells: Iterable[str]) -> tuple[set[str], set[str]]:
    """The tidy cells that are numbers, and those that are bounds such as <5."""
    distinct = pa.array(list(set(cells)), pa.string())
    found = numerals_of(distinct)
    exact, bounds = found.is_number & (found.side == 0), found.is_number & (found.side != 0)
    return set(distinct.filter(exact).to_pylist()), set(distinct.filter(bounds).to_pylist())


def matches(cells: pa.Array, pattern: str) -> Array:
    return _flags(pc.match_substring_regex(cells, pattern))


def _flags(booleans: pa.Array) -> Array:
    return booleans.to_numpy(zero_copy_only=False)


def _without_multiples(cells: pa.Array, is_money: Array) -> tuple[pa.Array, Array]:
    """13.9M as 13.9, and the power of ten that it stood for."""
    powers = np.zeros(len(cells), int)
    if not matches(cells, "[KkMmBb]n?$").any():
        return cells, powers
    for power, (bare, of_money) in _MULTIPLES.items():
        powers[matches(cells, f"[0-9]{bare}$")] = power
        powers[is_money & matches(cells, f"[0-9]{_SPACE}?{of_money}$")] = power
    digits = pc.replace_substring_regex(cells, f"{_SPACE}?[A-Za-z]+$", "")
    return pc.if_else(powers > 0, digits, cells), powers


def _scaled(digits: pa.Array, powers: Array) -> Array:
    """As an exponent, a power rounds only once: 45.2% is then the float that 0.452 is."""
    if not powers.any():
        return digits.cast(pa.float64()).to_numpy()
    has_exponent = matches(digits, "[eE]")
    joined = pc.binary_join_element_wise(digits, pa.array(powers).cast(pa.string()), "e")
    values = pc.if_else(has_exponent, digits, joined).cast(pa.float64()).to_numpy()
    return values * 10.0 ** (powers * has_exponent)
