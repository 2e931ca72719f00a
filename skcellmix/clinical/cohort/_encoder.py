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
from ..._core._roles import Roles, find_roles
from ..._core._tables import TableLike, as_table
from ._columns import check_blank_columns, encode, indicated, is_numeric, learn_column
from ._questions import ask_about_serials

# The percentiles that are kept of each column, to recognise other units.
_LANDMARKS = [0, 0.05, 0.5, 0.95, 1]


class CohortEncoder(TableTransformerMixin, BaseEstimator):
    """Turn a table with gaps and words into numbers, and remember their columns.

    A missing number becomes the training median. A column of two categories becomes
    one indicator, and a column of more gets one for each. A missing or unseen category
    becomes the training share of each, so it votes for none. Ids and dates are left out.

    Cells are read as :func:`~skcellmix.io.read_cohort` reads them: ``?`` is a gap, ``"3.5"``
    is a number, and ``yes`` is ``Yes``, unless the column has the type "category". Warnings
    name the columns that are left out, new categories, columns that lie far outside their
    training range, and patients without values. It is an error if half of the columns are
    blank for every new patient.

    Parameters
    ----------
    id_column : str, "auto" or None, default="auto"
        The column that identifies patients, and is no feature. Others that plainly are ids
        are left out as well, and what may be a running number is asked about, unless this
        is None.

    Attributes
    ----------
    sources_ : ndarray of shape (n_features_out,)
        Position of the input column behind each output column.
    categories_ : list
        For each input column, its categories, or None if it holds numbers. A column that
        is left out has no categories.
    fill_values_ : ndarray of shape (n_features_out,)
        What stands in for a missing value.
    recorded_ : ndarray of shape (n_columns,)
        Share of the training patients who have a value; 0 for a column that is left out.

    See Also
    --------
    make_cohort_pipeline : This encoder and the recommended classifier.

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
        roles = find_roles(frame, self.id_column) if table.has_column_names else Roles({})
        if table.has_column_names and self.id_column is not None:
            ask_about_serials(frame.drop(columns=list(roles.left_out)))
        roles.announce(frame.columns)
        self.categories_: list[list[str] | None] = [None] * frame.shape[1]
        self._marks = ["."] * frame.shape[1]
        for i, (name, numeric) in enumerate(zip(frame, is_numeric(frame), strict=True)):
            if name in roles.left_out:
                self.categories_[i] = []
            elif not numeric:
                self.categories_[i], self._marks[i] = learn_column(frame.iloc[:, i])
        widths = [len(indicated(categories)) for categories in self.categories_]
        self.sources_ = np.repeat(np.arange(len(widths)), widths)
        self._numeric = np.array([c is None for c in self.categories_])

        known = encode(frame, self.categories_, self._marks)
        self.recorded_ = np.zeros(frame.shape[1])
        self.recorded_[self.sources_] = np.mean(~np.isnan(known), axis=0)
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
        encoded = encode(frame, self.categories_, self._marks)
        usual = np.flatnonzero(self.recorded_ > 0.5)
        gaps = np.isnan(encoded[:, np.searchsorted(self.sources_, usual)])
        check_blank_columns(pd.DataFrame(gaps, columns=frame.columns[usual]))
        if len(usual) > 2 and (empty := gaps.all(axis=1)).any():
            text = f"Patient {listing(frame.index[empty])} has no values, and gets typical ones."
            warn(DataLossWarning(f"{text} A risk from those means nothing."))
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
                for category in indicated(categories)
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

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def source_numbers(names: ArrayLike) -> NDArray:
    """Number the encoder's output columns by the feature that each came from."""
    # The name "age>=65" is no indicator.
    sources = pd.Index(names).astype(str).str.replace(r"(?<![<>!=])=(?!=).*", "", regex=True)
    return pd.factorize(sources)[0]


def _quantiles(values: NDArray, levels: list[float]) -> NDArray:
    """Do as ``nanquantile`` by column, which loops over the columns."""
    ordered, places = (
        np.sort(values, axis=0),
        np.outer(levels, np.sum(~np.isnan(values), axis=0) - 1),
    )
    low, high = (np.take_along_axis(ordered, f(places).astype(int), 0) for f in (np.floor, np.ceil))
    return low + (high - low) * (places % 1)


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
