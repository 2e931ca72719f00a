import pytest

from skcellmix import SignatureBuilder
from skcellmix.datasets import make_pseudobulk


@pytest.fixture(scope="session")
def built(cells):
    return SignatureBuilder().fit(cells.counts, cells.labels, genes=cells.genes).signature_


@pytest.fixture(scope="session")
def pooled(cells):
    return make_pseudobulk(cells.counts, cells.labels, 12, genes=cells.genes, random_state=0)
