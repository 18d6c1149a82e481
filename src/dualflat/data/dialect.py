"""What the user says of a table."""

import codecs
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from dualflat.numeric.messages import InputError, Option

_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
RUNS = {"tabs": "\t", "spaces": " "}  # separators that may be repeated, to align the columns
OF_TEXT, OF_SHEETS = ("separator", "encoding", "quotes"), ("header_row", "sheet")


@dataclass(frozen=True)
class Dialect:
    """None leaves a setting to be worked out. `Chunks` describes them."""

    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header_row: int | None = None
    sheet: str | None = None
    quotes: bool = True
    keep_case: bool = False
    keep_totals: bool = False
    not_missing: Sequence[str] = ()
    missing: Mapping[str | None, Sequence[str]] = field(default_factory=dict)  # None: all columns

    def __post_init__(self) -> None:
        separator = _SEPARATORS.get(self.separator or "", self.separator)
        if separator not in (None, *RUNS) and (
            len(str(separator).encode()) != 1 or str(separator) in '"\r\n'
        ):
            known = "one plain character, or tab, tabs or spaces"
            raise InputError(Option("separator"), f" must be {known}, not {separator!r}")
        if self.decimal not in (None, ".", ","):
            raise InputError(Option("decimal"), f" must be '.' or ',', not {self.decimal!r}")
        try:
            if self.encoding is not None:
                codecs.encode("", self.encoding).decode(self.encoding)
        except (LookupError, TypeError, AttributeError):
            raise InputError(Option("encoding", self.encoding), " is no text encoding") from None
        words = [self.not_missing] if isinstance(self.not_missing, str) else self.not_missing
        object.__setattr__(self, "separator", separator)
        object.__setattr__(self, "not_missing", tuple(words))

    def refuse(self, what: str, *names: str) -> None:
        """Raise if any of these settings was given, since the table is `what` it is."""
        for name in names:
            if getattr(self, name) != getattr(Dialect, name):
                raise InputError(f"{what}, so ", Option(name), " does not apply")
