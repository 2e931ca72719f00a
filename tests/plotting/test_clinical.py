import pandas as pd
from sklearn.naive_bayes import GaussianNB

import skcellmix
from skcellmix import plotting
from tests.plotting import texts


def test_clinical_plots(cohort):
    X, y = cohort.data, cohort.target
    selector = skcellmix.NCASelector(random_state=0).fit(X, y)
    assert plotting.plot_alpha_path(selector).lines[1].get_xdata()[0] == selector.alpha_
    assert set(texts(plotting.plot_feature_weights(selector).get_yticklabels())[-3:]) == set(
        cohort.risk_factors
    )
    search = plotting.plot_search(skcellmix.BayesSVC(n_iter=7).fit(X, y))
    assert len(search.collections[0].get_offsets()) == 7
    scores = skcellmix.evaluate_classifier(GaussianNB(), X, y, n_repeats=1)
    ax = plotting.plot_scores(scores, "auc")
    assert texts(ax.get_yticklabels()) == ["3 folds", "5 folds", "10 folds"]
    pd.testing.assert_series_equal(
        pd.Series(ax.lines[0].get_xdata()), scores["auc"], check_index=False, check_names=False
    )
