"""Sensitivity and specificity for scikit-learn's searches."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import make_scorer, recall_score

from ..cohort._outcome import find_event


def sensitivity_scorer(pos_label: object = None) -> Callable[..., float]:
    """Return a scorer for the share of events that are predicted as events.

    Parameters
    ----------
    pos_label : optional
        The event. Needed unless the labels are 0 and 1, or booleans.

    Returns
    -------
    callable
        For the ``scoring`` of any search or cross-validation.

    See Also
    --------
    specificity_scorer : The same for the other patients.

    Examples
    --------
    >>> from sklearn.dummy import DummyClassifier
    >>> from skcellmix import sensitivity_scorer
    >>> X, y = [[0], [1], [2]], ["died", "lived", "lived"]
    >>> sensitivity_scorer("died")(DummyClassifier().fit(X, y), X, y)
    0.0
    """
    return make_scorer(_rate, event=pos_label, among_events=True)


def specificity_scorer(pos_label: object = None) -> Callable[..., float]:
    """Return a scorer for the share of other patients not predicted as events.

    Parameters
    ----------
    pos_label : optional
        The event. Needed unless the labels are 0 and 1, or booleans.

    Returns
    -------
    callable
        For the ``scoring`` of any search or cross-validation.

    See Also
    --------
    sensitivity_scorer : The same for the patients with the event.

    Examples
    --------
    >>> from sklearn.dummy import DummyClassifier
    >>> from skcellmix import specificity_scorer
    >>> X, y = [[0], [1], [2]], ["died", "lived", "lived"]
    >>> specificity_scorer("died")(DummyClassifier().fit(X, y), X, y)
    1.0
    """
    return make_scorer(_rate, event=pos_label, among_events=False)


def _rate(y_true: ArrayLike, y_pred: ArrayLike, event: object, among_events: bool) -> float:
    truth, predicted = np.ravel(y_true), np.ravel(y_pred)
    classes = np.union1d(truth, predicted)
    # A fold may hold one class only, and then proves nothing about a named event.
    if event is None or len(classes) > 1:
        classes = np.union1d(classes, [0, 1]) if set(classes) < {0, 1} else classes
        event = classes[find_event(classes, event)]
    return recall_score(
        truth == event, predicted == event, pos_label=among_events, zero_division=np.nan
    )
