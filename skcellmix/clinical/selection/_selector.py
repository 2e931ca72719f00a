"""Feature selection by neighbourhood components."""

import re
from collections.abc import Mapping, Sequence
from functools import partial
from numbers import Integral
from typing import ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_random_state

from ..._core._blocks import add_by_group, row_blocks
from ..._core._columns import FEW_VALUES
from ..._core._errors import InputError, issue, warn
from ..._core._estimators import TableSelectorMixin
from ..._core._parameters import Seed, check_number, find_name
from ..._core._tables import Matrix, TableLike, as_table
from ..._core._tasks import one_blas_thread, run_tasks
from ..cohort._folds import Split, Splitter
from ..cohort._scaling import Scale
from ..cohort._training import Training, check_patients, check_training, merge_copies
from . import _nca

DRAWS_PER_TASK = 20
# The penalties that are tried, times the number of patients. Short fits stay within the first
# step of the published ones, since stopping early already does most of a penalty's work.
PUBLISHED_GRID, SHORT_GRID = np.linspace(0, 10, 20), np.linspace(0, 0.5, 5)
# Short fits take this many columns at most. Among more, an interaction is lost in the
# distances that all the other columns add.
MOST_COLUMNS = 64


class _Fit(NamedTuple):
    """For each column that was fitted."""

    weights: NDArray
    frequency: NDArray
    passes: NDArray
    merit: NDArray


class NCASelector(TableSelectorMixin, BaseEstimator):
    """Select the features that put patients near others of their class.

    Neighbourhood component feature selection (MATLAB's ``fscnca``) learns one weight for
    each feature, and so finds those that act alone, along a curve, or only together. A single
    fit overfits a small cohort, so by default the weights are averaged over short fits to
    random halves of the patients (100 rows at most) and of the features. A feature is kept
    if those fits raise its weight by over two standard errors. That keeps some noise in a
    small cohort, and less the more patients there are.

    Of over 64 columns, only those that go with the outcome beyond chance, alone or in a pair,
    are fitted: 8 at least and 64 at most. Columns named like ``stage=II`` and ``stage=III``, as
    :class:`CohortEncoder` names them in its pandas output, count as one feature.

    Parameters
    ----------
    alpha : float, "cv" or sequence of float, default="cv"
        The penalty λ. "cv" picks among 20 even steps from 0 to 10 / n_patients by
        inner cross-validation; when resampling, among 5 up to 0.5 / n_patients.
        A sequence replaces that grid.
    n_features_to_select : int or None, default=None
        Keep this many. None keeps those that pass, and at least one.
    keep : sequence of str or int, default=()
        Columns to keep whatever their weight, by name or position. They count towards
        the number kept. Behind a `CohortEncoder`, names need the Pipeline's
        ``set_output(transform="pandas")``.
    threshold : float, default=0.02
        In the plain fit, a feature passes if its weight exceeds ``threshold * max(1, largest)``.
        When resampling, its weight must rise by this share of the largest rise as well.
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
        Non-negative weights; 0 for a constant. When resampling, each is the geometric mean
        of the factors by which the fits multiplied it, so 1 is no support.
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

    See Also
    --------
    estimate_odds_ratios : Which features can be believed. Being kept does not show that.
    BayesSVC : The step after this one in the published study.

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

    __metadata_request__fit: ClassVar = {"groups": True, "sample_weight": True}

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

    def fit(
        self,
        X: TableLike,
        y: ArrayLike,
        groups: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Learn the weights, and choose the features.

        Parameters
        ----------
        X : table of shape (n_patients, n_features)
            Numbers, with none missing.
        y : array-like of shape (n_patients,)
            Outcome.
        groups : array-like of shape (n_patients,), optional
            The patient of each row. A patient's rows are never each other's neighbours,
            and stay together in folds and resamples. By default each row is a patient.
        sample_weight : array-like of shape (n_patients,), optional
            The number of patients that each row counts as.

        Returns
        -------
        self
        """
        table = as_table(X)
        values = check_patients(self, table, reset=True)
        training = check_training(table, y, groups, sample_weight)
        self._check_parameters()
        names = getattr(self, "feature_names_in_", np.arange(values.shape[1]))
        forced, features = self._forced_columns(), _number_features(names, values)
        columns = np.flatnonzero(np.ptp(values[training.weights > 0], axis=0))
        if not columns.size:
            raise InputError("Every feature is constant, so none can be selected.")
        values = values[:, columns]
        scaled = Scale(values, self.standardize, training.weights).transform(values)
        sample, places = self._sample(scaled / self.length_scale, training)

        self.feature_weights_, self.selection_frequency_, merit = np.zeros((3, len(names)))
        if self.n_resamples and len(columns) > MOST_COLUMNS:
            promise = _nca.promise(sample.X, sample.y, sample.counts)
            # This only orders the columns that get no weight.
            merit[columns] = 1e-12 * promise
            best = _nca.shortlist(promise, 2 * _nca.FEWEST_FEATURES, MOST_COLUMNS)
            columns, sample = columns[best], sample._replace(X=sample.X[:, best])
        fold_seed, draw_seed = check_random_state(self.random_state).randint(2**31 - 1, size=2)
        self._list_alphas(len(sample.y))
        if self.alphas_.size:
            splits = training.folds(self.cv, fold_seed)
            folds = [(np.unique(places[a]), np.unique(places[b])) for a, b in splits]
            self._choose_alpha(sample, folds, fold_seed)
        fit = self._resample(sample, draw_seed) if self.n_resamples else self._fit_once(sample)
        self.feature_weights_[columns], self.selection_frequency_[columns] = fit[:2]
        merit[columns] = fit.merit
        self._select(merit, columns[fit.passes], features, forced)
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
        count, most = self.n_features_to_select, self.n_features_in_
        check_number("n_features_to_select", count, 1, most, integer=True, also=(None,))
        check_number("threshold", self.threshold, 0)
        check_number("n_resamples", self.n_resamples, 0, integer=True)
        check_number("length_scale", self.length_scale, 0, above=True)
        check_number("tol", self.tol, 0, above=True)
        check_number("max_iter", self.max_iter, 1, integer=True)

    def _forced_columns(self) -> list[int]:
        # The indicator "stage=IV" answers to "stage" too.
        names = [str(name) for name in getattr(self, "feature_names_in_", [])]
        known = {_stem(name): i for i, name in enumerate(names)}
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

    def _sample(self, X: NDArray, training: Training) -> tuple[_nca.Sample, NDArray]:
        """Return the rows to fit, and the position among them of each row that has weight."""
        _, codes, counts, patients = training
        rows, places = np.flatnonzero(counts), np.cumsum(counts > 0) - 1
        X, counts = X[rows], counts[rows]
        if self.n_resamples:
            # A copied row would vouch for itself. Without any measurement, rows repeat by chance.
            if any(len(np.unique(column)) > FEW_VALUES for column in X.T):
                first, counts, merged = merge_copies(X, codes[rows], counts)
                X, rows, places = X[first], rows[first], merged[places]
            # Fits that are only averaged need no more than single precision.
            X = (X - X.mean(axis=0)).astype(np.float32)
        weights = counts * training.class_weights(self.class_weight)[codes[rows]]
        return _nca.Sample(X, codes[rows], pd.factorize(patients[rows])[0], counts, weights), places

    def _list_alphas(self, n_rows: int) -> None:
        if isinstance(self.alpha, str):
            self.alphas_ = (SHORT_GRID if self.n_resamples else PUBLISHED_GRID) / n_rows
        elif np.ndim(self.alpha):
            self.alphas_ = np.unique(np.asarray(self.alpha, dtype=float))
        else:
            self.alpha_ = float(np.asarray(self.alpha))
            self.alphas_, self.loss_path_ = np.empty(0), np.empty((0, 0))

    def _choose_alpha(self, sample: _nca.Sample, folds: list[Split], seed: int) -> None:
        most = 2 * _nca.MOST_ROWS if self.n_resamples else len(sample.y)
        thin = partial(_nca.thin, codes=sample.y, limit=most, rng=np.random.default_rng(seed))
        max_iter = None if self.n_resamples else self.max_iter
        tasks = [(sample, thin(a), thin(b), self.alphas_, max_iter) for a, b in folds]
        losses = run_tasks(_nca.held_out_losses, tasks, "Penalty", self.n_jobs)
        self.loss_path_ = np.column_stack(list(losses))
        # Of equal losses, the last is the sparsest model.
        self.alpha_ = float(self.alphas_[::-1][self.loss_path_.mean(axis=1)[::-1].argmin()])

    def _fit_once(self, sample: _nca.Sample) -> _Fit:
        rows = np.arange(len(sample.y))
        with one_blas_thread():
            everyone = _nca.Neighborhoods(sample, rows, rows)
            weights, self.n_iter_ = everyone.fit(self.alpha_, self.tol, self.max_iter)
            (slope,) = everyone.evaluate(weights[None])[1]
        if self.n_iter_ >= self.max_iter:
            issue(ConvergenceWarning("The weights did not converge. Raise max_iter, tol or alpha."))
        passes = weights > self.threshold * max(1, weights.max())
        # A weight that has shrunk away is only rounding, but its slope still ranks it.
        return _Fit(weights, passes, passes, np.where(passes, 1 + weights, expit(-slope)))

    def _resample(self, sample: _nca.Sample, seed: int) -> _Fit:
        self.n_iter_ = self.n_resamples
        draws = _nca.draw_halves(sample, self.n_resamples, np.random.default_rng(seed))
        tasks = [(sample, draws[b], self.alpha_) for b in row_blocks(len(draws), DRAWS_PER_TASK)]
        outputs = run_tasks(_nca.resampled_weights, tasks, "Resamples", self.n_jobs)
        rises = np.log(np.concatenate(list(outputs)) / _nca.soft_weight(sample.X.shape[1]))
        n_fits, rise = np.isfinite(rises).sum(axis=0), np.nanmean(rises, axis=0)
        error = np.nanstd(rises, axis=0) / np.sqrt(n_fits)
        passes = rise > 2 * error + self.threshold * max(rise.max(), 0)
        leading = rises >= np.nanmedian(rises, axis=1, keepdims=True)
        return _Fit(np.exp(rise), leading.sum(axis=0) / n_fits, passes, passes + expit(rise))

    def _select(
        self, merit: NDArray, passing: NDArray, features: NDArray, forced: list[int]
    ) -> None:
        if not passing.size:
            warn(
                "Every weight shrank below the threshold, so the features kept are only the "
                "least poor. There may be no signal, or the penalty is too large.",
                "alpha",
            )
        merit = _nca.by_feature(merit, features)
        order = np.argsort(-merit, kind="stable")
        self.ranking_ = np.argsort(order)[features] + 1
        first = np.unique(features[forced])
        order = np.r_[first, order[~np.isin(order, first)]]
        count = self.n_features_to_select or max(len(np.union1d(first, features[passing])), 1)
        self.support_ = np.isin(features, order[: max(count, len(first))])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def _stem(name: object) -> str:
    """Return "stage" for "stage=II". The "=" in "age>=65" and "sex (1=male)" is no such mark."""
    found = re.match(r"((?:[^(\[=]|[<>!=]=|[(\[][^)\]]*[)\]])+?)(?<![<>!=])=(?!=)", str(name))
    return found[1] if found else str(name)


def _number_features(names: NDArray, values: NDArray) -> NDArray:
    """Number the columns by their feature. Those of one share a stem, and one 1 among them."""
    stems = pd.factorize(np.array(list(map(_stem, names))))[0]
    are_shares = add_by_group(np.abs(values.T), stems).max(axis=1) < 1 + 1e-6
    return pd.factorize(np.where(are_shares[stems], stems, -1 - np.arange(len(stems))))[0]
