"""Fit a copy of any classifier to a cohort, with its parameters as the user set them."""

from contextlib import ExitStack, suppress

import numpy as np
from numpy.typing import NDArray
from sklearn import config_context
from sklearn.base import BaseEstimator, clone
from sklearn.ensemble import StackingClassifier
from sklearn.utils.validation import has_fit_parameter

from ..._core._errors import InputError, warn
from ..._core._estimators import takes
from ..._core._parameters import Seed
from ..._core._tables import Table
from ..cohort._cohort import Cohort
from ..cohort._encoder import RawTableEstimator
from ..cohort._models import parts_of
from ..cohort._outcome import censoring_weights
from ..cohort._schema import ARE_NEW


def fit_clone(
    estimator: BaseEstimator, features: Table, cohort: Cohort, rows: NDArray | slice, seed: Seed
) -> BaseEstimator:
    """Fit a clone to these rows, and tell it their patients and follow-up if it takes them."""
    model, rows = clone(estimator), np.arange(len(cohort.y))[rows]
    for part in parts_of(model):
        if isinstance(part, RawTableEstimator):
            part._settle(cohort.schema)

    steps = {f"{name}__": step for name, step in getattr(model, "steps", [])} or {"": model}
    last, metadata = list(steps.values())[-1], {}
    if cohort.follow_up is not None and has_fit_parameter(last, "follow_up"):
        metadata["follow_up"] = np.column_stack(np.broadcast_arrays(*cohort.follow_up))[rows]
    elif cohort.follow_up is not None:
        if not _request(last, "sample_weight"):
            raise InputError(
                f"{type(last).__name__} cannot be given sample_weight, so it cannot allow for "
                "patients who were not followed to the horizon. Use a classifier that can.",
                "time",
            )
        weights = censoring_weights(*cohort.follow_up.take(rows))
        rows, metadata["sample_weight"] = rows[weights > 0], weights[weights > 0]
    if cohort.groups is not None:
        _doubt_inner_folds(model)
        metadata["groups"] = cohort.patients[rows]

    asking = [(p, key) for p, step in steps.items() for key in metadata if _request(step, key)]
    # Routing is on only to reach inside a step, since some transformers fail under it.
    routed = not all(has_fit_parameter(steps[prefix], key) for prefix, key in asking)
    given = {key if routed else prefix + key: metadata[key] for prefix, key in asking}
    y, patients = cohort.y[rows], cohort.patients[rows]
    with config_context(enable_metadata_routing=routed), ExitStack() as loans:
        loans.callback(ARE_NEW.reset, ARE_NEW.set(False))
        for part in parts_of(model):
            if seed is not None and getattr(part, "random_state", 0) is None:
                _lend(part, "random_state", seed, loans)
        # A stack cannot be sent the groups that its own splitter needs.
        if isinstance(last, StackingClassifier) and takes(last.cv, "split", "groups"):
            _lend(last, "cv", list(last.cv.split(y, y, patients)), loans)
        return model.fit(features.take(rows).plain(), y, **given)


def _lend(part: BaseEstimator, name: str, value: object, loans: ExitStack) -> None:
    """Give a parameter this value during the fit, and the user's own again after it."""
    loans.callback(setattr, part, name, getattr(part, name))
    setattr(part, name, value)


def _request(step: BaseEstimator, metadata: str) -> bool:
    """Have each part that takes this metadata ask for it, and say whether any then gets it."""
    # A stack hands all that it is sent to its final estimator, which would fail on the groups.
    stacks = [
        p for p in parts_of(step) if isinstance(p, StackingClassifier) and metadata == "groups"
    ]
    sealed = [id(part) for stack in stacks for part in parts_of(stack)]
    # AdaBoost, for one, takes no part in routing.
    with config_context(enable_metadata_routing=True), suppress(NotImplementedError):
        for part in parts_of(step):
            if has_fit_parameter(part, metadata) and hasattr(part, "set_fit_request"):
                part.set_fit_request(**{metadata: id(part) not in sealed})
            if metadata == "sample_weight" and hasattr(part, "set_score_request"):
                part.set_score_request(sample_weight=True)
        if takes(step, "fit", metadata) or takes(step, "fit_transform", metadata):
            return True
    return has_fit_parameter(step, metadata)


def _doubt_inner_folds(model: BaseEstimator) -> None:
    """Name the searches and calibrations whose own folds know nothing of patients."""
    for part in parts_of(model):
        cv = part.get_params(deep=False).get("cv", "prefit")
        told = isinstance(cv, str) or has_fit_parameter(part, "groups")
        if not (told or takes(cv, "split", "groups")):
            warn(
                f"The inner folds of {type(part).__name__} may part a patient's rows. The scores "
                "stay honest, but the model may overfit. If it can take one, give it "
                "`cv=StratifiedGroupKFold()`."
            )
