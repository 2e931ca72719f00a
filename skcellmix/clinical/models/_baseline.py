"""The model that a reviewer asks any other to beat."""

from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from ..._core._parameters import Seed
from ..._core._tables import TableLike, as_table
from ..cohort._checks import (
    CohortClassifierMixin,
    check_cohort,
    check_patients,
    encode_outcome,
)
from ..cohort._folds import Splitter, inner_folds
from ..cohort._patients import find_patients
from ..selection._scaling import Scale

C_GRID = np.logspace(-3, 1, 9)


class RidgeLogistic(CohortClassifierMixin, BaseEstimator):
    """Ridge logistic regression on standardised features, as a baseline for `BayesSVC`.

    The penalty has the least log-loss in inner folds that keep patients whole. As in
    `BayesSVC`, risks are for the training population, and `predict` counts the classes equally.

    Parameters
    ----------
    cv : int or splitter, default=5
        Inner folds. An integer shrinks to the size of the smallest class.
    random_state : int, RandomState or None, default=None
        Seeds the folds.

    Attributes
    ----------
    estimator_ : LogisticRegression
        The final model, on features of mean 0 and SD 1.
    C_ : float
        One over the penalty chosen, from 0.001 to 10.
    classes_ : ndarray
        The class labels.
    shares_ : ndarray of shape (n_classes,)
        Each class's share of the training rows.
    """

    __metadata_request__fit: ClassVar = {"groups": True}

    def __init__(self, *, cv: Splitter = 5, random_state: Seed = None) -> None:
        self.cv = cv
        self.random_state = random_state

    def fit(self, X: TableLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Choose the penalty and fit.

        Parameters
        ----------
        X, y, groups
            As in :meth:`BayesSVC.fit`.

        Returns
        -------
        RidgeLogistic
            Itself, fitted.
        """
        table = as_table(X)
        features, outcome = check_cohort(self, table, y)
        self.classes_, codes = encode_outcome(outcome)
        self.shares_ = np.bincount(codes) / len(codes)
        patients = find_patients(groups, table)
        self.scaler_ = Scale(features, True)
        features = self.scaler_.transform(features)
        seed = check_random_state(self.random_state).randint(2**31 - 1)
        losses = np.zeros(len(C_GRID))
        for train, test in inner_folds(self.cv, self.classes_, codes, patients, seed):
            model = LogisticRegression(max_iter=1000, warm_start=True)
            for step, C in enumerate(C_GRID):
                _penalized(model, C).fit(features[train], codes[train])
                risks = model.predict_proba(features[test])[np.arange(len(test)), codes[test]]
                losses[step] -= np.log(np.maximum(risks, 1e-12)).sum()
        self.C_ = float(C_GRID[losses.argmin()])
        model = _penalized(LogisticRegression(max_iter=1000), self.C_)
        self.estimator_ = model.fit(features, outcome)
        return self

    def predict_proba(self, X: TableLike) -> NDArray:
        """Return each patient's risk of each class.

        Parameters
        ----------
        X : table of shape (n_patients, n_features)
            The columns that `fit` had.

        Returns
        -------
        ndarray of shape (n_patients, n_classes)
        """
        check_is_fitted(self)
        features = self.scaler_.transform(check_patients(self, as_table(X)))
        return self.estimator_.predict_proba(features)

    def predict(self, X: TableLike) -> NDArray:
        """Return the class whose risk is highest against its share of the training rows.

        Parameters
        ----------
        X : table of shape (n_patients, n_features)
            The columns that `fit` had.

        Returns
        -------
        ndarray of shape (n_patients,)
        """
        risks = self.predict_proba(X)
        return self.classes_[np.argmax(risks / self.shares_, axis=1)]


def _penalized(model: LogisticRegression, C: float) -> LogisticRegression:
    # scikit-learn 1.10 replaces C by its inverse.
    return model.set_params(**{"alpha": 1 / C} if "alpha" in model.get_params() else {"C": C})
