"""The study's tables: feature subsets × untuned or tuned SVM × fold count."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from .._core._errors import InputError
from .._core._parameters import check_choice, check_number, find_name
from ._classifier import BayesSVC
from ._encoder import CohortEncoder
from ._metrics import FoldResult
from ._protocol import Fold, Protocol
from ._search import sigma_of
from ._selector import NCASelector


class SubsetComparison(NamedTuple):
    """What :func:`compare_feature_subsets` returns."""

    scores: pd.DataFrame
    """By subset, model and fold count: the columns of :func:`evaluate_classifier`, and
    the median over folds of ``n_features``, ``sigma`` and ``box``."""
    features: pd.DataFrame
    """By column of `X`, best first: its mean NCA ``weight``, and the share of folds in
    which it was ``selected`` and was in each ``top k``."""


class _Plan(NamedTuple):
    selector: NCASelector
    classifier: BayesSVC
    models: Sequence[str]
    sizes: Sequence[int]
    fixed: dict[str, NDArray]


class _Outcome(NamedTuple):
    """What one fold gives. `fits` maps (subset, model) to answers and parameters."""

    weights: NDArray
    chosen: dict[str, NDArray]
    fits: dict[tuple[str, str], tuple[FoldResult, tuple[float, float, float]]]


def compare_feature_subsets(
    X: ArrayLike,
    y: ArrayLike,
    *,
    sizes: Sequence[int] = (1, 2, 3, 4, 5),
    subsets: Mapping[str, Sequence[Any]] | None = None,
    models: Sequence[str] = ("untuned", "tuned"),
    selector: NCASelector | None = None,
    classifier: BayesSVC | None = None,
    folds: int | Sequence[int] = (3, 5, 10),
    n_repeats: int = 50,
    pos_label: Any = None,
    groups: ArrayLike | None = None,
    confidence: float = 0.95,
    random_state: Any = None,
    n_jobs: int | None = None,
) -> SubsetComparison:
    """Compare all features, the selected ones and named subsets, on the same folds.

    Each fold imputes, encodes and fits the selector once, on its training patients
    only. The subsets are ``all``, ``selected`` (the selector's own choice), each
    ``top k`` by weight, and those in `subsets`. A column of categories counts as one
    feature. The best row of the table flatters, having been picked from several.

    Parameters
    ----------
    X : DataFrame or array of shape (n_patients, n_features)
        Features, which may have gaps and words.
    y : array-like of shape (n_patients,)
        Outcome.
    sizes : sequence of int, default=(1, 2, 3, 4, 5)
        Sizes of the subsets chosen inside each fold. Any above n_features are skipped.
    subsets : mapping of str to list of columns, optional
        Fixed subsets. Their scores are honest only if they were named before
        anyone looked at these patients' outcomes.
    models : sequence of {"untuned", "tuned"}, default=("untuned", "tuned")
        "untuned" is ``SVC`` with its defaults, on standardised features and with the
        class weights of `classifier`. "tuned" is `classifier`.
    selector : NCASelector, optional
        Replaces the default.
    classifier : BayesSVC, optional
        Replaces the default.
    folds, n_repeats, pos_label, groups, confidence, random_state, n_jobs
        As in :func:`evaluate_classifier`.

    Returns
    -------
    SubsetComparison
        The DataFrames ``scores`` and ``features``.

    Examples
    --------
    >>> from skcellmix import compare_feature_subsets
    >>> from skcellmix.datasets import make_cohort
    >>> cohort = make_cohort(n_features=8, random_state=0)
    >>> scores, features = compare_feature_subsets(
    ...     cohort.data, cohort.target, models=["untuned"], folds=3, n_repeats=1, random_state=0
    ... )
    >>> set(features.index[:3]) == set(cohort.risk_factors)
    True
    """
    table = X if isinstance(X, pd.DataFrame) else pd.DataFrame(X)
    protocol = Protocol(table, y, folds, n_repeats, pos_label, groups, confidence)
    for size in sizes:
        check_number("sizes", size, 1, integer=True)
    for model in models or [""]:
        check_choice("models", model, ["untuned", "tuned"])
    sizes = [size for size in sizes if size <= table.shape[1]]
    plan = _Plan(
        selector or NCASelector(),
        classifier or BayesSVC(),
        models,
        sizes,
        _fixed_subsets(subsets or {}, table.columns, sizes),
    )
    results = protocol.run(_compare, plan, random_state, n_jobs)
    outcomes = [outcome for group in results.values() for outcome in group]

    rows = {}
    for key in outcomes[0].fits:
        for count, group in results.items():
            answers, parameters = zip(*(o.fits[key] for o in group), strict=True)
            medians = zip(
                ("n_features", "sigma", "box"), np.median(parameters, axis=0), strict=True
            )
            rows[*key, count] = protocol.summarize(list(answers)) | dict(medians)
    index = pd.MultiIndex.from_tuples(rows, names=["subset", "model", "folds"])
    features = pd.DataFrame(
        {"weight": np.mean([o.weights for o in outcomes], axis=0)}
        | {
            name: np.mean([o.chosen[name] for o in outcomes], axis=0) for name in outcomes[0].chosen
        },
        table.columns.rename("feature"),
    )
    return SubsetComparison(
        pd.DataFrame(list(rows.values()), index),
        features.sort_values("weight", ascending=False, kind="stable"),
    )


def _fixed_subsets(
    subsets: Mapping[str, Sequence[Any]], columns: pd.Index, sizes: Sequence[int]
) -> dict[str, NDArray]:
    fixed = {}
    for name, wanted in subsets.items():
        if name in ("all", "selected", *(f"top {size}" for size in sizes)):
            raise InputError(f"The subset name {name!r} is taken. Choose another.")
        if isinstance(wanted, str) or not len(wanted):
            raise InputError(f"Subset {name!r} must be a list of columns; got {wanted!r}.")
        fixed[name] = columns.isin([find_name(column, columns, "column") for column in wanted])
    return fixed


def _compare(fold: Fold, plan: _Plan) -> _Outcome:
    encoder = CohortEncoder().set_output(transform="default").fit(fold.X_train)
    train, test = encoder.transform(fold.X_train), encoder.transform(fold.X_test)
    selector = fold.fit(plan.selector, train)
    sources = encoder.sources_
    # Distances add up squared weights, so that is how a column's indicators combine.
    weights = np.sqrt(np.bincount(sources, selector.feature_weights_**2))
    ranks = np.argsort(np.argsort(-weights, kind="stable"))
    chosen = {"selected": np.bincount(sources, selector.get_support()) > 0}
    chosen |= {f"top {size}": ranks < size for size in plan.sizes}

    fits = {}
    for subset, mask in {"all": ranks >= 0, **chosen, **plan.fixed}.items():
        kept = selector.get_support() if subset == "selected" else mask[sources]
        for model in plan.models:
            fitted, sigma, box = _fit_svm(fold, plan.classifier, model, train[:, kept])
            fits[subset, model] = (fold.answers(fitted, test[:, kept]), (mask.sum(), sigma, box))
    return _Outcome(weights, chosen, fits)


def _fit_svm(fold: Fold, classifier: BayesSVC, model: str, X: NDArray) -> tuple[Any, float, float]:
    if model == "tuned":
        tuned = fold.fit(classifier, X)
        return tuned, tuned.sigma_, tuned.box_
    gamma = 1 / max(np.sum(np.ptp(X, axis=0) > 0), 1)
    svc = SVC(gamma=gamma, class_weight=classifier.class_weight)
    return fold.fit(make_pipeline(StandardScaler(), svc), X), sigma_of(gamma), svc.C
