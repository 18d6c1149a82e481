"""Arguments that several commands share. Like `app`, this loads no numeric library."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

Table = Annotated[
    str,
    Argument(
        help="CSV, TSV, gzipped text, xlsx, .npy, Parquet or a folder of it; - is standard input."
    ),
]
Model = Annotated[Path, Argument(help="A saved model.")]
Columns = Annotated[
    list[str] | None, Option(metavar="A,B,…", help="The columns to use.", show_default="all")
]
Ignore = Annotated[list[str] | None, Option(metavar="A,B,…", help="Columns not to use.")]
Weights = Annotated[str | None, Option(metavar="COLUMN", help="How much each row counts.")]
Seed = Annotated[int, Option(min=0, metavar="N", help="The same seed gives the same result.")]
SaveTo = Annotated[Path | None, Option("--model", metavar="FILE", help="Save the model here.")]
Output = Annotated[
    Path | None,
    Option("--output", "-o", metavar="FILE", help="A .csv, .tsv, .csv.gz or .parquet file."),
]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Fit on this Dask cluster.")]
Checkpoint = Annotated[
    Path | None, Option(metavar="FOLDER", help="Note progress here, and resume from it.")
]
Device = Annotated[str | None, Option(metavar="NAME", help="A PyTorch device, such as cuda.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Verbatim = Annotated[
    bool, Option("--verbatim", help="Put no apostrophe before cells that a spreadsheet would run.")
]


class Mark(StrEnum):
    point = "point"
    comma = "comma"


def _reading(metavar: str | None, text: str, *names: str, **more: Any) -> Any:
    return Option(*names, metavar=metavar, help=text, rich_help_panel="Reading tables", **more)


@dataclass(frozen=True)
class ReadingOptions:
    missing: Annotated[
        list[str] | None, _reading("[COLUMN=]VALUE", "A value that stands for a gap. Repeatable.")
    ] = None
    not_missing: Annotated[
        list[str] | None, _reading("WORD", "A word, such as NA, that is a category here.")
    ] = None
    separator: Annotated[
        str | None,
        _reading("CHARACTER", "Between cells: also tab, or tabs or spaces for runs of them."),
    ] = None
    decimal: Annotated[Mark | None, _reading(None, "What 1,234 and 1.234 have in them.")] = None
    encoding: Annotated[str | None, _reading("NAME", "Such as cp1251 or shift_jis.")] = None
    header_row: Annotated[
        int | None, _reading("N", "The line with the names; 0 if there is none.", min=0)
    ] = None
    sheet: Annotated[str | None, _reading("NAME", "The sheet of a workbook.")] = None
    no_quotes: Annotated[bool, _reading(None, 'Take " as any other character.', "--no-quotes")] = (
        False
    )
    keep_case: Annotated[
        bool, _reading(None, "Tell yes from Yes, and 1 from 1.0.", "--keep-case")
    ] = False
    keep_totals: Annotated[
        bool, _reading(None, "Keep last rows that sum up the others.", "--keep-totals")
    ] = False


def reads_tables(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command an option for each field of its `reading` argument."""
    fields, signature = inspect.signature(ReadingOptions).parameters, inspect.signature(command)

    @functools.wraps(command)
    def call(**given: Any) -> None:
        command(reading=ReadingOptions(**{name: given.pop(name) for name in fields}), **given)

    parameters = [
        p for p in (*signature.parameters.values(), *fields.values()) if p.name != "reading"
    ]
    call.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    call.__annotations__ = {p.name: p.annotation for p in parameters}
    return call
