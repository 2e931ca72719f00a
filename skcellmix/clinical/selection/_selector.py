"""Feature selection by neighbourhood components."""

from collections.abc import Mapping, Sequence
from functools import partial
from numbers import Integral
from typing import ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_random_state, compute_class_weight

from ..._core._blocks import row_blocks
from ..._core._errors import InputError, RemarkWarning, warn
from ..._core._estimators import TableSelectorMixin
from ..._core._parameters import Seed, check_number, find_name
from ..._core._tables import Matrix, TableLike, as_table
from ..._core._tasks import one_blas_thread, run_tasks
from ..cohort._checks import (
    check_cohort,
    check_patients,
    check_standardize,
    encode_outcome,
)
from ..cohort._folds import Splitter, inner_folds
from ..cohort._patients import find_patients
from . import _nca, _ranking
from ._scaling import Scale

DRAWS_PER_TASK = 20
# Steps of the published grid that resampling may use. Its fits stop early, which does most
# of a penalty's work.
RESAMPLED_STEPS = 5
# Among more columns than this, a small cohort's neighbours are as good as random.
MOST_COLUMNS = 128
# Distances among more columns than this are scaled down, or only the nearest would count.
SOFT_COLUMNS = 30
# A ridge coefficient of an eighth counts as much as the mean weight.
LINEAR = 8.0


class _Fit(NamedTuple):
    """For each column that was fitted."""

    weights: NDArray
    frequency: NDArray
    passes: NDArray
    merit: NDArray


class NCASelector(TableSelectorMixin, BaseEstimator):
    """Select the features that put patients near others of their class.

    Neighbourhood component feature selection (MATLAB's ``fscnca``) learns one weight for
    each feature. A single fit overfits a small cohort, so by default the weights are
    averaged over short fits to random halves of the patients (100 rows at most) and of the
    features, and brought to a mean of 1. Eight times the size of each feature's ridge
    coefficient is then added, which steadies the ranking. Of over 128 columns, only the
    128 most correlated with the outcome get a weight.

    The indicator columns of one category count as one feature, and are kept together.

    Parameters
    ----------
    alpha : float, "cv" or sequence of float, default="cv"
        The penalty λ. "cv" picks among 20 even steps from 0 to 10 / n_patients by
        inner cross-validation; when resampling, among the first 5, with n_patients
        at most 200. A sequence replaces that grid.
    n_features_to_select : int or None, default=None
        Keep this many. None keeps those that pass `threshold`, and when resampling,
        at most half of all features, or four if that is more.
    keep : sequence of str or int, default=()
        Columns to keep whatever their weight, by name or position. They count towards
        the number kept. Behind a `CohortEncoder`, names need the Pipeline's
        ``set_output(transform="pandas")``.
    threshold : float, default=0.02
        A feature passes if its weight exceeds ``threshold * max(1, largest)``.
    standardize : "rank" or bool, default="rank"
        "rank" puts each feature on a normal scale by its ranks, which outliers and skew
        cannot upset. True only gives it SD 1, and False leaves it as it is.
    class_weight : "balanced", dict or None, default="balanced"
        "balanced" makes the classes count equally, so a rare event is not ignored.
    n_resamples : int, default=160
        Halves of the patients, each fitted with four halves of the features. 0 is one
        plain fit on everything, as in MATLAB. Its time grows as patients² × features.
    cv : int or splitter, default=5
        Inner folds for λ. An integer shrinks to the size of the smallest class.
    length_scale : float, default=1.0
        Divides the distances.
    tol : float, default=1e-6
        Gradient at which the plain fit stops.
    max_iter : int, default=1000
        Limit on the plain fit's L-BFGS steps. It warns if that is reached.
    random_state : int, RandomState or None, default=None
        Seeds the folds and the resamples.
    n_jobs : int or None, default=None
        Number of joblib workers. Results do not depend on it.

    Attributes
    ----------
    feature_weights_ : ndarray of shape (n_features,)
        Non-negative weights. A constant feature's is 0.
    ranking_ : ndarray of shape (n_features,)
        1 for the columns of the best feature, 2 for those of the next, and so on.
    selection_frequency_ : ndarray of shape (n_features,)
        Of the fits that had a feature, the share in which it was in the better half. For
        the plain fit, 1 if it passed `threshold`.
    alpha_ : float
        The λ used.
    alphas_ : ndarray of shape (n_alphas,)
        The λ tried; empty if one was given.
    loss_path_ : ndarray of shape (n_alphas, n_folds)
        For each, the held-out patients' mean squared chance of picking another class.
    n_iter_ : int
        Steps that the plain fit took, or the number of resamples.

    References
    ----------
    Yang, Wang and Zuo (2012). Neighborhood component feature selection for
    high-dimensional data. Journal of Computers 7:161. doi:10.4304/jcp.7.1.161-168

    Examples
    --------
    >>> from skcellmix import NCASelector
    >>> from skcellmix.datasets import make_cohort
    >>> cohort = make_cohort(random_state=1)
    >>> selector = NCASelector(n_features_to_select=3, random_state=0)
    >>> kept = selector.fit(cohort.data, cohort.target).get_feature_names_out()
    >>> list(kept) == cohort.risk_factors
    True
    """

    __metadata_request__fit: ClassVar = {"groups": True}

    def __init__(
        self,
        alpha: float | str | Sequence[float] = "cv",
        n_features_to_select: int | None = None,
        *,
        keep: Sequence[str | int] = (),
        threshold: float = 0.02,
        standardize: bool | str = "rank",
        class_weight: str | Mapping | None = "balanced",
        n_resamples: int = 160,
        cv: Splitter = 5,
        length_scale: float = 1.0,
        tol: float = 1e-6,
        max_iter: int = 1000,
        random_state: Seed = None,
        n_jobs: int | None = None,
    ) -> None:
        self.alpha = alpha
        self.n_features_to_select = n_features_to_select
        self.keep = keep
        self.threshold = threshold
        self.standardize = standardize
        self.class_weight = class_weight
        self.n_resamples = n_resamples
        self.cv = cv
        self.length_scale = length_scale
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: TableLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Learn the weights, and choose the features.

        Parameters
        ----------
        X : table of shape (n_patients, n_features)
            Numbers, with none missing.
        y : array-like of shape (n_patients,)
            Outcome.
        groups : array-like of shape (n_patients,), optional
            The patient of each row. A patient's rows are never each other's neighbours,
            and stay together in folds and resamples. When resampling, so do copied rows,
            and without `groups`, rows that share an id in the index.

        Returns
        -------
        NCASelector
            Itself, fitted.
        """
        table = as_table(X)
        values, outcome = check_cohort(self, table, y)
        self._check_parameters()
        forced = self._forced_columns()
        classes, codes = encode_outcome(outcome)
        columns = np.flatnonzero(np.ptp(values, axis=0))
        if not columns.size:
            raise InputError("Every feature is constant, so none can be selected.")
        scaled = Scale(values[:, columns], self.standardize, np.ones(len(values))).transform(
            values[:, columns]
        )
        weights = compute_class_weight(self.class_weight, classes=classes, y=outcome)[codes]
        self.feature_weights_, self.selection_frequency_, merit = np.zeros((3, values.shape[1]))
        if self.n_resamples:
            # These only order the columns that get no weight.
            merit[columns] = 1e-9 * _ranking.association(scaled, codes)
            strongest = np.sort(np.argsort(-merit[columns], kind="stable")[:MOST_COLUMNS])
            columns, scaled = columns[strongest], (scaled - scaled.mean(axis=0))[:, strongest]
            # Fits that are only averaged need no more than single precision.
            scaled = (scaled / max(len(columns) / SOFT_COLUMNS, 1)).astype(np.float32)
            patients = find_patients(groups, table)
        else:
            patients = find_patients(groups, table)

        sample = _nca.Sample(scaled / float(self.length_scale), codes, patients, weights)
        fold_seed, draw_seed = check_random_state(self.random_state).randint(2**31 - 1, size=2)
        self._choose_alpha(sample, classes, fold_seed)
        fit = self._resample(sample, draw_seed) if self.n_resamples else self._fit_once(sample)
        self.feature_weights_[columns], self.selection_frequency_[columns] = fit[:2]
        merit[columns] = fit.merit
        self._select(merit, columns[fit.passes], _ranking.feature_numbers(values), forced)
        return self

    def transform(self, X: TableLike) -> Matrix:
        """Keep the selected columns.

        Parameters
        ----------
        X : table of shape (n_patients, n_features)
            The columns that `fit` had.

        Returns
        -------
        ndarray of shape (n_patients, n_selected)
        """
        support = self.get_support()
        return self._output(check_patients(self, as_table(X))[:, support], X)

    def _check_parameters(self) -> None:
        for alpha in list(np.ravel(np.array(self.alpha, dtype=object))) or [self.alpha]:
            check_number("alpha", alpha, 0, also=("cv",))
        check_number(
            "n_features_to_select",
            self.n_features_to_select,
            1,
            self.n_features_in_,
            integer=True,
            also=(None,),
        )
        check_number("threshold", self.threshold, 0)
        check_number("n_resamples", self.n_resamples, 0, integer=True)
        check_number("length_scale", self.length_scale, 0, above=True)
        check_number("tol", self.tol, 0, above=True)
        check_number("max_iter", self.max_iter, 1, integer=True)
        check_standardize(self.standardize)

    def _forced_columns(self) -> list[int]:
        # The indicator "stage=IV" answers to "stage" too.
        names = [str(name) for name in getattr(self, "feature_names_in_", [])]
        known = {name.partition("=")[0]: i for i, name in enumerate(names)}
        known |= {name: i for i, name in enumerate(names)}
        forced = []
        for column in [self.keep] if isinstance(self.keep, str) else self.keep:
            if isinstance(column, Integral):
                check_number("keep", column, 0, self.n_features_in_ - 1, integer=True)
                forced.append(int(column))
            elif known:
                forced.append(known[find_name(column, known, "column", "keep")])
            else:
                raise InputError(
                    f"Column {column!r} cannot be found, since the columns have no names. Call "
                    "set_output(transform='pandas') on the Pipeline, or give its position.",
                    "keep",
                )
        return forced

    def _choose_alpha(self, sample: _nca.Sample, classes: NDArray, seed: int) -> None:
        most = 2 * _nca.MOST_ROWS if self.n_resamples else len(sample.y)
        if isinstance(self.alpha, str):
            grid = np.linspace(0, 10 / min(len(sample.y), most), 20)
            self.alphas_ = grid[:RESAMPLED_STEPS] if self.n_resamples else grid
        elif np.ndim(self.alpha):
            self.alphas_ = np.unique(np.asarray(self.alpha, dtype=float))
        else:
            self.alpha_ = float(np.asarray(self.alpha))
            self.alphas_, self.loss_path_ = np.empty(0), np.empty((0, 0))
            return
        thin = partial(_nca.thin, codes=sample.y, limit=most, rng=np.random.default_rng(seed))
        folds = inner_folds(self.cv, classes, sample.y, sample.patients, seed)
        max_iter = None if self.n_resamples else self.max_iter
        tasks = [(sample, thin(a), thin(b), self.alphas_, max_iter) for a, b in folds]
        losses = run_tasks(
            _nca.held_out_losses, tasks, len(tasks), label="Penalty", n_jobs=self.n_jobs
        )
        self.loss_path_ = np.column_stack(list(losses))
        # Of equal losses, the last is the sparsest model.
        self.alpha_ = float(self.alphas_[::-1][self.loss_path_.mean(axis=1)[::-1].argmin()])

    def _fit_once(self, sample: _nca.Sample) -> _Fit:
        with one_blas_thread():
            everyone = _nca.everyone(sample)
            weights, self.n_iter_ = everyone.fit(self.alpha_, self.tol, self.max_iter)
            (slope,) = everyone.evaluate(weights[None])[1]
        if self.n_iter_ >= self.max_iter:
            warn(ConvergenceWarning("The weights did not converge. Raise max_iter, tol or alpha."))
        passes = self._passes(weights)
        # A weight that has shrunk away is only rounding, but its slope still ranks it.
        return _Fit(weights, passes, passes, np.where(passes, 1 + weights, expit(-slope)))

    def _resample(self, sample: _nca.Sample, seed: int) -> _Fit:
        self.n_iter_ = self.n_resamples
        draws = _nca.draw_halves(sample, self.n_resamples, np.random.default_rng(seed))
        tasks = [(sample, draws[b], self.alpha_) for b in row_blocks(len(draws), DRAWS_PER_TASK)]
        outputs = run_tasks(
            _nca.resampled_weights, tasks, len(tasks), label="Resamples", n_jobs=self.n_jobs
        )
        fits = np.concatenate(list(outputs))
        fitted, leading = np.nanmean(fits, axis=0), fits >= np.nanmedian(fits, axis=1)[:, None]
        with one_blas_thread():
            weights = fitted / fitted.mean() + LINEAR * _ranking.linear_effects(sample.X, sample.y)
        frequency = leading.sum(axis=0) / np.isfinite(fits).sum(axis=0)
        passes = self._passes(weights) & self._passes(fitted).any()
        return _Fit(weights, frequency, passes, weights)

    def _passes(self, weights: NDArray) -> NDArray:
        return weights > self.threshold * max(1, weights.max())

    def _select(
        self, merit: NDArray, passing: NDArray, features: NDArray, forced: list[int]
    ) -> None:
        if not passing.size:
            text = (
                "Every weight shrank below the threshold, so the features kept are only the "
                "least poor. There may be no signal, or the penalty is too large."
            )
            warn(RemarkWarning(text, "alpha"))
        merit = _ranking.by_feature(merit, features)
        order = np.argsort(-merit, kind="stable")
        self.ranking_ = np.argsort(order)[features] + 1
        first = np.unique(features[forced])
        order = np.r_[first, order[~np.isin(order, first)]]
        count = self.n_features_to_select
        if count is None:
            count = max(len(np.union1d(first, features[passing])), 1)
            if self.n_resamples:
                # A constant feature has no merit, and does not count towards the half.
                count = min(count, max(int(np.sum(merit > 0)) // 2, _nca.FEWEST_FEATURES))
        self.support_ = np.isin(features, order[: max(count, len(first))])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
