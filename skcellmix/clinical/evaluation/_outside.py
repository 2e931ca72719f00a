"""Apply a fitted model to the patients of another cohort."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator

from ..._core._alignment import align_labels
from ..._core._errors import InputError, holding_warnings, listing, warn
from ..._core._parameters import find_name
from ..._core._tables import Table, as_table
from ..cohort._checks import find_event
from ..cohort._cohort import Cohort, prepare_cohort
from ..cohort._columns import category_codes, find_gaps, have_enough
from ._predictions import ask, tabulate


def prepare_outside(
    names: Iterable[Hashable] | None,
    classes: NDArray,
    table: Table,
    y: ArrayLike,
    pos_label: object,
    **stated: Any,
) -> Cohort:
    """Prepare a cohort for a model of the features `names`, with the outcome as it spells it."""
    outcome = pd.Series(align_labels(y, table, "The outcome"))
    codes = category_codes(outcome, list(map(str, classes)))[0]
    codes = np.where(
        outcome.isin(classes), pd.Index(classes, dtype=object).get_indexer(outcome), codes
    )
    if codes.min() < 0:
        raise InputError(
            f"The outcome has {listing(outcome[codes < 0].unique())}, but the model knows "
            f"only {listing(classes)}. Code both cohorts alike."
        )
    features = _their_names(names, table)
    others = [name for name in table.columns if name not in features]
    event = classes[find_event(classes, pos_label)]
    return prepare_cohort(table, classes[codes], event, features=features, drop=others, **stated)


def outside_answers(fitted: BaseEstimator, table: Table, event: object) -> dict[str, NDArray]:
    """Return a model's answers, and the ``row`` of each patient who has enough features."""
    names, rows = getattr(fitted, "feature_names_in_", None), np.arange(table.shape[0])
    # Each of the model's methods would give the same warnings.
    with holding_warnings() as held:
        if names is not None and table.has_column_names:
            frame = table.frame()[_their_names(names, table)].set_axis(names, axis=1)
            first = fitted[0] if hasattr(fitted, "steps") else fitted
            usual = getattr(first, "recorded_", np.ones(len(names))) > 0.5
            table, rows = as_table(frame), rows[have_enough(find_gaps(frame.loc[:, usual]))]
        said = ask(fitted, table.take(rows).plain(), event)
    for warning in {str(warning): warning for warning in held}.values():
        warn(warning)
    return {"row": rows, "repeat": 0 * rows, "fold": 0 * rows} | said


def outside_predictions(fitted: BaseEstimator, cohort: Cohort) -> pd.DataFrame:
    """Return the table of :func:`cross_predict` for a model that was fitted elsewhere."""
    return tabulate(cohort, [outside_answers(fitted, cohort.given, cohort.event_label)])


def _their_names(names: Iterable[Hashable] | None, table: Table) -> list[Hashable]:
    if names is None or not table.has_column_names:
        return list(table.columns)
    return [n if n in table.columns else find_name(n, table.columns, "column") for n in names]
