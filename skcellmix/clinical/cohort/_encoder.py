"""Impute and encode a clinical table, inside a Pipeline."""

from dataclasses import replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ..._core._columns import Missing, patient_rank
from ..._core._errors import InputError, ask_all, listing, warn
from ..._core._estimators import TableTransformerMixin, check_columns, validate
from ..._core._tables import TableLike, as_table
from ._decisions import Decisions, Names, Stated, decide
from ._questions import ask_about_serials
from ._schema import CATEGORY, NUMBER, Schema, as_frame, indicators


class RawTableEstimator(BaseEstimator):
    """An estimator that takes a table with gaps and words, and keeps its `Schema`."""

    _settled: Schema | None = None
    _names: pd.Index

    def _settle(self, schema: Schema) -> None:
        """Take what was decided on the whole cohort, of which `fit` may see only a fold.

        Like the choice of ``set_output``, this is no parameter, and clones keep it. So it holds
        inside any search or ensemble, whether or not that routes metadata.
        """
        self._settled = schema

    def __sklearn_clone__(self) -> Self:
        copy = super().__sklearn_clone__()
        vars(copy).update({"_settled": self._settled} if self._settled else {})
        return copy

    def _check(self, X: TableLike, reset: bool) -> pd.DataFrame:
        """Check the table as scikit-learn does, and give its columns the names of `fit`."""
        table = as_table(X)
        if table.has_column_names and self._settled and not reset:
            # The cohort's table may come again, with the columns that `fit` was spared.
            spared = [name for name in self._settled.left_out if name not in self._names]
            table = as_table(table.frame().drop(columns=spared, errors="ignore"))
        if table.has_column_names:
            check_columns(self, table, reset=reset)
        else:
            table = as_table(validate(self, table, reset=reset, ensure_all_finite="allow-nan"))
        if not all(table.shape):
            raise InputError(f"The table is empty: its shape is {table.shape}.")
        frame = as_frame(table)
        if reset:
            self._names, self._has_names = frame.columns, table.has_column_names
        return frame.set_axis(self._names, axis=1)

    def _decide(self, frame: pd.DataFrame) -> Decisions:
        stated = Stated.among(self.get_params()).spelt_as(frame, self._settled)
        stated = stated if self._has_names else replace(stated, keep=list(frame))
        decisions = decide(frame, stated, self._settled, is_whole=False)
        settled = self._settled.feature_names if self._settled else []
        doubted = decisions.features.drop(columns=[*settled, *stated.keep], errors="ignore")
        doubted = doubted.iloc[:, :0] if stated.id_column is None else doubted
        ask_all([*decisions.questions, *ask_about_serials(doubted, stated)])
        decisions.announce(stated)
        if names := [n for n in doubted.select_dtypes(exclude=float) if patient_rank(doubted[n])]:
            text = f"Column {listing(names)} is used as a feature. If it identifies patients, give"
            warn(f"{text} `id_column={names[0]!r}`.")
        return decisions

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class CohortEncoder(TableTransformerMixin, RawTableEstimator):
    """Turn a table with gaps and words into numbers, and remember their columns.

    A missing number becomes the training median. A column of two categories becomes
    one indicator, named like ``smoker=yes``, and a column of more gets one for each. A missing or
    unseen category becomes the training share of each. Ids and dates are left out.

    Cells are read as :func:`~skcellmix.io.read_cohort` reads them: ``?`` is a gap, ``"3.5"``
    is a number, and ``yes`` is ``Yes``, unless the column has the type "category". In new
    patients, a code that the column never had, such as 9 among 0 and 1, is a gap. Warnings name
    those, values far outside the usual range, and patients who lack most features. It is an
    error if half of the columns are blank for every new patient.

    Parameters
    ----------
    id_column, missing, keep, drop, categorical
        As in :func:`evaluate_classifier`, which also honours what is stated here. The encoder
        may see only one fold, so it finds ids by their names, and asks about no code for a gap.

    Attributes
    ----------
    schema_ : Schema
        Each column's role, codes for a gap, and categories or usual range.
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
    >>> X = pd.DataFrame({"age": [50, 999, 70], "smoker": ["no", "yes", None]})
    >>> CohortEncoder(missing=999).set_output(transform="pandas").fit_transform(X)
        age  smoker=yes
    0  50.0         0.0
    1  60.0         1.0
    2  70.0         0.5
    """

    def __init__(
        self,
        *,
        id_column: str | None = "auto",
        missing: Missing = "auto",
        keep: Names = (),
        drop: Names = (),
        categorical: Names = (),
    ) -> None:
        self.id_column = id_column
        self.missing = missing
        self.keep = keep
        self.drop = drop
        self.categorical = categorical

    def fit(self, X: TableLike, y: ArrayLike | None = None) -> Self:
        """Learn the categories, the medians and the shares.

        Parameters
        ----------
        X : table of shape (n_patients, n_features)
            Features, which may have gaps and words.
        y : ignored

        Returns
        -------
        self
        """
        self._fit(X)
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
        features = self.schema_.apply(self._check(X, reset=False))
        return self._output(self._filled(self._encode(features)), X)

    def _fit_transform(self, X: TableLike, y: object, **params: object) -> NDArray:
        return self._filled(self._fit(X))

    def _names_out(self, names: NDArray) -> list[str]:
        columns = zip(names, map(_indicated, self.categories_), strict=True)
        return [name if c is None else f"{name}={c}" for name, shown in columns for c in shown]

    def _fit(self, X: TableLike) -> NDArray:
        """Return the training patients as numbers, with their gaps."""
        schema, features, *_ = self._decide(self._check(X, reset=True))
        self.schema_ = schema.learn(features, np.ones(len(features)))
        self.categories_ = [None if c.role == NUMBER else list(c.levels) for c in schema.columns]
        widths = [len(_indicated(categories)) for categories in self.categories_]
        self.sources_ = np.repeat(np.arange(len(widths)), widths)
        self._numeric = np.array([self.categories_[i] is None for i in self.sources_], dtype=bool)
        self.recorded_ = features.notna().mean().reindex(self._names, fill_value=0).to_numpy()
        encoded = self._encode(features)
        known = np.where(np.isnan(encoded).all(axis=0), 0, encoded)
        self.fill_values_ = np.where(self._numeric, np.nanmedian(known, 0), np.nanmean(known, 0))
        return encoded

    def _encode(self, features: pd.DataFrame) -> NDArray:
        encoded = np.empty((len(features), len(self.sources_)))
        numbers = features.select_dtypes(exclude="category")
        encoded[:, self._numeric] = numbers.to_numpy(float, na_value=np.nan)
        for position, column in enumerate(self.schema_.columns):
            if column.role == CATEGORY:
                values = indicators(features[column.name])
                encoded[:, self.sources_ == position] = values[:, len(column.levels) == 2 :]
        return encoded

    def _filled(self, encoded: NDArray) -> NDArray:
        return np.where(np.isnan(encoded), self.fill_values_, encoded)


def _indicated(categories: list[str] | None) -> list[str] | list[None]:
    """Return the categories that get a column of their own; [None] for numbers."""
    if categories is None:
        return [None]
    return categories[1:] if len(categories) == 2 else categories
