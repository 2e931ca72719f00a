"""What a comparison shows, in the words that the terminal and the report share."""

from collections.abc import Hashable
from typing import NamedTuple

import pandas as pd

from ..._core._errors import listing
from ..cohort._questions import find_giveaways
from ._comparison import BASELINE, SubsetComparison
from ._predictions import compare_predictions
from ._protocol import telling_gaps


class Verdict(NamedTuple):
    """The judgement of a comparison's headline model, at its most folds."""

    text: str
    holds: bool
    """Whether the values are shown to predict the outcome."""
    folds: int
    lead: pd.Series | None
    """The model minus the baseline, unless it is the baseline."""
    giveaways: list[Hashable]
    """The features that all but spell out the outcome."""


def held_out(comparison: SubsetComparison, *key: object) -> pd.DataFrame:
    """Return the answers for one subset, model and fold count."""
    return comparison.predictions.groupby(["subset", "model", "folds"]).get_group(key)


def judge(comparison: SubsetComparison) -> Verdict:
    """Say whether the model beats chance and logistic regression, by the intervals alone."""
    plan, folds = comparison.plan, int(comparison.predictions["folds"].max())
    scores, lead = comparison.scores.loc[*plan.headline, folds], None
    if plan.headline != BASELINE:
        model, baseline = (held_out(comparison, *key, folds) for key in (plan.headline, BASELINE))
        lead = compare_predictions(model, baseline, plan.confidence).iloc[0]
    cohort, known = comparison.cohort, comparison.cohort.weights > 0
    giveaways = find_giveaways(cohort.features[known], cohort.events[known], slack=0.01)
    gaps, holds = telling_gaps(cohort), False
    if gaps.max() >= scores["auc_low"]:
        sure = gaps.max() >= scores["auc"]
        text = (
            f"The gaps predict, {'not' if sure else 'and perhaps not'} the values: whether "
            f"{listing([gaps.idxmax()])} is blank gives an AUC of {gaps.max():.2f} by itself."
        )
    elif not scores["auc_low"] > 0.5:
        text = "The model does not clearly beat chance."
    else:
        text, holds = f"The model beats chance{_against_the_baseline(lead)}.", True
    return Verdict(text, holds, folds, lead, giveaways)


def _against_the_baseline(lead: pd.Series | None) -> str:
    if lead is None:
        return ""
    if lead["auc_difference_low"] > 0:
        return ", and beats logistic regression"
    if lead["auc_difference_high"] < 0:
        return ", but logistic regression does better"
    return ", but is not clearly better or worse than logistic regression"
