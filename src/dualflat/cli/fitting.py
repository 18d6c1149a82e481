"""dualflat fit"""

import inspect
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dualflat.cli import messages
from dualflat.cli.chosen import Chosen
from dualflat.cli.inputs import assignment, surveyed, value
from dualflat.cli.labels import KnownGroups
from dualflat.data.inference import ANY, CATEGORY
from dualflat.data.learning import Wanted
from dualflat.data.schema import Values
from dualflat.estimators.mixture_model import MixtureModel
from dualflat.families import Family, registry
from dualflat.families.forms import MCLUST
from dualflat.tables.cells import Estimate, odds_ratios, odds_table
from dualflat.tables.columns import MEASUREMENTS, Column
from dualflat.tables.inference import wanted_for
from dualflat.tables.naming import names_of
from dualflat.tables.summary import Summary

MOST_AUTOMATIC = 1000  # columns
_CODES = {code.lower(): code for code in MCLUST}


def fitted(
    chosen: Chosen,
    k: int | str,
    families: list[str],
    known: KnownGroups | None,
    settings: dict[str, Any],
    client: Any,
) -> MixtureModel:
    usual, own = given_families(chosen, families)
    sheet, family = chosen.sheet, family_named(usual)
    codes = {
        name: CATEGORY
        for name in (*chosen.beside, *chosen.described)
        if own.get(name) == "categorical"
    }
    own = {name: text for name, text in own.items() if name not in codes}
    chosen.kinds |= codes
    if own and family != "auto":
        raise ValueError("--family takes one family for all columns, or COLUMN=NAME; not both")
    if unused := set(own) - set(chosen.columns):
        raise ValueError(f"--family names {min(unused)!r}, which is not being fitted")
    if family == "auto" and len(chosen.columns) > MOST_AUTOMATIC:
        raise ValueError(
            f"{sheet.name} has {len(chosen.columns):,} columns, and families are chosen for up to "
            f"{MOST_AUTOMATIC:,}; pass --columns, or one --family such as normal"
        )
    overrides = {
        name: text if text in (*MEASUREMENTS, "categorical", "auto") else family_named(text)
        for name, text in own.items()
    }
    if family == "categorical" and (mixed := _with_categories(chosen)):
        family, overrides = "auto", dict.fromkeys(mixed, "categorical")
    if family == "auto":
        chosen.load(wanted_for(overrides, None, settings["weight_type"]))
        overrides = _against_identifiers(chosen) | overrides
    else:
        chosen.load_numbers(takes_intervals=True)
    chosen.tell(of_left_out=False)
    fields = chosen.values.schema.select(chosen.columns).fields
    model = MixtureModel(
        k,
        family,
        column_families=overrides or None,
        missing_values={f.name: list(f.placeholders) for f in fields if f.placeholders} or None,
        **settings,
    )
    X, weights = chosen.rows(client)
    # In memory, rows of totals may have been dropped from the end.
    labels = known and known.labels[: len(X) if isinstance(X, Values) else None]
    with messages.working("fitting"), chosen.located(client):
        model.fit(
            X, sample_weight=weights, labels=labels, covariates=chosen.roles.get("covariates")
        )
    for column in model.columns_ if chosen.is_explicit else ():
        if column.family is None:
            chosen.leave_out(column.name, column.reason)
    return model


def _with_categories(chosen: Chosen) -> list[str]:
    """The columns that --family categorical is for, if some are not just codes, as "3+" is not."""
    fields = surveyed(chosen.sheet, chosen.columns, Wanted(ANY))[0].used
    return [f.name for f in fields] if any(f.kind == "category" for f in fields) else []


def _against_identifiers(chosen: Chosen) -> dict[str, Any]:
    """A column that --columns names is fitted, even if it looks like an identifier."""
    names = chosen.columns if chosen.is_explicit else ()
    return {name: "gaussian" for name in names if chosen.what_it_names(name)}


class Wishes(NamedTuple):
    """What is to be made of a fit."""

    resamples: int
    test_sizes: bool
    names: dict[int, str]  # for some of the groups
    model: Path | None
    report: Path | None
    shows_rows: bool
    as_json: bool


def given_names(texts: list[str]) -> dict[int, str]:
    pairs = [text.partition("=") for text in texts]
    for text, (number, _, name) in zip(texts, pairs, strict=True):
        if not (number.strip().isdecimal() and name.strip()):
            raise ValueError(
                f"--name takes a group's number and its name, as in 0=Regulars, not {text!r}"
            )
    return {int(number): name.strip() for number, _, name in pairs}


def conclude(
    chosen: Chosen, model: MixtureModel, known: KnownGroups | None, wishes: Wishes
) -> None:
    with messages.working("resampling"):
        summary = model.summary(wishes.resamples, test_sizes=wishes.test_sizes)
    given = (known.names if known else {}) | wishes.names
    names = [given.get(j, name) for j, name in enumerate(names_of(summary))]
    if unused := [str(j) for j in wishes.names if j >= len(names)]:
        messages.notify(
            f"--name {', '.join(unused)} is not used, as the groups are 0 to {len(names) - 1}",
            kind="warning",
        )
    summary.notes[:] = [messages.worded(n) for n in summary.notes if not n.startswith("Left out")]
    summary.notes.extend([known.note] if known else [])
    described, columns = _described(chosen, model), read_as(chosen, _fitted_columns(chosen, model))
    if described and len(chosen.values) < chosen.sheet.n_rows:
        summary.notes.append(f"Described columns rest on {len(chosen.values):,} of the rows")
    save_to(wishes.model, model)
    if wishes.report is not None:
        from dualflat.cli import group_report, report

        more = summary, names, described, columns, wishes.shows_rows
        report.write(wishes.report, group_report.contents, chosen, model, *more)
    if wishes.as_json:
        return messages.show_json(_document(model, summary, names, described, columns, known))
    messages.show("Columns", [["name", "read as", "why"], *columns], left=3)
    messages.show(summary.title, table := summary.table())
    if len(names) > 1:
        messages.say([*(f"group {j}: {name}" for j, name in enumerate(names)), ""])
    for title, rows in odds_table(summary.covariates).items():
        messages.show(title, rows)
    if described:
        messages.show("Described, and not fitted", [table[0], *summary.rows_of(described)])
    for title, rows in summary.sizes.tables().items():
        messages.show(title, rows)
    messages.say(f"- {note}." for note in summary.notes)


def save_to(path: Path | None, model: Any) -> None:
    if path is not None:
        from dualflat.api.saving import save

        save(model, path)


def given_families(chosen: Chosen, families: list[str]) -> tuple[str, dict[str, str]]:
    """What --family says of every column, and of each that it names."""
    given = dict(map(assignment, families))
    usual = given.pop(None, "auto")
    names = chosen.sheet.named(list(filter(None, given)))
    return usual, dict(zip(names, given.values(), strict=True))


def family_named(text: str) -> Family | str:
    """A name, and after colons what the family is called with: binomial:12, student_t:diag:4."""
    name, _, argument = text.lower().replace("-", "_").partition(":")
    kind = registry.class_named(name)
    if name != "auto" and kind is None:
        raise ValueError(f"there is no family {name!r}, only {', '.join(registry.names())}")
    if kind is None:
        return name
    try:
        return _called(kind, argument.split(":")) if argument else registry.as_family(name).name
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"--family {text} is incomplete or wrong; a setting follows a colon, as in binomial:12 "
            f"({error})"
        ) from None


def listed_forms(text: str) -> list[str] | str:
    names = [name.strip().lower() for name in text.split(",")]
    return "mclust" if names == ["mclust"] else [_CODES.get(name, name) for name in names]


def _called(kind: Any, settings: list[str]) -> Family:
    """An empty setting keeps its default, as df does in student_t:low_rank::8."""
    names = inspect.signature(kind).bind(*settings).arguments
    return kind(**{name: _CODES.get(text) or value(text) for name, text in names.items() if text})


def _described(chosen: Chosen, model: MixtureModel) -> dict[Any, Estimate]:
    if not chosen.described:
        return {}
    X, extra = chosen.values.select(chosen.columns), chosen.values.select(chosen.described)
    return model.describe(X, extra, chosen.sample_weight)


def _fitted_columns(chosen: Chosen, model: MixtureModel) -> list[Column]:
    name = model.mixture_.family.factor.name
    return model.columns_ or [Column(own, name, "as given") for own in chosen.columns]


def read_as(chosen: Chosen, fitted: list[Column]) -> list[list[str]]:
    """The name, family and reason of each of the table's columns that is not ignored."""
    found = {column.name: column for column in fitted}
    found |= {name: Column(name, None, reason) for name, reason in chosen.left_out.items()}
    found |= {name: Column(name, "described", "as given") for name in chosen.described}
    for role, names in chosen.roles.items():
        part = "covariate" if role == "covariates" else role
        for own in names:
            also = f"{found[own].family} and " if own in found else ""
            found[own] = Column(own, also + part, "as given")
    for name, role in (chosen.weights, "weights"), (chosen.labels, "labels"):
        found |= {} if name is None else {name: Column(name, role, "as given")}
    for name in set(chosen.sheet.names) - found.keys():
        found[name] = Column(
            name, None, "not chosen" if name in chosen.sheet.features else "an index"
        )
    columns = [found[name] for name in chosen.sheet.names if name not in chosen.ignored]
    return [
        [
            c.name,
            str(getattr(c.family, "name", c.family or "left out")),
            c.reason + _gaps(chosen, c),
        ]
        for c in columns
    ]


def _gaps(chosen: Chosen, column: Column) -> str:
    if column.family is None or column.name in (chosen.weights, chosen.labels):
        return ""
    count = np.count_nonzero(~chosen.values.is_known(column.name))
    of_all = f" of a sample of {len(chosen.values):,}" * (len(chosen.values) < chosen.sheet.n_rows)
    return f"; {count:,}{of_all} missing ({count / len(chosen.values):.1%})" if count else ""


def of_group(j: int, profile: dict[Any, Estimate], part: int) -> dict[Any, Any]:
    """Its values, or for `part` 1 their standard errors."""
    return {
        name: dict(zip(found.levels, found[part][j], strict=True))
        if found.levels
        else found[part][j]
        for name, found in profile.items()
    }


def odds_of(j: int, covariates: dict[str, Estimate]) -> dict[str, Any]:
    ratios = {name: odds_ratios(*own[:2])[0, j] for name, own in list(covariates.items())[1:]}
    found = {
        "covariates": of_group(j, covariates, 0),
        "covariates_stderr": of_group(j, covariates, 1),
        "odds_ratios": ratios,
    }
    return found if covariates else {}


def _document(
    model: MixtureModel,
    summary: Summary,
    names: list[str],
    described: dict[Any, Estimate],
    columns: list[list[str]],
    known: KnownGroups | None,
) -> dict[str, Any]:
    return {
        "rows": summary.size,
        "columns": [dict(zip(("name", "family", "reason"), row, strict=True)) for row in columns],
        "groups": [
            {
                "component": j,
                "name": names[j],
                "label": known and known.names.get(j),
                "share": summary.weights.value[j],
                "share_stderr": summary.weights.stderr[j],
                "rows": summary.counts[j],
                "stability": summary.stability[j],
                "profile": of_group(j, summary.profile | described, 0),
                "profile_stderr": of_group(j, summary.profile | described, 1),
                "sd": {name: own.sd[j] for name, own in summary.spreads.items()},
                "median": {name: own.median[j] for name, own in summary.spreads.items()},
                **odds_of(j, summary.covariates),
            }
            for j in range(model.n_components_)
        ],
        "model": summary.model,
        "component_groups": model.component_groups_,
        "background": summary.background,
        "log_likelihood": model.log_likelihood_,
        "n_parameters": model.n_parameters_,
        "p_value": summary.p_value,
        "p_values": summary.sizes.p_values,
        "converged": model.converged_,
        "candidates": [candidate._asdict() for candidate in model.candidates_],
        "notes": summary.notes,
    }
