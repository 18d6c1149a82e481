"""A mixture of any family."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from dualflat.assignments.dirichlet import WEIGHT_PRIORS
from dualflat.data.filling import filled
from dualflat.data.inference import TERM
from dualflat.data.learning import Wanted
from dualflat.data.schema import Values
from dualflat.data.terms import as_columns
from dualflat.emissions.conjugate import Prior
from dualflat.emissions.fixed import Held
from dualflat.engine.rows import Rows
from dualflat.engine.sources import reading
from dualflat.engine.sources.reading import Training
from dualflat.engine.sources.source import Shape as Answer
from dualflat.engine.threads import parallel
from dualflat.estimators import shell
from dualflat.estimators.base import MixtureEstimator
from dualflat.estimators.sources import by_chunk
from dualflat.families import Distribution, Family, Gaussian
from dualflat.families.counts import LEAST_COUNT
from dualflat.families.forms import FORMS, MCLUST
from dualflat.families.registry import as_family
from dualflat.families.student import core_family
from dualflat.fitting.fit import ALGORITHMS, Plan
from dualflat.mixtures.mixture import Mixture, scorer, unchecked_mixture
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array, Seed, as_rng
from dualflat.numeric.messages import InputError, Message, Setting
from dualflat.tables.candidates import Candidate, field_of
from dualflat.tables.cells import Estimate
from dualflat.tables.columns import Column
from dualflat.tables.describing import Describer
from dualflat.tables.encoded import EncodedMixture
from dualflat.tables.fitting import Request, Result
from dualflat.tables.groups import FittedModel, ModelSpec
from dualflat.tables.inference import wanted_for
from dualflat.tables.layout import Layout
from dualflat.tables.profiles import Profiler
from dualflat.tables.resampling import RetainedSample
from dualflat.tables.selection import SizeFit
from dualflat.tables.shapes import PLAIN_SHAPES, Shape
from dualflat.tables.size_table import SizeTable
from dualflat.tables.summary import Summary, summarise
from dualflat.tables.tails import Tails


class MixtureModel(MixtureEstimator):
    """A finite mixture of any family of distributions, for clustering and density estimation.

    With ``family="auto"`` it takes a data frame of numbers, counts and categories, and gives each
    column a suitable distribution. With categorical columns it is a latent class model.

    Parameters
    ----------
    n_components : int or "auto", optional
        The number of components, or under ``family="auto"`` the number of groups. By default it
        is 1, or as many as `init` or the `labels` of `fit` have. "auto" chooses it. For the
        families "auto", "gaussian" and "student_t" it also chooses the covariance form, unless
        the family names one.
    family : Family or str, optional
        The distribution of a component. By default it is "gaussian", or that of `init`. A family
        of one variable, such as "poisson", is applied to each column independently. "auto"
        chooses a family for each column.
    max_components : int, default=10
        The largest number that ``n_components="auto"`` tries.
    criterion : {"auto", "bic", "icl"}, default="auto"
        How the number of components is chosen. Under ``family="auto"``, "auto" compares the
        marginal likelihoods of pooled Gaussians and Student's t, and then joins components that
        overlap into groups. Under any other family it is BIC.
    covariance_forms : list of str or "mclust", optional
        The covariance forms to choose among, in place of the usual ones.
    column_families : dict, optional
        Overrides ``family="auto"`` for some columns. Each value is "gaussian", "log_gaussian",
        "categorical", any family of one variable, or None to leave the column out.
    missing_values : value, list, or dict of those by column, optional
        Placeholders, such as -999, that stand for a missing value.
    background : bool or "auto", default="auto"
        Whether an extra, broad component absorbs outliers. "auto" adds one if `family` or
        `n_components` is "auto".
    weight_type : {"auto", "frequency", "sampling"}, default="auto"
        What `sample_weight` means. "auto" takes whole numbers as frequencies. Sampling weights
        count by their effective sample size, so their scale does not matter.
    weight_prior : {"dirichlet_process", "dirichlet_distribution"}, optional
        A prior on the mixing weights. It makes the fit variational, so that components which are
        not needed are emptied.
    weight_concentration : float or "auto", default="auto"
        The concentration of that prior. A smaller one leaves fewer components in use, and "auto"
        is 1 / n_components.
    prior : Distribution, optional
        The distribution on which each component's conjugate prior is centred. Under a
        `weight_prior` the default is a weak prior, made from all the rows.
    prior_weight : float or "auto", default="auto"
        The number of observations that this prior is worth. "auto" is 1 if `prior` is given.
    algorithm : {"em", "kmle", "hartigan"}, default="em"
        EM maximises the likelihood. k-MLE, in Lloyd's form ("kmle") or Hartigan's, maximises the
        likelihood of the rows together with hard labels.
    init : Mixture, optional
        A single start to fit from. Its components keep their order.
    fixed : str, int, list or dict, optional
        What keeps the value that it has in `init`. It may be "weights", a parameter's name, a
        component's number (for all of its parameters), or a list of those. It may also be a dict
        from a component's number to names, which may include "weight".
    n_init : int or "auto", default="auto"
        The number of independent k-MLE++ starts. "auto" searches, by short runs from many starts
        and then split-and-merge moves.
    max_iter : int or "auto", default="auto"
        The most iterations of a run. "auto" is 1000.
    tol : float or "auto", default="auto"
        A run stops when an iteration changes the mean log-likelihood by less than this. "auto"
        takes a cheap fit to the last digits, and stops a costly one sooner.
    accelerate : bool or "auto", default="auto"
        Whether EM takes longer steps wherever they gain. "auto" does, unless `tol` is 0.
    random_state : int, Generator or RandomState, optional
        Give a number for the same result every time.
    n_jobs : int, optional
        The number of threads, where −1 is every core. By default it is as many as BLAS may use.
        It never changes a result.
    verbose : int, default=0
        1 shows a progress bar on standard error, and 2 also prints every tenth iteration.
    half_life : float, optional
        In `partial_fit`, the number of later rows after which a row counts half as much. By
        default nothing is forgotten.
    checkpoint : path, optional
        A folder in which a long fit records its progress, and from which it resumes.
    device : str or torch.device, optional
        Where rows are fitted and scored, such as "cuda". By default that is where X is. It is not
        saved with the model.

    Attributes
    ----------
    mixture_ : Mixture
        The fitted distribution. With no `init`, its components are in the order of their means
        in one dimension, and otherwise heaviest first.
    n_components_ : int
        The number of groups.
    weights_ : array of shape (n_components,)
        Each group's share of the rows.
    component_groups_ : array of int
        The group of each component of `mixture_`, which may have more than `n_components_`.
    log_likelihood_ : float
        The total over the rows of the fit and their known labels, with weights counted as `bic`
        counts them. It is NaN after `partial_fit`.
    n_parameters_ : int
        The number of estimated parameters, which `aic`, `bic` and `icl` count.
    background_ : float
        The share of the rows that are outliers.
    schema_ : Schema
        How each column is read.
    columns_ : list of Column
        Under ``family="auto"``, each column's `name`, its `family`, and the `reason` for that.
    mixture_columns_ : list
        The names of the columns of `mixture_`, in its order.
    candidates_ : list of Candidate
        The models that "auto" tried, with their criteria.
    at_limit_ : bool
        Whether it chose `max_components`, in which case there may be more groups.
    objective_trace_ : array of shape (n_iter_,)
        The mean log-likelihood (for k-MLE, of rows and labels) at each iteration. It never falls.
    converged_ : bool
        Whether the best run stopped before `max_iter` ran out.
    collapsed_ : boolean array of shape (n_components,)
        Which components have no spread of their own in some direction in which X varies.
    covariate_coef_, covariate_stderr_, covariate_odds_ratios_ : arrays of shape (k, n_terms)
        After a fit with `covariates`, their effects on each component against the first.
        `covariate_names_` has the terms, and `covariate_intercept_` the intercepts.
    n_samples_seen_ : float
        The total weight of the rows that it has learnt from and not forgotten.
    n_iter_, n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    These counts come from two groups, with rates of 2 and 12.

    >>> import numpy as np
    >>> from dualflat import MixtureModel
    >>> counts = np.random.default_rng(0).poisson([2] * 300 + [12] * 100)[:, None]
    >>> model = MixtureModel(2, "poisson", random_state=0).fit(counts)
    >>> model.weights_.round(2)
    array([0.75, 0.25])
    >>> model.predict([[1], [15]])
    array([0, 1])
    """

    _layout: Layout | None = None
    _retained: RetainedSample | None = None
    _tails: Tails | None = None
    _rivals: list[Mixture]
    _sizes: tuple[Sequence[SizeFit], str] = (), "bic"  # and the field that chose among them
    candidates_: list[Candidate]
    columns_: list[Column]
    mixture_columns_: Any

    def __init__(
        self,
        n_components: int | str | None = None,
        family: Family | str | None = None,
        *,
        max_components: int = 10,
        criterion: str = "auto",
        covariance_forms: Sequence[str] | str | None = None,
        column_families: dict[Any, Any] | None = None,
        missing_values: Any = None,
        background: bool | str = "auto",
        weight_type: str = "auto",
        weight_prior: str | None = None,
        weight_concentration: float | str = "auto",
        prior: Distribution | None = None,
        prior_weight: float | str = "auto",
        algorithm: str = "em",
        init: Mixture | None = None,
        fixed: Any = None,
        n_init: int | str = "auto",
        max_iter: int | str = "auto",
        tol: float | str = "auto",
        accelerate: bool | str = "auto",
        random_state: Seed = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        half_life: float | None = None,
        checkpoint: Any = None,
        device: Any = None,
    ) -> None:
        self.n_components = n_components
        self.family = family
        self.max_components = max_components
        self.criterion = criterion
        self.column_families = column_families
        self.missing_values = missing_values
        self.background = background
        self.weight_type = weight_type
        self.covariance_forms = covariance_forms
        self.weight_prior = weight_prior
        self.weight_concentration = weight_concentration
        self.prior = prior
        self.prior_weight = prior_weight
        self.algorithm = algorithm
        self.init = init
        self.fixed = fixed
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.accelerate = accelerate
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.half_life = half_life
        self.checkpoint = checkpoint
        self.device = device

    def summary(self, n_resamples: int = 50, *, test_sizes: bool = False) -> Summary:
        """Each group's size, profile and stability, the sizes that were tried, and notes.

        Parameters
        ----------
        n_resamples : int
            For standard errors, stability and the test of one component fewer. It fits about six
            mixtures for each, and with 0 gives NaN for all that would take one.
        test_sizes : bool
            Whether every size that was tried gets that test, and not only the winner.
        """
        check_is_fitted(self)
        checks.check_number(n_resamples, "n_resamples", 20 * bool(n_resamples), whole=True)
        layout, rng = self._layout, as_rng(0 if self.random_state is None else self.random_state)
        columns = self._columns()
        with parallel(self.n_jobs):
            fit = self._density, self._kept_rows()
            fit = (self._covariates and self._covariates.fit) or fit
            sizes = SizeTable.of(*self._sizes, fit[0], fit[1].rows, test_sizes)
            summary = summarise(*fit, columns, sizes, n_resamples, rng)
            if (covariates := self._covariates) is not None:
                summary.covariates.update(covariates.estimates())
                words = covariates.design.unsettled(covariates.covariances, "the components")
                summary.notes.extend(filter(None, [words]))
        if layout:  # in the user's order
            place = {column.name: place for place, column in enumerate(layout.columns)}
            names = [column.title for column in sorted(columns, key=lambda c: place[c.name])]
            summary = replace(summary, profile={name: summary.profile[name] for name in names})
        if self.at_limit_:
            summary.notes.append(
                Message(
                    "The search reached ",
                    Setting("max_components"),
                    ", so there may be more groups",
                )
            )
        if layout and (
            out := [f"{c.name!r} ({c.reason})" for c in layout.columns if c.family is None]
        ):
            summary.notes.append(f"Left out: {', '.join(out)}")
        return summary

    @property
    def weights_(self) -> Array:
        """Each group's share."""
        return self._density.weights

    @property
    def component_groups_(self) -> Array:
        """The group of each component of `mixture_`."""
        return self._density.groups

    def describe(
        self, X: Any, others: Any, sample_weight: Any = None, *, correct: bool = True
    ) -> dict[Any, Estimate]:
        """Each group's mean, or shares of the categories, in columns that were not fitted.

        Parameters
        ----------
        X : table in memory
        others : table
            Those columns, for the same rows.
        sample_weight : array, optional
        correct : bool
            False averages each column by posterior, which shrinks the groups' differences wherever
            rows are in doubt. That is right only for a fitted column, which always gets it.
        """
        with parallel(self.n_jobs):
            rows = self._rows(X, sample_weight)
            others = reading.read(as_columns(others, "others"), None, Wanted(TERM)).X
            fitted = np.asarray(self._values(X)) if self._layout else rows.exact.table
            plain = [
                name for name in others.columns if not correct or _is_among(others[name], fitted)
            ]
            seen = getattr(self, "n_samples_seen_", rows.total_weight)
            return Describer(self._density, rows, self.weight_type, seen)(others, plain)

    def tail_probability(self, X: Any) -> Array:
        """The share of held-out rows that are as unlikely as each row, in the columns it has."""
        return self.calibrate()._tail_probability(X)

    @by_chunk(lambda _: Answer())
    def _tail_probability(self, X: Any) -> Array:
        if (layout := self._layout) is None:
            return self._ask(lambda rows: self._calibrated()(rows), X)
        with parallel(self.n_jobs):
            values = self._values(X)
            return self._calibrated()(self._rows(values), layout.novelties(values))

    def _log_densities(self, X: Any, z: Array | None) -> Array:
        """A value that the model has no place for is left out of a row, and must not flatter it."""
        if self._layout is None:
            return super()._log_densities(X, z)
        values = self._values(X)
        return super()._log_densities(values, z) + self._layout.novelties(values) * np.log(
            LEAST_COUNT
        )

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn from one more chunk of rows, which need never be given again."""
        super().partial_fit(X, y, sample_weight)
        if self._stream is not None:
            self._tails, self._retained, self.objective_trace_ = None, None, np.empty(0)
            self.background_, self.candidates_, self.at_limit_, self.columns_ = 0.0, [], False, []
            self.mixture_columns_ = shell.names(self) or range(self.n_features_in_)
        return self

    def calibrate(self) -> Self:
        """Prepare `tail_probability` now, and not at its first call or when the model is saved."""
        check_is_fitted(self)
        self._calibrated()
        return self

    @by_chunk(lambda _: Answer())
    def background_probability(self, X: Any) -> Array:
        """The probability that each row belongs to no component."""
        return self._ask(lambda rows: self._density.background_probabilities(rows), X)

    @by_chunk(lambda _: Answer(None))
    def impute(self, X: Any) -> Any:
        """X with each missing value's conditional mean: rounded for a count, and for a category its
        likeliest value. Under family="auto" a frame stays a frame."""
        if self._layout is None:
            return super().impute(X)
        with parallel(self.n_jobs):
            found = shell.read(self, X)
            return filled(found, self._completed(found.values))

    def sample(self, n_samples: int = 1) -> tuple[Any, Array]:
        """Rows drawn from the components, group by group, and the group of each."""
        draws, components = super().sample(n_samples)
        if self._layout is None:
            return draws, components
        order = np.argsort(labels := self.component_groups_[components], kind="stable")
        return self._layout.decode(draws[order], self.schema_.library), labels[order]

    def simplify(self, k: int | None = None, **options: Any) -> Self:
        """A copy that holds `mixture_.simplify(k, **options)`. Each of its components is a
        group. Tail probabilities are about the rows, and so stay those of the finer model."""
        smaller = super().simplify(k, **options)
        smaller.init, smaller.fixed, smaller._tails = None, None, self._tails_if_possible()
        return smaller

    def adapt(self, X: Any, relevance: float = 16, sample_weight: Any = None) -> Self:
        moved = super().adapt(X, relevance, sample_weight)
        moved._groups = replace(moved._groups, component_groups=self._density.component_groups)
        moved.n_components_ = self.n_components_
        moved._tails = None  # they were of the rows of the fit
        return moved

    adapt.__doc__ = MixtureEstimator.adapt.__doc__

    def _without_outliers(self, rows: Rows) -> Rows:
        grouped = 1 - self._density.background_probabilities(rows)
        return replace(rows, weights=rows.block_weights() * grouped)

    def _all_parameters(self) -> int:
        return self._density.n_parameters

    @property
    def _density(self) -> FittedModel:
        groups = vars(self).get("_groups")
        if groups is not None and (
            groups.mixture is self.mixture_ or groups.mixture == self.mixture_
        ):
            return groups
        return FittedModel(ModelSpec(self.mixture_.family), self.mixture_)

    @property
    def _given_density(self) -> FittedModel:
        if self._covariates is None:
            return self._density
        return replace(self._density, mixture=self._covariates.given(self.mixture_))

    def _hold(self, mixture: Mixture) -> None:
        groups = (
            self._density
            if hasattr(self, "mixture_")
            else FittedModel(ModelSpec(mixture.family), mixture)
        )
        model = replace(groups.model, family=mixture.family, held=None)
        self._groups = replace(groups, model=model, mixture=mixture, component_groups=None)
        self.mixture_, self.n_components_, self._rivals = mixture, len(mixture), []
        self._sizes = (), "bic"
        self._guard_mixture()

    def _guard_mixture(self) -> None:
        if self._layout is not None and self._layout.changes_columns:
            self.mixture_ = unchecked_mixture(
                self.mixture_.weights, self.mixture_.components, EncodedMixture
            )

    _after_loading = _guard_mixture

    def __getstate__(self) -> dict[str, Any]:
        self._tails_if_possible()  # now, since the pickle will hold no rows
        return super().__getstate__()

    def __copy__(self) -> Self:
        """As a pickle is, but only an automatic fit has its tail probabilities prepared for it."""
        if self._layout is not None:
            self._tails_if_possible()
        light = object.__new__(type(self))
        light.__dict__.update(shell.without_rows(self.__dict__))
        return light

    def _to_save(self) -> dict[str, Any]:
        """The settings. Tail probabilities are prepared now, as the file will hold no rows."""
        self._tails_if_possible()
        return self.get_params(deep=False)

    def _tails_if_possible(self) -> Tails | None:
        if self._retained is not None or self._stream is not None:
            with suppress(ValueError, NotImplementedError):  # too few rows, or no way to sample
                self._calibrated()
        return self._tails

    def _wanted(self) -> Wanted:
        if self.family != "auto":
            return Wanted(missing=self.missing_values, takes_intervals=True)
        return wanted_for(self.column_families or {}, self.missing_values, self.weight_type)

    def _values(self, X: Any) -> Values:
        return shell.values_of(self, X)

    def _completed(self, X: Any) -> dict[Any, Array]:
        if self._layout is None:
            return super()._completed(X)
        return self._layout.completed(self._rows(X), self.mixture_, self._rivals)

    def _check_can_stream(self) -> None:
        if self.fixed is not None:
            raise ValueError("partial_fit cannot hold parameters fixed; give all the chunks to fit")
        if (
            "auto" in (self.family, self.n_components)
            or self.covariance_forms is not None
            or self.background is True
            or self.algorithm != "em"
        ):
            raise ValueError(
                "partial_fit needs a given family and size, algorithm='em', no covariance_forms "
                "and no background. To choose those from more rows than fit in memory, give all "
                "the chunks to fit"
            )

    def _check_settings(self) -> None:
        super()._check_settings()
        checks.check_choice(self.algorithm, "algorithm", ALGORITHMS)
        self._check_choice_of_size()
        checks.check_choice(self.background, "background", ("auto", True, False))
        if not isinstance(self.init, Mixture | None):
            raise ValueError(f"init must be a Mixture or None, not {self.init!r}")
        if self.fixed is not None and self.init is None:
            raise ValueError("fixed needs init, the Mixture whose values are to be held")
        if not isinstance(self.column_families, Mapping | None):
            raise ValueError(f"column_families must be a dict, not {self.column_families!r}")
        if self.family != "auto" and self.column_families:
            raise ValueError("column_families needs family='auto'")
        is_automatic = (
            "auto" in (self.family, self.n_components) or self.covariance_forms is not None
        )
        if self.weight_prior is not None:
            checks.check_choice(self.weight_prior, "weight_prior", WEIGHT_PRIORS)
        for name, needed in (
            ("weight_concentration", self.weight_prior),
            ("prior_weight", self.weight_prior or self.prior),
        ):
            checks.check_number(value := getattr(self, name), name, 0, exclusive=True, auto=True)
            if value != "auto" and needed is None:
                either = " or prior" * (name == "prior_weight")
                raise ValueError(f"{name} is of a prior, and needs weight_prior{either}")
        if (self.weight_prior or self.prior) and (
            is_automatic or self.background is True or self.fixed is not None
        ):
            raise ValueError(
                "a prior needs a given family and n_components, no covariance_forms, no background "
                "and nothing fixed"
            )
        if (is_automatic or self.background is True) and (
            self.init or self.algorithm != "em" or self.max_iter == 0
        ):
            raise ValueError(
                "'auto', covariance_forms and a background need algorithm='em', no init, and "
                "max_iter above 0"
            )

    def _family(self) -> Family:
        default = self.init.family if isinstance(self.init, Mixture) else "gaussian"
        return as_family(default if self.family in (None, "auto") else self.family)

    def _takes_sparse(self) -> bool:
        # scikit-learn's checks fail any sparse estimator with predict_proba that is no
        # classifier, so the default family, which gains nothing from sparsity, declines it.
        family = core_family(self._family())
        return not (isinstance(family, Gaussian) and family.structure.ndim == 2)

    def _request(self, least: int = 1) -> Request:
        reads, searches, family = self.family == "auto", self.n_components == "auto", self._family()
        default = least if self.init is None else len(self.init)
        k = self._size(default if self.n_components in ("auto", None) else self.n_components, least)
        if searches and least > self.max_components:
            needed = f"the labels need {least} components, which is more than "
            raise InputError(needed, Setting("max_components", self.max_components))
        plan = self._plan_for(self.algorithm, start=self.init, keep_order=self.init is not None)
        has_any_form = isinstance(core := core_family(family), Gaussian) and not core.names_its_form
        held = None if self.fixed is None else Held.of(self.fixed, self.init)
        shapes = list(map(Shape, self._forms()))
        automatic = (reads or searches) and "auto"
        return Request(
            None if reads else family,
            range(k, (self.max_components if searches else k) + 1),
            partial(_whatever_the_rows, plan),
            partial(ModelSpec, held=held, **self._priors(k)),
            shapes=shapes or (None if reads else PLAIN_SHAPES * (searches and has_any_form)),
            criterion=self.criterion,
            background=automatic if self.background == "auto" else bool(self.background),
            column_families=self.column_families,
            weight_type=self.weight_type,
        )

    def _forms(self) -> list[str]:
        if (forms := self.covariance_forms) is None:
            return []
        if isinstance(forms, str):
            forms = MCLUST[::-1] if forms == "mclust" else [forms]
        choices = [form for form in FORMS if form != "low_rank"]
        for form in forms if len(forms) else [""]:
            checks.check_choice(form, "covariance_forms", choices)
        if not isinstance(core_family(self._family()), Gaussian):
            raise ValueError("covariance_forms needs the family 'gaussian', 'student_t' or 'auto'")
        return list(forms)

    def _priors(self, k: int) -> dict[str, Any]:
        if self.weight_prior is None and self.prior is None:
            return {}
        family, weights = self._family(), self.weight_prior and WEIGHT_PRIORS[self.weight_prior]
        if self.prior is not None and not (
            isinstance(self.prior, Distribution)
            and not self.prior.shape
            and family.is_like(self.prior.family)
        ):
            raise ValueError(f"prior must be a single member of {family!r}, not {self.prior!r}")
        weight = None if self.prior_weight == "auto" else float(self.prior_weight)
        concentration = 1 / k if self.weight_concentration == "auto" else self.weight_concentration
        return {
            "prior": Prior(self.prior, weight),
            "weight_prior": weights and weights(float(concentration)),
        }

    def _store(self, found: Result, training: Training) -> None:
        layout, groups, rows = found.layout, found.groups, found.rows
        retained = replace(RetainedSample.of(rows, self.weight_type), is_survey=found.is_survey)
        width = len(layout.columns) if layout else groups.mixture.n_columns
        shell.record_columns(self, found.schema, width, None if layout else training.seen(rows))
        self._groups, self._layout, self._rivals = groups, layout, found.rivals
        self._retained, self._tails = retained, None
        self.mixture_, self.n_components_ = groups.mixture, len(groups.weights)
        self._guard_mixture()
        self.background_, self.objective_trace_ = groups.background, np.array(found.fit.trace)
        self.candidates_, self.at_limit_ = found.candidates, found.at_limit
        self.columns_ = list(layout.columns) if layout else []
        names = getattr(self, "feature_names_in_", range(width))
        self.mixture_columns_ = [column.title for column in layout.used] if layout else names
        self._sizes = found.sizes, field_of(self.criterion)
        profiler = Profiler(groups, self._columns())
        is_sample = rows.full is not None or len(retained.rows) < len(rows)
        if is_sample and profiler.needs_rows and found.covariates is None:
            self._retained = replace(retained, sums=profiler.sums_of_all(rows))

    def _columns(self) -> list[Column]:
        """In the mixture's order."""
        if self._layout is not None:
            return self._layout.used
        return [Column(name, None, "") for name in self.mixture_columns_]

    def _rows(self, X: Any, sample_weight: Any = None) -> Rows:
        if self._layout is None:
            return super()._rows(X, sample_weight).sized(self.weight_type)
        rows = scorer(self.mixture_).table_rows(self._layout.encode(self._values(X)))
        return replace(rows, weights=checks.as_weights(sample_weight, len(rows))).sized(
            self.weight_type
        )

    def _kept_rows(self) -> RetainedSample:
        if self._retained is None and self._stream is not None:
            rows = self._stream.sample()
            is_even = np.ptp(rows.block_weights()) == 0
            return (
                RetainedSample.of(replace(rows, weights=None), "frequency")
                if is_even
                else RetainedSample.of(rows, "sampling")
            )
        if self._retained is None:
            raise ValueError(
                "a loaded, pickled, copied, simplified or adapted model keeps none of the rows "
                "that this needs. Ask the fitted one"
            )
        return self._retained

    def _calibrated(self) -> Tails:
        if self._tails is None:
            with parallel(self.n_jobs):
                self._tails = Tails.of(
                    self._density, self._kept_rows(), self._layout.worded if self._layout else ()
                )
        return self._tails


def _whatever_the_rows(plan: Plan, rows: Rows) -> Plan:
    return plan


def _is_among(column: Array, table: Any) -> bool:
    if len(column) != table.shape[0] or sparse.issparse(table):
        return False
    return any(
        np.array_equal(column[:9], x[:9], True) and np.array_equal(column, x, True) for x in table.T
    )
