"""dualflat fit"""

import sys
from pathlib import Path
from typing import Any

from dualflat.cli import messages
from dualflat.cli.inputs import Chosen, assignment, value
from dualflat.estimators.mixture_model import MixtureModel
from dualflat.families import Family, registry
from dualflat.io.atomic import replacing
from dualflat.tables.columns import MEASUREMENTS, Column
from dualflat.tables.summary import Estimate, Summary, as_rows

MOST_AUTOMATIC = 1000  # columns


def fitted(
    chosen: Chosen, k: int | str, families: list[str], settings: dict[str, Any], client: Any
) -> MixtureModel:
    sheet, given = chosen.sheet, dict(map(assignment, families))
    family = _family(given.pop(None, "auto"))
    own = dict(zip(sheet.named(list(filter(None, given))), given.values(), strict=True))
    if own and family != "auto":
        raise ValueError("--family takes one family for all columns, or COLUMN=NAME; not both")
    if unused := set(own) - set(chosen.columns):
        raise ValueError(f"--family names {min(unused)!r}, which is not being fitted")
    if family == "auto" and len(chosen.columns) > MOST_AUTOMATIC:
        raise ValueError(
            f"{sheet.name} has {len(chosen.columns):,} columns, and families are chosen for up to "
            f"{MOST_AUTOMATIC:,}; pass --columns, or one --family such as normal"
        )
    chosen.load()
    if family != "auto":
        chosen.keep_numbers()
    model = MixtureModel(
        k,
        family,
        column_families={
            name: text if text in (*MEASUREMENTS, "categorical", "auto") else _family(text)
            for name, text in own.items()
        }
        or None,
        missing_values=sheet.placeholders(chosen.columns) or None,
        verbose=int(sys.stderr.isatty()),
        **settings,
    )
    X, weights = chosen.rows(client)
    model.fit(X, sample_weight=weights)
    return model.set_params(verbose=0)


def conclude(
    chosen: Chosen,
    model: MixtureModel,
    resamples: int,
    model_path: Path | None,
    report_path: Path | None,
    as_json: bool,
) -> None:
    with messages.working("resampling"):
        summary = model.summary(resamples)
    summary.notes[:] = [messages.worded(n) for n in summary.notes if not n.startswith("Left out")]
    described, columns = _described(chosen, model), _columns(chosen, model)
    if described and len(chosen.table) < chosen.sheet.n_rows:
        summary.notes.append(f"Described columns rest on {len(chosen.table):,} of the rows")
    if model_path is not None:
        from dualflat.api.saving import save

        save(model, model_path)
    if report_path is not None:
        from dualflat.cli import report

        with messages.working("drawing"):
            page = report.page(chosen, model, summary, described, columns)
        with replacing(report_path) as file:
            file.write(page.encode(errors="replace"))
    if as_json:
        return messages.show_json(_document(model, summary, described, columns))
    messages.show("Columns", [["name", "read as", "why"], *columns], left=3)
    messages.show(summary.title, summary.table())
    if described:
        messages.show("Described, and not fitted", [summary.table()[0], *as_rows(described)])
    messages.say(f"- {note}." for note in summary.notes)


def _family(text: str) -> Family | str:
    """A name, and after a colon what the family is called with: binomial:12, gaussian:diag."""
    name, _, argument = text.lower().replace("-", "_").partition(":")
    kind = registry.class_named(name)
    if name != "auto" and kind is None:
        raise ValueError(f"there is no family {name!r}, only {', '.join(registry.names())}")
    if kind is None:
        return name
    try:
        return kind(value(argument)) if argument else registry.as_family(name).name  # type: ignore[call-arg]
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"--family {text} is incomplete or wrong; a setting follows a colon, as in binomial:12 "
            f"({error})"
        ) from None


def _described(chosen: Chosen, model: MixtureModel) -> dict[Any, Estimate]:
    if not chosen.described:
        return {}
    X, extra = chosen.table.select(chosen.columns), chosen.table.select(chosen.described)
    return model.describe(X, extra, chosen.sample_weight)


def _columns(chosen: Chosen, model: MixtureModel) -> list[list[str]]:
    """The name, family and reason of each of the table's columns."""
    found = {
        name: Column(name, model.mixture_.family.factor.name, "as given") for name in chosen.columns
    }
    found |= {column.name: column for column in model.columns_}
    found |= {name: Column(name, None, reason) for name, reason in chosen.left_out.items()}
    found |= {name: Column(name, "described", "as given") for name in chosen.described}
    if chosen.weights is not None:
        found[chosen.weights] = Column(chosen.weights, "weights", "as given")
    columns = [found.get(name, Column(name, None, "not chosen")) for name in chosen.sheet.names]
    return [
        [
            c.name,
            str(getattr(c.family, "name", c.family or "left out")),
            c.reason + _gaps(chosen, c.name),
        ]
        for c in columns
    ]


def _gaps(chosen: Chosen, name: str) -> str:
    share = chosen.table[name].null_count / len(chosen.table) if name in chosen.columns else 0
    return f"; {100 * share:.2g}% missing" * (0 < share < 0.995)


def _document(
    model: MixtureModel, summary: Summary, described: dict[Any, Estimate], columns: list[list[str]]
) -> dict[str, Any]:
    def of_group(j: int, profile: dict[Any, Estimate], part: int) -> dict[Any, Any]:
        return {
            name: dict(zip(found.levels, found[part][j], strict=True))
            if found.levels
            else found[part][j]
            for name, found in profile.items()
        }

    return {
        "rows": summary.size,
        "columns": [dict(zip(("name", "family", "reason"), row, strict=True)) for row in columns],
        "groups": [
            {
                "component": j,
                "share": summary.weights.value[j],
                "share_stderr": summary.weights.stderr[j],
                "rows": summary.counts[j],
                "stability": summary.stability[j],
                "profile": of_group(j, summary.profile | described, 0),
                "profile_stderr": of_group(j, summary.profile | described, 1),
            }
            for j in range(model.n_components_)
        ],
        "background": summary.background,
        "p_value": summary.p_value,
        "converged": model.converged_,
        "candidates": [candidate._asdict() for candidate in model.candidates_],
        "notes": summary.notes,
    }
