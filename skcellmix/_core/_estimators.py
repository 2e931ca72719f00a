"""Where the table adapter meets scikit-learn's conventions for estimators."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from ._alignment import in_another_order
from ._errors import InputError, RemarkWarning, warn
from ._tables import Matrix, Table, TableLike, row_names


def validate(estimator: BaseEstimator, table: Table, *, reset: bool, **options: Any) -> Matrix:
    """Do as scikit-learn's ``validate_data``, with the `options` of ``check_array``."""
    if not table.has_column_names:
        return validate_data(estimator, table.values, reset=reset, **options)
    check_columns(estimator, table, reset=reset)
    return check_array(table.matrix(), estimator=estimator, input_name="X", **options)


def check_columns(estimator: BaseEstimator, table: Table, *, reset: bool) -> None:
    """Learn or check ``n_features_in_`` and ``feature_names_in_``, but no values."""
    header = np.empty((0, len(table.columns)))
    if table.has_column_names:
        header = pd.DataFrame(header, columns=made_unique(table.columns))
    validate_data(estimator, header, reset=reset, skip_check_array=True)


def made_unique(names: pd.Index) -> pd.Index:
    """Number repeated names, as AnnData does. scikit-learn refuses repeats."""
    if names.is_unique:
        return names
    turns = pd.Series(names).groupby(names, dropna=False).cumcount()
    return pd.Index([f"{n}-{t}" if t else str(n) for n, t in zip(names, turns, strict=True)])


def check_input_features(estimator: BaseEstimator, input_features: ArrayLike | None) -> NDArray:
    """Return the input names for `get_feature_names_out`, checked as usual."""
    return OneToOneFeatureMixin.get_feature_names_out(estimator, input_features)


def _naming_rows(method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    def named(self: "TableTransformerMixin", X: TableLike, *args: Any, **options: Any) -> Any:
        result = method(self, X, *args, **options)
        rows = row_names(X, names_first=self._names_first)
        if isinstance(result, pd.DataFrame) and rows is not None:
            result.index = rows
        return result

    return named


def _checking_order(method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    def checked(
        self: "TableTransformerMixin", X: TableLike, y: object = None, *args: Any, **options: Any
    ) -> Any:
        result = method(self, X, y, *args, **options)
        if in_another_order(y, row_names(X, names_first=self._names_first)):
            text = (
                "y has the rows' names in another order, and the next step of a Pipeline "
                "may pair them by position. Put y in the rows' order, as in y.loc[X.index]."
            )
            if not isinstance(result, pd.DataFrame):
                raise InputError(text)
            warn(RemarkWarning(text))
        return result

    return checked


class TableTransformerMixin(TransformerMixin):
    """A transformer that knows the row names of every kind of table.

    Its pandas output keeps them. And as a Pipeline hands `y` on untouched, its
    ``fit_transform`` does not let labels in another order pass to steps that cannot tell.
    """

    _names_first = False
    """Whether the estimator reads its tables with that option of `as_table`."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "transform" in vars(cls):
            cls.transform = _naming_rows(cls.transform)
            cls.fit_transform = _checking_order(_naming_rows(cls.fit_transform))


class TableSelectorMixin(SelectorMixin, TableTransformerMixin):
    """A selector by its ``support_``. Its own ``transform`` takes every kind of table."""

    support_: NDArray

    def _get_support_mask(self) -> NDArray:
        check_is_fitted(self)
        return self.support_
