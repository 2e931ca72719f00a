"""Risks in place of yes-or-no answers, checked on new patients of a simulated cohort."""

import pandas as pd
from sklearn.pipeline import make_pipeline

from skcellmix import BayesSVC, NCASelector, validate_classifier
from skcellmix.datasets import make_cohort

cohort = make_cohort(2150, 12, 500, effect=1.0, random_state=0)
known, new = slice(0, 150), slice(150, None)

model = make_pipeline(NCASelector(random_state=0), BayesSVC(random_state=0))
model.fit(cohort.data[known], cohort.target[known])

risks = pd.DataFrame(
    {"predicted": model.predict_proba(cohort.data[new])[:, 1], "observed": cohort.target[new]}
)
fifths = pd.qcut(risks["predicted"], 5, labels=False).rename("fifth of risk")
print(risks.groupby(fifths).mean().round(2))
scores = validate_classifier(model, cohort.data[new], cohort.target[new])
print(scores[["auc", "brier_skill", "calibration_slope"]].round(2))
