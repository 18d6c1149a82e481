"""The commands and their arguments. Each imports what does its work, so that --help is quick."""

import gc
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import dualflat
from dualflat.cli import options as o
from dualflat.cli.messages import explained

app = typer.Typer(
    help="Find groups in a table, and label, sample and compare with them.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def main() -> None:
    gc.set_threshold(700_000)  # most of a small job is imports, which leave no garbage
    try:
        with explained():
            app(prog_name="dualflat")
    finally:
        gc.freeze()  # or Python would spend longer on leaving than a small fit takes


def _version(is_asked: bool) -> None:
    if is_asked:
        print(f"dualflat {dualflat.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, Option("--version", callback=_version, help="Print the version.")
    ] = False,
) -> None:
    pass


@app.command()
@o.reads_tables
def fit(
    reading: o.ReadingOptions,
    table: o.Table,
    k: Annotated[
        int | None, Option("-k", min=1, metavar="N", help="Groups.", show_default="chosen")
    ] = None,
    family: Annotated[
        list[str] | None,
        Option(
            metavar="[COLUMN=]NAME",
            help="One family for all numeric columns, such as poisson or binomial:12; or "
            "one column's; or that of --response. Repeatable.",
            show_default="read from each column",
        ),
    ] = None,
    columns: o.Columns = None,
    ignore: o.Ignore = None,
    describe: Annotated[
        list[str] | None, Option(metavar="A,B,…", help="Columns to profile without fitting them.")
    ] = None,
    forms: Annotated[
        str | None,
        Option(
            metavar="A,B,…|mclust",
            help="The covariance forms to choose among, such as pooled or VEV.",
            show_default="pooled",
        ),
    ] = None,
    labels: Annotated[
        str | None,
        Option(metavar="COLUMN", help="Each row's group, and blank where it is unknown."),
    ] = None,
    response: Annotated[
        str | None,
        Option(metavar="COLUMN", help="Fit regressions of this column on the others."),
    ] = None,
    offset: Annotated[
        str | None,
        Option(metavar="COLUMN|log(COLUMN)", help="Is added to the regressions' linear predictor."),
    ] = None,
    trials: Annotated[
        str | None, Option(metavar="COLUMN", help="Each row's trials, for a binomial response.")
    ] = None,
    covariates: Annotated[
        list[str] | None,
        Option(metavar="A,B,…", help="Columns on which the groups' shares depend."),
    ] = None,
    weights: o.Weights = None,
    weight_type: Annotated[
        str,
        Option(metavar="auto|frequency|sampling", help="auto takes whole numbers as frequencies."),
    ] = "auto",
    max_k: Annotated[int, Option(min=1, metavar="N", help="The most groups to try.")] = 10,
    criterion: Annotated[
        str,
        Option(metavar="auto|bic|icl", help="With bic or icl, each component is a group."),
    ] = "auto",
    test_sizes: Annotated[
        bool, Option("--test-sizes", help="Test every size against one fewer, by a bootstrap.")
    ] = False,
    name: Annotated[
        list[str] | None, Option(metavar="N=NAME", help="Call a group so. Repeatable.")
    ] = None,
    resamples: Annotated[
        int | None,
        Option(
            min=0,
            metavar="N",
            help="For standard errors and stability: 0, or 20 or more.",
            show_default="50 with --report or --test-sizes, else 0",
        ),
    ] = None,
    seed: o.Seed = 0,
    model: o.SaveTo = None,
    report: Annotated[Path | None, Option(metavar="FILE.html", help="Write a report here.")] = None,
    show_rows: Annotated[
        bool, Option("--show-rows", help="Let the report show the cells of unusual rows.")
    ] = False,
    json: o.Json = False,
    scheduler: o.Scheduler = None,
    checkpoint: o.Checkpoint = None,
    device: o.Device = None,
) -> None:
    """Find the groups in a table, and print the size and profile of each."""
    from dualflat.cli import fitting, inputs, regressing
    from dualflat.cli.chosen import Chosen
    from dualflat.cli.labels import KnownGroups
    from dualflat.tables.regression import exposure_in

    inputs.check_outputs([model, report], [table])
    if resamples is not None and 0 < resamples < 20:
        raise typer.BadParameter("it must be 0, or 20 or more", param_hint="--resamples")
    if weight_type != "auto" and weights is None:
        raise typer.BadParameter("it needs --weights", param_hint="--weight-type")
    if show_rows and report is None:
        raise typer.BadParameter("it needs --report", param_hint="--show-rows")
    if test_sizes and (k is not None or resamples == 0):
        raise typer.BadParameter("it needs resamples, and no -k", param_hint="--test-sizes")
    names = fitting.given_names(name or [])
    of_regressions = {"--offset": offset, "--trials": trials}
    of_mixtures = {
        "--describe": describe,
        "--labels": labels,
        "--forms": forms,
        "--resamples": resamples,
        "--test-sizes": test_sizes or None,
        "--name": name,
    }
    for flag, value in (of_regressions if response is None else of_mixtures).items():
        if value is not None:
            verb = "needs" if response is None else "does not go with"
            raise typer.BadParameter(f"it {verb} --response", param_hint=flag)
    lone = {"response": response, "offset": exposure_in(offset) or offset, "trials": trials}
    roles = {role: [own] for role, own in lone.items() if own} | {"covariates": covariates or []}
    chosen = Chosen(table, reading, columns, ignore, weights, describe, labels, roles)
    settings: dict[str, Any] = {
        "max_components": max_k,
        "criterion": criterion.lower(),
        "weight_type": weight_type,
        "random_state": seed,
        "checkpoint": checkpoint,
        "device": device,
    }
    if response is not None:
        with inputs.connected(scheduler) as client:
            regressor = regressing.fitted(
                chosen, k or "auto", family or [], offset, settings, client
            )
        return regressing.conclude(chosen, regressor, model, report, show_rows, json)
    known = None if chosen.labels is None else KnownGroups.of(chosen.sheet, chosen.labels, k)
    settings["covariance_forms"] = forms and fitting.listed_forms(forms)
    with inputs.connected(scheduler) as client:
        estimator = fitting.fitted(chosen, k or "auto", family or [], known, settings, client)
    count = 50 * (report is not None or test_sizes) if resamples is None else resamples
    wishes = fitting.Wishes(count, test_sizes, names, model, report, show_rows, json)
    fitting.conclude(chosen, estimator, known, wishes)


@app.command()
@o.reads_tables
def predict(
    reading: o.ReadingOptions,
    model: o.Model,
    table: o.Table,
    output: o.Output = None,
    fill: Annotated[bool, Option("--fill", help="Fill gaps with their expected values.")] = False,
    probabilities: Annotated[
        bool, Option("--probabilities", help="Add a column for each group's probability.")
    ] = False,
    verbatim: o.Verbatim = False,
    device: o.Device = None,
) -> None:
    """Give a table's rows back, each with its group and how likely it is."""
    from dualflat.cli import inputs, predicting

    inputs.check_outputs([output], [model, table], output)
    predicting.predict(model, table, reading, output, fill, probabilities, verbatim, device)


@app.command()
def sample(
    model: o.Model,
    n: Annotated[int, Option("-n", min=1, metavar="N", help="Rows.")] = 1000,
    output: o.Output = None,
    seed: o.Seed = 0,
    verbatim: o.Verbatim = False,
) -> None:
    """Draw new rows from a model."""
    from dualflat.cli import inputs, models

    inputs.check_outputs([output], [model], output)
    models.sample(model, n, output, seed, verbatim)


@app.command()
def simplify(
    model: o.Model,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="Save the result here.")],
    k: Annotated[int | None, Option("-k", min=1, metavar="N", help="Components to keep.")] = None,
    max_kl: Annotated[
        float | None, Option(min=0, metavar="NATS", help="Or the most to lose.")
    ] = None,
    seed: o.Seed = 0,
    json: o.Json = False,
) -> None:
    """Reduce a model to fewer components."""
    from dualflat.cli import inputs, models

    if (k is None) == (max_kl is None):
        raise typer.BadParameter("give one of them", param_hint="-k or --max-kl")
    inputs.check_outputs([output], [model])
    models.simplify(model, output, k, max_kl, seed, json)


@app.command()
def compare(first: o.Model, second: o.Model, seed: o.Seed = 0, json: o.Json = False) -> None:
    """Say how far apart two models of the same columns are, and which groups match."""
    from dualflat.cli import models

    models.compare(first, second, seed, json)


@app.command()
@o.reads_tables
def cluster(
    reading: o.ReadingOptions,
    table: o.Table,
    k: Annotated[int, Option("-k", min=1, metavar="N", help="Clusters.")],
    divergence: Annotated[
        str, Option(metavar="NAME", help="Such as kl, itakura_saito, jensen_shannon or cosine.")
    ] = "squared_euclidean",
    side: Annotated[
        str, Option(metavar="right|left|symmetric", help="The centre's slot.")
    ] = "auto",
    parameter: Annotated[
        list[str] | None, Option(metavar="NAME=VALUE", help="Of the divergence, such as beta=1.5.")
    ] = None,
    standardise: Annotated[
        bool,
        Option(
            "--standardise",
            "--standardize",
            help="Measure each column in its own standard deviations.",
        ),
    ] = False,
    columns: o.Columns = None,
    ignore: o.Ignore = None,
    weights: o.Weights = None,
    seed: o.Seed = 0,
    model: o.SaveTo = None,
    output: o.Output = None,
    verbatim: o.Verbatim = False,
    json: o.Json = False,
    scheduler: o.Scheduler = None,
    checkpoint: o.Checkpoint = None,
    device: o.Device = None,
) -> None:
    """k-means under a divergence. It prints the centres, and -o gets each row's cluster."""
    from dualflat.cli import clustering, inputs
    from dualflat.cli.chosen import Chosen

    inputs.check_outputs([model, output], [table], output)
    if standardise and (parameter or divergence.replace("-", "_") != "squared_euclidean"):
        raise typer.BadParameter(
            "it is for the squared Euclidean distance", param_hint="--standardise"
        )
    chosen = Chosen(table, reading, columns, ignore, weights)
    settings = {"side": side, "random_state": seed, "checkpoint": checkpoint, "device": device}
    with inputs.connected(scheduler) as client:
        estimator = clustering.fitted(
            chosen, k, divergence, parameter or [], standardise, settings, client
        )
    clustering.conclude(chosen, estimator, model, output, verbatim, json)


@app.command()
@o.reads_tables
def classify(
    reading: o.ReadingOptions,
    table: o.Table,
    label: Annotated[str, Option(metavar="COLUMN", help="The column of classes.")],
    new: Annotated[
        str | None, Argument(help="A table to label. With none, TABLE is cross-validated.")
    ] = None,
    method: Annotated[
        str,
        Option(
            metavar="NAME", help="local-bda, qda, rda, mixture, knn, means, hknn, dann or svm-knn."
        ),
    ] = "local-bda",
    folds: Annotated[int, Option(min=2, metavar="N", help="Of the cross-validation.")] = 5,
    columns: o.Columns = None,
    ignore: o.Ignore = None,
    seed: o.Seed = 0,
    model: o.SaveTo = None,
    output: o.Output = None,
    verbatim: o.Verbatim = False,
    json: o.Json = False,
) -> None:
    """Train on one table and label another, or cross-validate."""
    from dualflat.cli import classifying, inputs
    from dualflat.cli.chosen import Chosen

    inputs.check_outputs([output, model], [table, new], output)
    lesson = classifying.Lesson(Chosen(table, reading, columns, ignore), label, method)
    if new is None:
        classifying.cross_validate(lesson, folds, seed, output, verbatim, json)
        if model is not None:
            lesson.trained_on_all(model)
    else:
        classifying.label(lesson, inputs.opened(new, reading), output, model, verbatim)


@app.command()
def image(
    photo: Annotated[Path, Argument(help="A PNG, JPEG, TIFF or other image.")],
    output: Annotated[
        Path, Option("--output", "-o", metavar="FOLDER", help="For the pictures and the model.")
    ],
    k: Annotated[int, Option("-k", min=1, max=1024, metavar="N", help="Gaussians.")] = 32,
    patch: Annotated[
        int, Option(min=1, max=8, metavar="N", help="Fit squares of N × N pixels.")
    ] = 1,
    divergence: Annotated[
        str,
        Option(metavar="NAME", help="Of the levels of detail: kl, jeffreys or bhattacharyya."),
    ] = "kl",
    side: Annotated[
        str, Option(metavar="right|left|symmetric", help="A merged Gaussian's slot in KL.")
    ] = "right",
    linkage: Annotated[
        str,
        Option(
            metavar="NAME",
            help="What is merged first: merge_cost, or the minimum, maximum or mean divergence.",
        ),
    ] = "merge_cost",
    seed: o.Seed = 0,
    json: o.Json = False,
) -> None:
    """Fit Gaussians to a picture, and draw it again from them at several levels of detail."""
    from dualflat.cli import image

    image.draw(
        photo, output, k, patch, seed, json, linkage=linkage, divergence=divergence, side=side
    )


@app.command("compile")
def compile_(
    jobs: Annotated[
        int | None, Option(min=1, metavar="N", help="Processes.", show_default="one for each core")
    ] = None,
) -> None:
    """Compile every kernel now, so that no later job waits for one, as in a container image."""
    from dualflat.cli import compiling

    compiling.compile_kernels(jobs or -1)
