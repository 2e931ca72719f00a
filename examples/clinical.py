"""Risk factors and an honest score, on 120 patients of a real breast-cancer cohort.

The data is the Wisconsin diagnostic set (Wolberg, Street and Mangasarian) that comes
with scikit-learn.
"""

from sklearn.datasets import load_breast_cancer

from skcellmix import estimate_odds_ratios, evaluate_classifier, make_cohort_pipeline

data = load_breast_cancer(as_frame=True)
X = data.data.sample(120, random_state=0)
y = data.target_names[data.target[X.index]]

scores = evaluate_classifier(make_cohort_pipeline(), X, y, pos_label="malignant", random_state=0)
for metric in ("sensitivity", "specificity", "balanced_accuracy", "auc"):
    value, low, high = scores.loc[10, [metric, f"{metric}_low", f"{metric}_high"]]
    print(f"{metric:18} {value:.2f} ({low:.2f} to {high:.2f})")

ratios = estimate_odds_ratios(X, y, pos_label="malignant").nlargest(5, "strength")
print(ratios[["contrast", "odds_ratio", "risk_factor"]].round(2))
