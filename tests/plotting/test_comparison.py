import pandas as pd
import pytest
from matplotlib.figure import Figure

from skcellmix import deconvolve
from skcellmix.exceptions import InputError
from skcellmix.plotting import plot_gene_changes, plot_shares


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_each_sample_is_a_dot_in_its_group(bulk):
    table = deconvolve(bulk.signature, bulk.mixtures, flags=True)
    groups = pd.Series([*"aaaabb"], table.index)
    ax = plot_shares(table, Figure().subplots(), groups=groups[::-1])
    assert legend(ax) == ["a", "b"]
    assert [label.get_text() for label in ax.get_yticklabels()] == list(bulk.signature)
    expected = 100 * table.iloc[4:, :4].to_numpy().ravel()
    assert ax.collections[2].get_offsets()[:, 0].tolist() == pytest.approx(expected)


def test_only_found_genes_are_coloured():
    columns = {
        "effect": [1, 2, -1, 0.1, None],
        "p_value": [1e-5, 0, 1e-4, 0.01, None],
        "q_value": [1e-3, 0, 1e-2, 0.08, None],
        "cell_type": ["B", "B", "cannot tell", "T", "cannot tell"],
    }
    genes = pd.DataFrame(columns).assign(group="ill", baseline="healthy")
    assert legend(plot_gene_changes(genes, Figure().subplots())) == ["B (2)", "cannot tell (1)"]
    assert plot_gene_changes(genes[3:], Figure().subplots()).get_legend() is None
    with pytest.raises(InputError, match="rows of one group"):
        plot_gene_changes(genes.assign(group=[*"aabbb"]))
