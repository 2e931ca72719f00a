import re

import numpy as np
import pandas as pd
import pytest
from markupsafe import escape

from skcellmix import compare_groups
from skcellmix.exceptions import SkcellmixWarning
from skcellmix.report import make_comparison_report
from tests.deconvolution.comparison import studies


def words(comparison):
    page = make_comparison_report(comparison)
    assert "<script" not in page
    return " ".join(re.sub(r"<style>.*</style>|<[^>]*>", "", page, flags=re.DOTALL).split())


def test_the_page_gives_the_findings_and_what_was_run():
    builder, means = studies.simulated_types()
    changed, planted = studies.plant(means, 2)
    mixtures, _, groups = studies.simulate(means, changed, shift=[2.5, 1, 1, 1])
    found = compare_groups(builder.signature_, mixtures, groups, profiles=builder.profiles_)
    text, row = words(found), found.differences.loc["B"]
    assert re.search("whole sample[^.]* B is higher", text)
    assert f"{row['mean_healthy']:.1%}{row['mean_ill']:.1%}" in text
    assert f"{2 ** row['effect']:.2f} ({2 ** row['effect_low']:.2f} to" in text
    assert f"composition explains, {(found.genes['q_value'] < 0.05).sum()} differ" in text
    assert planted.index[-1] in text
    assert "platform factor" in text
    assert "shares of cells" in text
    assert "subjects" not in text
    assert "adjusted for" not in text
    assert "Warnings" not in text
    assert "seems to lack" not in text


def test_three_paired_groups_with_a_bad_sample():
    builder, means = studies.simulated_types()
    mixtures = studies.simulate(means, n=6).mixtures
    mixtures["S0"] = np.random.default_rng(0).permutation(mixtures["S0"])
    groups, pairs = np.repeat(["$a$", "<script>b", "c"], 4), [*"wxyz"] * 3
    options = {"pairs": pairs, "method": "cibersort", "n_resamples": 20, "confidence": 0.9}
    with pytest.warns(SkcellmixWarning) as caught:
        text = words(compare_groups(builder.signature_, mixtures, groups, **options))
    assert text.count("no cell type differs clearly") == 2
    assert "does not explain them: S0" in text
    assert all(escape(str(warning.message)) in text for warning in caught)
    assert "each of 4 subjects" in text
    assert "90% int" in text
    assert "Newman" in text
    assert "empirical Bayes" not in text


def test_a_trend_and_its_interaction_are_put_in_words():
    builder, means = studies.simulated_types()
    mixtures, _, groups = studies.simulate(means, n=8)
    age = pd.Series(np.arange(16) * 7 % 16 + 40, groups.index, name="age")
    options = {"interaction": groups, "profiles": builder.profiles_, "n_resamples": 20}
    text = words(compare_groups(builder.signature_, mixtures, age, **options))
    assert "per unit of age, compared for ill against healthy" in text
    assert "8 age up to 47.5, 8 age over 47.5" in text
    assert "regressed on age, on group and on their interaction" in text
