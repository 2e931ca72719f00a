"""What a comparison shows, in the words that the terminal and the report share."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ..._core._errors import listing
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


def held_out(comparison: SubsetComparison, *key: object) -> pd.DataFrame:
    """Return the answers for one subset, model and fold count."""
    return comparison.predictions.groupby(["subset", "model", "folds"]).get_group(key)


def judge(comparison: SubsetComparison) -> Verdict:
    """Say whether the model beats chance and logistic regression, by the intervals alone."""
    plan, folds = comparison.plan, int(np.max(comparison.plan.folds))
    scores, lead = comparison.scores.loc[*plan.headline, folds], None
    if plan.headline != BASELINE:
        model, baseline = (held_out(comparison, *key, folds) for key in (plan.headline, BASELINE))
        lead = compare_predictions(model, baseline, plan.confidence).iloc[0]
    gaps = telling_gaps(comparison.cohort)
    if gaps.max() >= scores["auc_low"]:
        sure = gaps.max() >= scores["auc"]
        text = (
            f"The gaps predict, {'not' if sure else 'and perhaps not'} the values: whether "
            f"{listing([gaps.idxmax()])} is blank gives an AUC of {gaps.max():.2f} by itself."
        )
        return Verdict(text, False, folds, lead)
    if not scores["auc_low"] > 0.5:
        return Verdict("The model does not clearly beat chance.", False, folds, lead)
    if lead is None:
        rest = ""
    elif lead["auc_difference_low"] > 0:
        rest = ", and beats logistic regression"
    elif lead["auc_difference_high"] < 0:
        rest = ", but logistic regression does better"
    else:
        rest = ", but is not clearly better or worse than logistic regression"
    return Verdict(f"The model beats chance{rest}.", True, folds, lead)
