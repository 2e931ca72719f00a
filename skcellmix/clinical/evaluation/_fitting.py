"""Fit a copy of any classifier to a cohort, with its parameters as the user set them."""

from contextlib import ExitStack, suppress
from copy import deepcopy
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import config_context
from sklearn.base import BaseEstimator, clone
from sklearn.ensemble import StackingClassifier
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.metrics import get_scorer, get_scorer_names
from sklearn.utils.metadata_routing import MetadataRouter, get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from ..._core._errors import InputError, listing, warn
from ..._core._estimators import takes
from ..._core._parameters import Seed
from ..._core._tables import Table
from ..cohort._censoring import censoring_weights
from ..cohort._cohort import Cohort
from ..cohort._encoder import RawTableEstimator
from ..cohort._models import learners, parts_of
from ..cohort._schema import as_known_patients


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
    follow_up = cohort.follow_up and cohort.follow_up.take(rows)
    if follow_up and has_fit_parameter(last, "follow_up"):
        metadata["follow_up"] = np.column_stack(np.broadcast_arrays(*follow_up[:3]))
    elif follow_up:
        _require_weights(last)
        weights = censoring_weights(follow_up)
        rows, metadata["sample_weight"] = rows[weights > 0], weights[weights > 0]
    if cohort.groups is not None:
        _doubt_inner_folds(model)
        metadata["groups"] = cohort.patients[rows]

    asking = [(p, key) for p, step in steps.items() for key in metadata if _request(step, key)]
    # Routing is on only to reach inside a step, since some transformers fail under it.
    routed = any(_must_route(steps[prefix], key) for prefix, key in asking)
    given = {key if routed else prefix + key: metadata[key] for prefix, key in asking}
    y, patients = cohort.y[rows], cohort.patients[rows]
    with config_context(enable_metadata_routing=routed), as_known_patients(), ExitStack() as loans:
        for part in parts_of(model):
            if seed is not None and getattr(part, "random_state", 0) is None:
                _lend(part, "random_state", seed, loans)
            if routed and "sample_weight" in given and _is_scored(part):
                _lend(part, "scoring", _weighted(part.scoring), loans)
        # A stack cannot be sent the groups that its own splitter needs.
        if isinstance(last, StackingClassifier) and takes(last.cv, "split", "groups"):
            _lend(last, "cv", list(last.cv.split(y, y, patients)), loans)
        try:
            return model.fit(features.take(rows).plain(), y, **given)
        except UnsetMetadataPassedError as error:
            raise InputError(
                f"scikit-learn cannot hand {listing(metadata)} to every part of the model, which "
                "needs them to allow for follow-up or for a patient's several rows. Name the "
                f"scoring of each search in it, or simplify it. ({error})"
            ) from error


def _require_weights(model: BaseEstimator) -> None:
    """Stop unless every classifier inside a model would get the censoring weights."""
    deaf = [part for part in learners(model) if not has_fit_parameter(part, "sample_weight")]
    if deaf or not _request(model, "sample_weight"):
        raise InputError(
            f"{type([*deaf, model][0]).__name__} cannot be given sample_weight, so it cannot allow "
            "for patients who were not followed to the horizon. Use a classifier that can.",
            "time",
        )


def _must_route(step: BaseEstimator, metadata: str) -> bool:
    """Say whether only routing brings the metadata to all inside a step that take it.

    Without it, a wrapper that takes weights may keep them from a Pipeline inside.
    """
    has_pipeline = any(hasattr(part, "steps") for part in parts_of(step))
    return has_pipeline or not has_fit_parameter(step, metadata)


def _is_scored(part: BaseEstimator) -> bool:
    """Say whether a part tunes itself by a scorer that routing can reach."""
    with suppress(NotImplementedError):
        is_router = isinstance(get_routing_for_object(part), MetadataRouter)
        return is_router and hasattr(part, "scoring")
    return False


def _weighted(scoring: Any) -> Any:
    """Return the same scorers, asking for the weights. A plain function cannot be given them."""
    if isinstance(scoring, list | tuple | set | dict):
        named = scoring if isinstance(scoring, dict) else {name: name for name in scoring}
        return {name: _weighted(scorer) for name, scorer in named.items()}
    scorer = get_scorer(scoring) if scoring in get_scorer_names() else deepcopy(scoring)
    return (
        scorer.set_score_request(sample_weight=True)
        if hasattr(scorer, "set_score_request")
        else scorer
    )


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
            # Not every part has a score, or one that takes part in routing.
            with suppress(AttributeError, TypeError):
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
