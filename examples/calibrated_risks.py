"""Risks for new patients, from a simulated cohort with more features than patients.

`BayesSVC` gives risks by itself, but calibrates them on patients who also helped to choose
the features. Among this many, some fit those patients by luck, and the risks come out too
extreme. With the whole pipeline inside the calibration, they do not.
"""

import pandas as pd
from sklearn.calibration import CalibratedClassifierCV
from sklearn.pipeline import make_pipeline

from skcellmix import BayesSVC, NCASelector
from skcellmix.datasets import make_cohort

cohort = make_cohort(2150, 300, 500, n_risk_factors=6, effect=0.8, random_state=0)
known, new = slice(0, 150), slice(150, None)

pipeline = make_pipeline(NCASelector(random_state=0), BayesSVC(random_state=0))
models = {"The pipeline": pipeline, "Calibrated whole": CalibratedClassifierCV(pipeline, cv=3)}
for name, model in models.items():
    model.fit(cohort.data[known], cohort.target[known])
    predicted = model.predict_proba(cohort.data[new])[:, 1]
    risks = pd.DataFrame({"predicted": predicted, "observed": cohort.target[new]})
    fifths = pd.qcut(risks["predicted"], 5, labels=False).rename("fifth of risk")
    print(name, risks.groupby(fifths).mean().round(2), sep="\n")
