"""Compare models and feature subsets on one cohort."""

from collections.abc import Hashable, Mapping, Sequence

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from ..._core._gaps import Missing
from ..._core._parameters import Seed
from ..._core._tables import TableLike, as_table
from ..cohort._cohort import Time, prepare_cohort
from ..cohort._overlap import unseen
from ..models import BayesSVC
from ..selection import NCASelector
from ._comparison import Plan, SubsetComparison, run_plan
from ._outside import prepare_outside
from ._protocol import FOLDS, N_REPEATS


def compare_feature_subsets(
    X: TableLike,
    y: ArrayLike,
    *,
    sizes: Sequence[int] | None = (1, 2, 3, 4, 5),
    subsets: Mapping[str, Sequence[Hashable]] | None = None,
    models: Sequence[str] | Mapping[str, BaseEstimator] = ("untuned", "tuned"),
    selector: NCASelector | None = None,
    classifier: BaseEstimator | None = None,
    folds: int | Sequence[int] = FOLDS,
    n_repeats: int = N_REPEATS,
    pos_label: object = None,
    groups: ArrayLike | None = None,
    confidence: float = 0.95,
    random_state: Seed = None,
    n_jobs: int | None = None,
    id_column: str | None = "auto",
    time: Time = "auto",
    horizon: float | None = None,
    missing: Missing = "auto",
    external: tuple[TableLike, ...] | None = None,
) -> SubsetComparison:
    """Compare all features, the selected ones and named subsets, on the same folds.

    Each fold imputes, encodes and fits the selector once, on its training patients
    only. The subsets are ``all``, ``selected`` (the selector's own choice), each
    ``top k`` by weight, and those in `subsets`. A column of categories counts as one
    feature. The best row of the table flatters, having been picked from several.

    Parameters
    ----------
    X : table of shape (n_patients, n_features)
        Features, which may have gaps and words.
    y : array-like of shape (n_patients,)
        Outcome.
    sizes : sequence of int or None, default=(1, 2, 3, 4, 5)
        Sizes of the subsets chosen inside each fold. Any above n_features are skipped.
        None selects nothing, and so compares only the models.
    subsets : mapping of str to list of columns, optional
        Fixed subsets. Their scores are honest only if they were named before
        anyone looked at these patients' outcomes.
    models : sequence of str, or mapping of str to classifier, default=("untuned", "tuned")
        "untuned" is ``SVC`` with its defaults, on standardised features and with the
        class weights of `classifier`. "tuned" is `classifier`. "kernel" and "logistic" are
        those of :func:`make_cohort_pipeline`, and "equation" is :class:`RiskEquation`.
        A mapping names classifiers of your own.
    selector : NCASelector, optional
        Replaces the default.
    classifier : classifier, optional
        Replaces the default `BayesSVC`.
    folds, n_repeats, pos_label, groups, confidence, random_state, n_jobs
        As in :func:`evaluate_classifier`.
    id_column, time, horizon, missing
        As in :func:`evaluate_classifier`.
    external : tuple, optional
        Another cohort's ``(X, y)``, or ``(X, y, time)`` unless `time` names a column. The
        models of a report are fitted to the whole of `X`, and tested on it.

    Returns
    -------
    SubsetComparison
        It unpacks into the DataFrames ``scores`` and ``features``, and keeps the
        ``predictions`` behind them.

    See Also
    --------
    skcellmix.report.make_report : Writes the result up.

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
    stated = {"id_column": id_column, "time": time, "horizon": horizon, "missing": missing}
    cohort, outside = prepare_cohort(X, y, pos_label, groups, **stated), None
    if external is not None:
        stated["time"] = external[2] if len(external) > 2 else time
        model, table = (cohort.table.columns, cohort.classes), as_table(external[0])
        outside = unseen(cohort, prepare_outside(*model, table, external[1], pos_label, **stated))
    steps = (
        NCASelector() if selector is None else selector,
        BayesSVC() if classifier is None else classifier,
    )
    plan = Plan(sizes, subsets or {}, models, *steps, folds, n_repeats, confidence, random_state)
    return run_plan(plan, cohort, outside, n_jobs)
