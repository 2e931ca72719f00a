import anndata
import pandas as pd
import pytest


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch, bulk):
    monkeypatch.chdir(tmp_path)
    bulk.signature.to_csv("sig.tsv", sep="\t")
    bulk.mixtures.to_csv("mix.tsv", sep="\t")


@pytest.fixture
def h5ad(cells, write_h5ad):
    obs = pd.DataFrame(
        {"type": cells.labels, "batch": ["a", "b"] * 300}, [f"c{i}" for i in range(600)]
    )
    return write_h5ad(anndata.AnnData(cells.counts, obs, pd.DataFrame(index=cells.genes)))
