"""The direction and size of each risk factor."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtri

from ..._core._errors import InputError
from ..._core._parameters import check_number
from ..._core._roles import FEW_VALUES
from ..._core._tables import TableLike
from ..cohort._cohort import Cohort, prepare_cohort
from ..cohort._columns import typed
from ._firth import logistic_slopes

RATIO_COLUMNS = ["odds_ratio", "odds_ratio_low", "odds_ratio_high"]


def estimate_odds_ratios(
    X: TableLike,
    y: ArrayLike,
    *,
    pos_label: object = None,
    groups: ArrayLike | None = None,
    id_column: str | None = "auto",
    confidence: float = 0.95,
) -> pd.DataFrame:
    """Estimate how each feature, taken alone, changes the odds of the event.

    The ratios are adjusted neither for other features nor for selection: those of features
    picked for being strong are too far from 1. Each uses the patients who have a value.
    Measurements over three interquartile ranges beyond a quartile are brought in to that
    limit, so that one mistyped value cannot decide.

    Parameters
    ----------
    X, y, pos_label, groups, id_column, confidence
        As in :func:`evaluate_classifier`. `X` may have gaps and words.

    Returns
    -------
    DataFrame
        By feature: the ``contrast`` in words, its ``odds_ratio`` with ``_low`` and
        ``_high``, and the ``fewest_patients`` on either side of it. A measurement is
        compared across its interquartile range. Each category has a row, against "no" or
        its like, or else the first of two or the commonest of more.
        A ratio is NaN where it cannot be estimated, as for a constant.

    References
    ----------
    Firth (1993). Bias reduction of maximum likelihood estimates. Biometrika 80:27.

    Examples
    --------
    >>> from skcellmix.datasets import make_cohort
    >>> cohort = make_cohort(random_state=0)
    >>> ratios = estimate_odds_ratios(cohort.data, cohort.target)
    >>> bool((ratios.loc[cohort.risk_factors, "odds_ratio_low"] > 1).all())
    True
    """
    check_number("confidence", confidence, 0, 0.999, above=True)
    return odds_ratios(prepare_cohort(X, y, pos_label, groups, id_column), confidence)


def odds_ratios(cohort: Cohort, confidence: float) -> pd.DataFrame:
    """Do as :func:`estimate_odds_ratios` for a prepared cohort."""
    names, words, columns = zip(
        *(
            (name, *contrast)
            for name, column in typed(cohort.table.frame()).items()
            for contrast in _contrasts(column)
        ),
        strict=True,
    )
    values, weights = np.column_stack(columns), 1 / np.bincount(cohort.patients)[cohort.patients]
    slopes, errors = logistic_slopes(values, cohort.codes == cohort.event, weights)
    reach = ndtri((1 + confidence) / 2) * errors
    # Every contrast is coded so that its reference side is 0 or less.
    sides = weights @ (values > 0), weights @ (values <= 0)
    with np.errstate(over="ignore"):
        ratios = np.exp([slopes, slopes - reach, slopes + reach])
    table = {"contrast": words} | dict(zip(RATIO_COLUMNS, ratios, strict=True))
    table["fewest_patients"] = np.minimum(*sides).round().astype(int)
    return pd.DataFrame(table, pd.Index(names, name="feature", tupleize_cols=False))


def clearest(ratios: pd.DataFrame) -> pd.DataFrame:
    """Keep, of each feature's contrasts, the one most standard errors from no effect."""
    ratio, high = np.log(ratios[["odds_ratio", "odds_ratio_high"]].to_numpy().T)
    ordered = ratios.iloc[np.argsort(-np.abs(ratio) / (high - ratio), kind="stable")]
    return ordered.loc[~ordered.index.duplicated(), ["contrast", *RATIO_COLUMNS]]


def _reference(names: pd.Index, sizes: NDArray) -> int:
    """Choose the category to compare with: a "no", the first of two, or the commonest."""
    absent = names.str.lower().isin(["no", "none", "never", "absent", "negative", "normal"])
    if absent.any():
        return int(absent.argmax())
    return 0 if len(names) == 2 else int(sizes.argmax())


def _contrasts(column: pd.Series) -> Iterator[tuple[str, NDArray]]:
    """Yield each comparison in words, and as numbers in which it is a step of 1."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes, names = column.cat.codes.to_numpy(), column.cat.categories
        usual = _reference(names, np.bincount(codes[codes >= 0], minlength=len(names)))
        for code in np.setdiff1d(range(len(names)), usual) if len(names) > 1 else [usual]:
            coded = np.select([codes == usual, codes == code], [0, 1], np.nan)
            yield f"{names[code]} against {names[usual]}", coded
        return
    values = column.to_numpy(float, na_value=np.nan)
    if np.isinf(values).any():
        raise InputError(f"Column {column.name!r} has infinite values. Make them missing.")
    present = values[~np.isnan(values)]
    distinct = np.unique(present)
    if len(distinct) < 2:
        yield "constant", values * np.nan
    elif len(distinct) == 2:
        low, high = distinct
        yield f"{high:g} against {low:g}", (values - low) / (high - low)
    else:
        lower, median, upper = np.quantile(present, [0.25, 0.5, 0.75])
        step = upper - lower or np.median(np.abs(present[present != median] - median))
        values = np.clip(values, lower - 3 * step, upper + 3 * step)
        graded = len(distinct) <= FEW_VALUES and np.median(np.diff(distinct)) == 1
        step = 1 if graded else float(f"{step:.3g}")
        yield f"per {step:g} more", (values - min(median, distinct[-2])) / step
