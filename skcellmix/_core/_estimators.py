"""Where the table adapter meets scikit-learn's conventions for estimators."""

from typing import Any, no_type_check

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from ._alignment import in_another_order
from ._errors import InputError, warn
from ._tables import Matrix, Table, TableLike, made_unique, row_names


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


def check_input_features(estimator: BaseEstimator, input_features: ArrayLike | None) -> NDArray:
    """Return the input names for `get_feature_names_out`, checked as usual."""
    return OneToOneFeatureMixin.get_feature_names_out(estimator, input_features)


def takes(consumer: object, method: str, metadata: str) -> bool:
    """Say whether scikit-learn's routing would hand this metadata to a method."""
    return bool(get_routing_for_object(consumer).consumes(method, [metadata]))


class TableTransformerMixin(TransformerMixin):
    """A transformer that knows the row names of every kind of table.

    Its ``transform`` ends in `_output`, and `_names_out` turns the input's names into the output's.
    """

    _names_first = False
    """Whether the estimator reads its tables with that option of `as_table`."""

    def transform(self, X: TableLike) -> TableLike:
        """Return `X` itself, which scikit-learn puts in the container of ``set_output``."""
        return X

    @no_type_check  # An estimator's own names the parameters of its fit.
    def fit_transform(self, X: TableLike, y: object = None, **params: Any) -> TableLike:
        """Fit to `X`, and transform it.

        Parameters
        ----------
        X, y, params
            As for `fit`.

        Returns
        -------
        ndarray
            As from `transform`.
        """
        return self._output(self._fit_transform(X, y, **params), X, y)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NDArray:
        """Name the columns of the output.

        Parameters
        ----------
        input_features : array-like of str, optional
            The names of the input's columns, where `fit` had none.

        Returns
        -------
        ndarray of str
        """
        check_is_fitted(self)
        return np.array(self._names_out(check_input_features(self, input_features)), dtype=object)

    def _fit_transform(self, X: TableLike, y: object, **params: Any) -> TableLike:
        return self.fit(X, y, **params).transform(X)

    def _output(self, values: Matrix, X: TableLike, y: object = None) -> TableLike:
        """Return the result for `X`, under its row names if pandas output was asked for.

        A Pipeline hands `y` on untouched, so labels in another order are stopped here,
        before they reach a step that cannot tell.
        """
        output = TableTransformerMixin.transform(self, values)
        rows = row_names(X, names_first=self._names_first)
        is_named = isinstance(output, pd.DataFrame)
        if in_another_order(y, rows):
            text = (
                "y has the rows' names in another order, and the next step of a Pipeline "
                "may pair them by position. Put y in the rows' order, as in y.loc[X.index]."
            )
            if not is_named:
                raise InputError(text)
            warn(text)
        if is_named and rows is not None:
            output.index = rows
        return output


class TableSelectorMixin(SelectorMixin, TableTransformerMixin):
    """A selector by its ``support_``. Its own ``transform`` takes every kind of table."""

    support_: NDArray

    def _get_support_mask(self) -> NDArray:
        check_is_fitted(self)
        return self.support_
