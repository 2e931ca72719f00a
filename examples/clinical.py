"""Risk factors and an honest score, on 120 patients of a real breast-cancer cohort.

The data is the Wisconsin diagnostic set (Wolberg, Street and Mangasarian) that comes
with scikit-learn.
"""

from sklearn.datasets import load_breast_cancer
from sklearn.pipeline import make_pipeline

from skcellmix import BayesSVC, NCASelector, estimate_odds_ratios, evaluate_classifier

data = load_breast_cancer(as_frame=True)
X = data.data.sample(120, random_state=0)
y = data.target_names[data.target[X.index]]

model = make_pipeline(NCASelector(random_state=0), BayesSVC(random_state=0))
scores = evaluate_classifier(
    model, X, y, folds=5, n_repeats=1, pos_label="malignant", random_state=0
)
for metric in ("sensitivity", "specificity", "balanced_accuracy", "auc"):
    value, low, high = scores.loc[5, [metric, f"{metric}_low", f"{metric}_high"]]
    print(f"{metric:18} {value:.2f} ({low:.2f} to {high:.2f})")

selector = model.fit(X, y)[0]
ranking = estimate_odds_ratios(X, y, pos_label="malignant").assign(weight=selector.feature_weights_)
print(ranking.nlargest(5, "weight")[["weight", "contrast", "odds_ratio"]].round(2))
