"""dualflat fit --response"""

from pathlib import Path
from typing import Any

from dualflat.cli import messages
from dualflat.cli.chosen import Chosen
from dualflat.cli.fitting import family_named, given_families, odds_of, of_group, read_as, save_to
from dualflat.data.inference import CATEGORY, TERM
from dualflat.data.learning import Wanted
from dualflat.data.words import spelled
from dualflat.estimators.regressor import ALIASES, MixtureRegressor
from dualflat.tables.coefficients import RegressionSummary
from dualflat.tables.columns import Column
from dualflat.tables.regression import exposure_in


def fitted(
    chosen: Chosen,
    k: int | str,
    families: list[str],
    offset: str | None,
    settings: dict[str, Any],
    client: Any,
) -> MixtureRegressor:
    given = {
        role: names if role == "covariates" else _lone(role, names)
        for role, names in chosen.roles.items()
    }
    y, (text, own) = str(given.pop("response")), given_families(chosen, families)
    text = own.pop(y, text)
    if any(kind != "categorical" or name not in chosen.used for name, kind in own.items()):
        raise ValueError("with --response, --family takes a NAME, or PREDICTOR=categorical")
    if exposure_in(offset):
        given["offset"] = f"log({given['offset']})"
    family = text if text.lower() in ALIASES else family_named(text)
    chosen.load(Wanted(TERM, dict.fromkeys(own, CATEGORY), weight_type=settings["weight_type"]))
    chosen.leave_out_identifiers()
    for field in chosen.values.schema.select(chosen.columns).fields:
        if len(field.levels) == 1:
            chosen.leave_out(field.name, "constant")
    chosen.tell(of_left_out=False)
    model = MixtureRegressor(k, family, predictors=chosen.columns, **settings)
    X, weights = chosen.rows(client)
    with messages.working("fitting"), chosen.located(client):
        model.fit(X, y, weights, **given)
    return model


def _lone(role: str, names: list[str]) -> str:
    if len(names) > 1:
        raise ValueError(f"--{role} takes one column, not {len(names)}")
    return names[0]


def conclude(
    chosen: Chosen,
    model: MixtureRegressor,
    model_path: Path | None,
    report_path: Path | None,
    shows_rows: bool,
    as_json: bool,
) -> None:
    summary, fields = model.summary(), model.schema_.used
    reasons = (
        f"{len(f.levels)} categories, against {spelled(f.levels[0])!r}" if f.levels else "a number"
        for f in fields
    )
    columns = read_as(
        chosen, [Column(f.name, "predictor", why) for f, why in zip(fields, reasons, strict=True)]
    )
    if model.family == "auto":
        summary.notes.append("The response's values chose its family; --family names another")
    save_to(model_path, model)
    if report_path is not None:
        from dualflat.cli import report

        report.write(
            report_path, report.of_regressions, chosen, model, summary, columns, shows_rows
        )
    if as_json:
        return messages.show_json(_document(model, summary, columns))
    messages.show("Columns", [["name", "read as", "why"], *columns], left=3)
    for title, rows in summary.tables().items():
        messages.show(title, rows)
    messages.say(f"- {note}." for note in summary.notes)


def _document(
    model: MixtureRegressor, summary: RegressionSummary, columns: list[list[str]]
) -> dict[str, Any]:
    def group(j: int) -> dict[str, Any]:
        found = {
            "component": j,
            "share": summary.weights.value[j],
            "share_stderr": summary.weights.stderr[j],
        }
        for name in "coefficients", "zero_coefficients", "parameters":
            if own := getattr(summary, name):
                found |= {name: of_group(j, own, 0), f"{name}_stderr": of_group(j, own, 1)}
        return found | odds_of(j, summary.covariates)

    return {
        "rows": summary.size,
        "columns": [dict(zip(("name", "family", "reason"), row, strict=True)) for row in columns],
        "family": summary.family,
        "link": summary.link,
        "groups": list(map(group, range(model.n_components_))),
        "log_likelihood": summary.log_likelihood,
        "n_parameters": summary.n_parameters,
        "bic": summary.bic,
        "converged": model.converged_,
        "candidates": [candidate._asdict() for candidate in model.candidates_],
        "notes": summary.notes,
    }
