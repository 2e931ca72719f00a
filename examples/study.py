"""Feature subsets and SVMs compared, on a simulated cohort of 90 patients.

The design is that of a paper on hepatitis B reactivation (see docs/clinical.md). Its whole
protocol is this call without `sizes`, and with ``folds=(3, 5, 10), n_repeats=50``. It is cut
down here so that it runs in seconds.
"""

from skcellmix import compare_feature_subsets
from skcellmix.datasets import make_cohort

cohort = make_cohort(n_patients=90, n_features=28, n_events=20, random_state=1)
scores, features = compare_feature_subsets(
    cohort.data,
    cohort.target,
    sizes=[1, 3],
    subsets={"true risk factors": cohort.risk_factors},
    folds=3,
    n_repeats=1,
    random_state=0,
)
print(scores[["accuracy", "sensitivity", "specificity", "sigma", "box"]].round(2).to_string())
print(f"Always answering no scores {scores['majority_accuracy'].iloc[0]:.2f}")
print(features[["weight", "selected", "top 3", "odds_ratio"]].head().round(2).to_string())
print("The true risk factors are", ", ".join(cohort.risk_factors))
