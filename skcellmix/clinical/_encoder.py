"""Impute and encode a clinical table, inside a Pipeline."""

from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from .._core._errors import InputError, listing
from .._core._estimators import TableTransformerMixin, check_input_features
from ._identifiers import holds_dates

MAX_CATEGORIES = 100


class CohortEncoder(TableTransformerMixin, BaseEstimator):
    """Turn a table with gaps and words into numbers, and remember their columns.

    A missing number becomes the training median. A column of two categories becomes
    one indicator, and a column of more gets one for each. A missing or unseen category
    becomes the training share of each, so it votes for none. No column is dropped.

    Attributes
    ----------
    sources_ : ndarray of shape (n_features_out,)
        Position of the input column behind each output column.
    categories_ : list
        For each input column, its categories, or None if it holds numbers.
    fill_values_ : ndarray of shape (n_features_out,)
        What stands in for a missing value.

    Examples
    --------
    >>> import pandas as pd
    >>> from skcellmix import CohortEncoder
    >>> X = pd.DataFrame({"age": [50, None, 70], "smoker": ["no", "yes", None]})
    >>> CohortEncoder().set_output(transform="pandas").fit_transform(X)
        age  smoker=yes
    0  50.0         0.0
    1  60.0         1.0
    2  70.0         0.5
    """

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Learn the categories, the medians and the shares."""
        table = self._check(X, reset=True)
        self.categories_ = [_categories(column) for _, column in table.items()]
        widths = [len(_indicated(categories)) for categories in self.categories_]
        self.sources_ = np.repeat(np.arange(len(widths)), widths)
        encoded = pd.DataFrame(self._encode(table))
        numeric = np.array([c is None for c in self.categories_])[self.sources_]
        known = encoded.fillna(dict.fromkeys(encoded.columns[encoded.isna().all()], 0))
        self.fill_values_ = np.where(numeric, known.median(), known.mean())
        return self

    def transform(self, X: ArrayLike) -> NDArray:
        """Return the table as numbers, with none missing."""
        check_is_fitted(self)
        encoded = self._encode(self._check(X, reset=False))
        return np.where(np.isnan(encoded), self.fill_values_, encoded)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NDArray:
        """Return the columns' names, with ``=category`` after an indicator's."""
        check_is_fitted(self)
        names = check_input_features(self, input_features)
        return np.array(
            [
                name if category is None else f"{name}={category}"
                for name, categories in zip(names, self.categories_, strict=True)
                for category in _indicated(categories)
            ],
            dtype=object,
        )

    def _check(self, X: Any, reset: bool) -> pd.DataFrame:
        if isinstance(X, pd.DataFrame):
            return validate_data(self, X, reset=reset, skip_check_array=True).infer_objects()
        return pd.DataFrame(validate_data(self, X, reset=reset, ensure_all_finite="allow-nan"))

    def _encode(self, table: pd.DataFrame) -> NDArray:
        columns = []
        for (name, column), categories in zip(table.items(), self.categories_, strict=True):
            if categories is None:
                columns.append(_numbers(name, column))
                continue
            text = column.astype(object).map(str, na_action="ignore").to_numpy(na_value="")
            known = np.isin(text, categories)
            columns += [np.where(known, text == c, np.nan) for c in _indicated(categories)]
        return np.column_stack(columns)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _categories(column: pd.Series) -> list[str] | None:
    if pd.api.types.is_numeric_dtype(column) or (column.dtype == object and column.isna().all()):
        return None
    categories = sorted(set(map(str, column.dropna())))
    if isinstance(column.dtype, pd.CategoricalDtype):
        numbers = pd.Series(dtype=float)
    else:
        numbers = pd.to_numeric(pd.Series(categories, dtype=object), errors="coerce")
    if numbers.notna().sum() > max(5, len(categories) / 2):
        raise InputError(
            f"Column {column.name!r} holds numbers as text, such as "
            f"{listing(np.array(categories)[np.argsort(numbers.notna())], 3)}. Convert it, "
            "or read the file with skcellmix.io.read_cohort."
        )
    if holds_dates(column) or len(categories) > MAX_CATEGORIES:
        raise InputError(
            f"Column {column.name!r} holds dates, or free text with over {MAX_CATEGORIES} "
            "categories. Drop it, or turn it into a number."
        )
    return categories or [""]


def _indicated(categories: list[str] | None) -> list[Any]:
    """Return the categories that get an output column; [None] for numbers."""
    if categories is None:
        return [None]
    return categories[1:] if len(categories) == 2 else categories


def _numbers(name: Any, column: pd.Series) -> NDArray:
    try:
        values = column.to_numpy(dtype=float, na_value=np.nan)
    except ValueError as error:
        raise InputError(f"Column {name!r} held numbers in fit, but now: {error}.") from error
    if np.isinf(values).any():
        raise InputError(f"Column {name!r} has infinite values. Make them missing.")
    return values
