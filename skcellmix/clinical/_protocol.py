"""Repeated cross-validation of a cohort: its checks, its folds and their fits."""

import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from sklearn import config_context, get_config
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import check_random_state
from sklearn.utils.validation import has_fit_parameter

from .._core._alignment import align_labels
from .._core._errors import InputError, RemarkWarning, listing, warn
from .._core._parameters import check_number
from .._core._tables import as_table
from .._core._tasks import run_tasks
from ._cohort_checks import find_event
from ._folds import (
    encode_groups,
    encode_outcome,
    needs_groups,
    patients_per_class,
    stratified_folds,
)
from ._identifiers import id_columns
from ._metrics import FoldResult, summarize

T = TypeVar("T")


class Fold:
    """One split of a cohort, with the means to fit and test models on it."""

    def __init__(
        self, X: Any, y: NDArray, groups: NDArray | None, event: int, test: NDArray, seed: int
    ) -> None:
        train = np.setdiff1d(np.arange(len(y)), test)
        rows = X.iloc if isinstance(X, pd.DataFrame) else X
        self.X_train, self.X_test, self.y_train = rows[train], rows[test], y[train]
        self.groups = None if groups is None else groups[train]
        self.classes, self.event, self.test, self.seed = np.unique(y), event, test, seed

    def fit(self, estimator: Any, X: Any) -> Any:
        """Fit a clone, seeding every step that has no seed, and passing on the groups."""
        model = clone(estimator)
        unseeded = [
            name
            for name, value in model.get_params().items()
            if name.rpartition("__")[2] == "random_state" and value is None
        ]
        model.set_params(**dict.fromkeys(unseeded, self.seed))
        if self.groups is None:
            return model.fit(X, self.y_train)
        with config_context(enable_metadata_routing=False):
            return model.fit(X, self.y_train, **dict.fromkeys(_takers(model), self.groups))

    def answers(self, model: Any, X: Any) -> FoldResult:
        """Return what a fitted model says of the held-out patients."""
        predicted = np.searchsorted(self.classes, model.predict(X))
        if hasattr(model, "decision_function"):
            scores = np.asarray(model.decision_function(X))
        elif hasattr(model, "predict_proba"):
            scores = np.asarray(model.predict_proba(X))
        else:
            scores = np.eye(len(self.classes))[predicted]
        scores = np.c_[-scores, scores] if scores.ndim == 1 else scores
        return FoldResult(self.test, predicted, scores[:, self.event])


class Protocol:
    """A checked cohort, and the folds that it is to be split into."""

    def __init__(
        self,
        X: Any,
        y: Any,
        folds: int | Sequence[int],
        n_repeats: int,
        pos_label: Any,
        groups: Any,
        confidence: float,
    ) -> None:
        self.fold_counts = list(dict.fromkeys(np.ravel(folds).tolist()))
        for count in self.fold_counts or [folds]:
            check_number("folds", count, 2, integer=True)
        check_number("n_repeats", n_repeats, 1, 10_000, integer=True)
        check_number("confidence", confidence, 0, 0.999, above=True)
        self.n_repeats, self.confidence = n_repeats, confidence
        if isinstance(X, pd.DataFrame):
            _check_frame(X, groups)
            self.X = X
        else:
            self.X = sparse.csr_array(X) if sparse.issparse(X) else np.asarray(X)
        self.y = align_labels(y, as_table(X), "The outcome")
        classes, self.codes = encode_outcome(self.y)
        self.event = find_event(classes, pos_label)
        self.patients = encode_groups(groups, len(self.y), X)
        self.groups = None if groups is None else self.patients
        sizes = patients_per_class(self.codes, self.patients)
        if sizes.min() < max(self.fold_counts):
            raise InputError(
                f"Class {listing([classes[sizes.argmin()]])} has {sizes.min()} patients, too "
                f"few for {max(self.fold_counts)} folds. Use fewer folds, or merge classes."
            )

    def run(
        self, function: Callable[..., T], argument: Any, random_state: Any, n_jobs: int | None
    ) -> dict[int, list[T]]:
        """Return ``function(fold, argument)`` for every fold, by fold count."""
        rng = check_random_state(random_state)
        plan = [
            (count, test, rng.randint(2**31 - 1))
            for count in self.fold_counts
            for seed in rng.randint(2**31 - 1, size=self.n_repeats)
            for _, test in stratified_folds(self.codes, self.patients, count, seed)
            if test.size
        ]
        shared = (function, argument, get_config(), self.X, self.y, self.groups, self.event)
        tasks = ((*shared, test, seed) for _, test, seed in plan)
        results: dict[int, list[T]] = {count: [] for count in self.fold_counts}
        warned: Counter[tuple[type[Warning], str]] = Counter()
        outputs = run_tasks(_run_fold, tasks, len(plan), label="Folds", n_jobs=n_jobs)
        for (count, *_), (result, caught) in zip(plan, outputs, strict=True):
            results[count].append(result)
            warned.update(caught)
        for (category, message), times in warned.items():
            warn(category(f"In {times} of {len(plan)} folds: {message}"))
        return results

    def summarize(self, folds: list[FoldResult]) -> dict[str, float]:
        """Return the scores of one model over the folds of one fold count."""
        return summarize(folds, self.codes, self.event, self.patients, self.confidence)


def _run_fold(function: Any, argument: Any, config: dict[str, Any], *fold: Any) -> Any:
    """Run one fold. Its warnings go back with it, to be shown once for all folds."""
    with config_context(**config), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = function(Fold(*fold), argument)
    return result, {(warning.category, str(warning.message)) for warning in caught}


def _takers(model: Any) -> list[str]:
    """Name the fit parameters through which a model, or its steps, take groups."""
    if isinstance(model, Pipeline):
        return [f"{name}__{taker}" for name, step in model.steps for taker in _takers(step)]
    takes = has_fit_parameter(model, "groups") or needs_groups(getattr(model, "cv", None))
    return ["groups"] if takes else []


def _check_frame(X: pd.DataFrame, groups: Any) -> None:
    ids = id_columns(X)
    if ids:
        warn(
            RemarkWarning(
                f"Column {listing(ids)} looks like a patient id, and is being given to the "
                "model as a feature. Drop it, or make it the index."
            )
        )
    if groups is None and X.index.name is not None and X.index.has_duplicates:
        raise InputError(
            f"{X.index.name} {listing(X.index[X.index.duplicated()].unique(), 3)} has "
            "several rows, which would leak between folds. Pass groups=X.index, or "
            "reset the index if these are different patients."
        )
