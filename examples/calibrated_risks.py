"""Risks by a horizon, checked on new patients of a simulated cohort with follow-up times."""

from skcellmix import fit_classifier, make_cohort_pipeline, validate_classifier
from skcellmix.datasets import make_cohort

cohort = make_cohort(2200, 12, 900, effect=1.0, follow_up=1200, random_state=0)
X, y = cohort.data.assign(days=cohort.time), cohort.target
known, new = slice(0, 200), slice(200, None)

follow_up = {"time": "days", "horizon": 365}
model = fit_classifier(make_cohort_pipeline(), X[known], y[known], **follow_up)
scores, answers = validate_classifier(model, X[new], y[new], return_predictions=True, **follow_up)

# The weights let the patients who were followed for a year stand in for those who were not.
answers = answers.assign(predicted=answers["risk"], observed=answers["event"])
fifths = (5 * answers["risk"].rank() // (len(answers) + 1)).astype(int).rename("fifth of risk")
sums = answers[["predicted", "observed"]].mul(answers["weight"], axis=0).groupby(fifths).sum()
print(sums.div(answers["weight"].groupby(fifths).sum(), axis=0).round(2))
print(scores[["auc", "brier_skill", "calibration_slope", "observed_expected"]].round(2))
