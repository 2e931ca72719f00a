"""Risks in place of yes-or-no answers, on a simulated cohort.

The whole pipeline goes inside the calibration, so that the patients who calibrate a
model had no part in choosing its features.
"""

import pandas as pd
from sklearn.calibration import CalibratedClassifierCV
from sklearn.pipeline import make_pipeline

from skcellmix import BayesSVC, NCASelector
from skcellmix.datasets import make_cohort

cohort = make_cohort(2150, 12, 500, effect=1.0, random_state=0)
known, new = slice(0, 150), slice(150, None)

pipeline = make_pipeline(NCASelector(random_state=0), BayesSVC(random_state=0))
model = CalibratedClassifierCV(pipeline, method="sigmoid", cv=3)
model.fit(cohort.data[known], cohort.target[known])

risks = pd.DataFrame(
    {"predicted": model.predict_proba(cohort.data[new])[:, 1], "observed": cohort.target[new]}
)
fifths = pd.qcut(risks["predicted"], 5, labels=False).rename("fifth of risk")
print(risks.groupby(fifths).mean().round(2))
