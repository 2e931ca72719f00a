"""Impute and encode a clinical table, inside a Pipeline."""

from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ..._core._errors import DataLossWarning, InputError, RemarkWarning, listing, warn
from ..._core._estimators import (
    TableTransformerMixin,
    check_columns,
    check_input_features,
    made_unique,
    validate,
)
from ..._core._tables import TableLike, as_table
from ._columns import category_codes, is_numeric, learn_column, to_numbers
from ._identifiers import announce, non_features

# The percentiles that are kept of each column, to recognise other units.
_LANDMARKS = [0, 0.05, 0.5, 0.95, 1]


class CohortEncoder(TableTransformerMixin, BaseEstimator):
    """Turn a table with gaps and words into numbers, and remember their columns.

    A missing number becomes the training median. A column of two categories becomes
    one indicator, and a column of more gets one for each. A missing or unseen category
    becomes the training share of each, so it votes for none. Ids and dates are left out.

    Cells are read as :func:`~skcellmix.io.read_cohort` reads them: ``?`` is a gap, ``"3.5"``
    is a number, and ``yes`` is ``Yes``. Warnings name the columns that are left out, new
    categories, and columns that lie far outside their training range.

    Parameters
    ----------
    id_column : str, "auto" or None, default="auto"
        The column that identifies patients, and is no feature. Others that look like ids
        are left out as well, unless this is None.

    Attributes
    ----------
    sources_ : ndarray of shape (n_features_out,)
        Position of the input column behind each output column.
    categories_ : list
        For each input column, its categories, or None if it holds numbers. A column that
        is left out has no categories.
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

    def __init__(self, *, id_column: str | None = "auto") -> None:
        self.id_column = id_column

    def fit(self, X: TableLike, y: ArrayLike | None = None) -> Self:
        """Learn the categories, the medians and the shares.

        Parameters
        ----------
        X : table of shape (n_patients, n_features)
            Features, which may have gaps and words.
        y : ignored

        Returns
        -------
        CohortEncoder
            Itself, fitted.
        """
        table = as_table(X)
        frame = self._check(table, reset=True)
        left_out = non_features(frame, self.id_column) if table.has_column_names else {}
        announce(left_out, frame, self.id_column)
        self.categories_: list[list[str] | None] = [None] * frame.shape[1]
        self._marks = ["."] * frame.shape[1]
        for i, (name, numeric) in enumerate(zip(frame, is_numeric(frame), strict=True)):
            if name in left_out:
                self.categories_[i] = []
            elif not numeric:
                self.categories_[i], self._marks[i] = learn_column(frame.iloc[:, i])
        widths = [len(_indicated(categories)) for categories in self.categories_]
        self.sources_ = np.repeat(np.arange(len(widths)), widths)
        self._numeric = np.array([c is None for c in self.categories_])

        known = self._encode(frame)
        known[:, np.isnan(known).all(axis=0)] = 0
        self._landmarks = _quantiles(known, _LANDMARKS)
        means = np.nanmean(known, axis=0)
        self.fill_values_ = np.where(self._numeric[self.sources_], self._landmarks[2], means)
        return self

    def transform(self, X: TableLike) -> NDArray:
        """Return the table as numbers, with none missing.

        Parameters
        ----------
        X : table of shape (n_patients, n_features)
            The columns that `fit` had.

        Returns
        -------
        ndarray of shape (n_patients, n_features_out)
        """
        check_is_fitted(self)
        frame = self._check(X, reset=False)
        encoded = self._encode(frame)
        far = self._numeric[self.sources_] & _out_of_range(encoded, self._landmarks)
        if far.any():
            text = (
                f"Column {listing(frame.columns[self.sources_[far]])} lies far outside its "
                "training range. Check its units and its coding."
            )
            warn(RemarkWarning(text))
        return self._output(np.where(np.isnan(encoded), self.fill_values_, encoded), X)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NDArray:
        """Return the columns' names, with ``=category`` after an indicator's.

        Parameters
        ----------
        input_features : array-like of str, optional
            Names of the input columns, if `fit` had none.

        Returns
        -------
        ndarray of shape (n_features_out,)
        """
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

    def _check(self, X: TableLike, reset: bool) -> pd.DataFrame:
        table = as_table(X)
        if not table.has_column_names:
            return pd.DataFrame(validate(self, table, reset=reset, ensure_all_finite="allow-nan"))
        check_columns(self, table, reset=reset)
        if not all(table.shape):
            raise InputError(f"The table is empty: its shape is {table.shape}.")
        return table.frame().set_axis(made_unique(table.columns), axis=1).infer_objects()

    def _encode(self, frame: pd.DataFrame) -> NDArray:
        encoded = np.empty((len(frame), len(self.sources_)))
        plain = self._numeric & is_numeric(frame)
        encoded[:, plain[self.sources_]] = frame.loc[:, plain].to_numpy(float, na_value=np.nan)
        for i in np.unique(self.sources_[~plain[self.sources_]]):
            column, categories = frame.iloc[:, i], self.categories_[i]
            if categories is None:
                values, unseen = to_numbers(column, self._marks[i])
                # Among the grades 1, 2 and 3, a "3a" is a new category. A "<5" is not.
                if (
                    unseen
                    and not np.isin(self._landmarks[::2, self.sources_ == i], range(11)).all()
                ):
                    raise InputError(
                        f"Column {column.name!r} held numbers in training, but now has "
                        f"{listing(unseen, 3)}. Make those numbers, or leave them blank."
                    )
            else:
                codes, unseen = category_codes(column, categories)
                values = np.where(codes[:, None] < 0, np.nan, np.eye(len(categories))[codes])
                values = values[:, -len(_indicated(categories)) :]
            encoded[:, self.sources_ == i] = values.reshape(len(frame), -1)
            if unseen:
                text = (
                    f"Column {column.name!r} has {listing(unseen)}, which no training "
                    "patient had, so it counts as missing. Check its spelling."
                )
                warn(DataLossWarning(text))
        if (infinite := np.isinf(encoded).any(axis=0)).any():
            names = listing(frame.columns[self.sources_[infinite]])
            raise InputError(f"Column {names} has infinite values. Make them missing.")
        return encoded

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _indicated(categories: list[str] | None) -> list[str] | list[None]:
    """Return the categories that get an output column; [None] for numbers."""
    if categories is None:
        return [None]
    return categories[1:] if len(categories) == 2 else categories


def _quantiles(values: NDArray, levels: list[float]) -> NDArray:
    """Do as ``nanquantile`` by column, which is slow where there are no gaps."""
    quantiles, gaps = np.quantile(values, levels, axis=0), np.isnan(values)
    gappy = gaps.any(axis=0) & ~gaps.all(axis=0)
    if gappy.any():
        quantiles[:, gappy] = np.nanquantile(values[:, gappy], levels, axis=0)
    return quantiles


def _out_of_range(values: NDArray, landmarks: NDArray) -> NDArray:
    """Flag the columns of which a fifth is far out, or whose median has moved severalfold."""
    least, low, usual, high, most = landmarks
    reach = (most - least) / 2
    # An amount that cannot be negative may shrink tenfold and yet stay close to its range.
    far = (values > most + reach) | (values < np.where(least > 0, least / 2, -np.inf))
    far |= values < least - reach
    present, median = np.sum(~np.isnan(values), axis=0), _quantiles(values, [0.5])[0]
    # A skewed column has so wide a range that other units fit inside it.
    moved = (median > np.maximum(high, 3 * usual)) | (median < np.minimum(low, usual / 3))
    shifted = moved & (present >= 10) & (least >= 0) & (usual > 0) & (high > low)
    return (reach > 0) & (shifted | (far.sum(axis=0) > present / 5))
