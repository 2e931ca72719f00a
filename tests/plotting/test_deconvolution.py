import numpy as np
import pandas as pd
import pytest

import skcellmix
from skcellmix import plotting
from skcellmix.datasets import make_mixtures
from tests.data import STORED


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_deconvolution_plots_with_many_long_names():
    data = make_mixtures(5, 300, 22, random_state=0)
    rename = {"columns": r"T cells CD4 memory activated $\nonsense$ {}".format}
    signature, truth = data.signature.rename(**rename), data.fractions.rename(**rename)
    table = skcellmix.deconvolve(signature, data.mixtures)
    stack = plotting.plot_fractions(table)
    assert len({patch.get_facecolor() for patch in stack.patches}) == 22
    assert stack.get_ylim() == pytest.approx((0, 1))
    assert all(
        t.endswith("r = 1.00, RMSE = 0.000")
        for t in legend(plotting.plot_agreement(truth, truth[::-1]))
    )
    assert plotting.plot_signature(signature).images[0].get_array().shape == (22, 300)


def test_agreement_is_by_type_so_knowing_only_the_means_earns_nothing(bulk):
    truth = bulk.fractions + np.arange(4)
    mirrored = 2 * truth.mean() - truth
    assert all("r = -1.00" in text for text in legend(plotting.plot_agreement(mirrored, truth)))


def test_samples_are_grouped_and_flags_marked_in_python_and_from_a_file(bulk, tmp_path):
    mixtures = bulk.mixtures.assign(**{"sample 0": bulk.mixtures["sample 0"].to_numpy()[::-1]})
    with pytest.warns(UserWarning, match="unexplained"):
        table = skcellmix.deconvolve(
            bulk.signature, mixtures, method="lognormal", confidence=0.9, flags=True
        )
    table.iloc[:, ::-1].to_csv(tmp_path / "result.csv")
    groups = pd.Series(["ill", "healthy"] * 3, table.index)[::-1]
    for result in (table.iloc[:, :-3], pd.read_csv(tmp_path / "result.csv", index_col=0)):
        ax = plotting.plot_fractions(result, groups=groups)
        assert [text.get_text()[-1] for text in ax.get_xticklabels()] == list("135024")
        assert ax.collections[-1].get_offsets()[:, 0].tolist() == [3.5]
        assert sorted(legend(ax)) == ["Flagged", *bulk.signature]


@pytest.mark.parametrize("folder", [".", "v2", "v3"])
def test_a_stored_result_opens_and_plots(folder):
    table = pd.read_csv(STORED / folder / "results.tsv", sep="\t", index_col=0)
    table = table.drop(columns="Unknown", errors="ignore")
    assert legend(plotting.plot_fractions(table)) == ["type 3", "type 2", "type 1", "type 0"]
    assert len(legend(plotting.plot_agreement(table, table))) == 4
