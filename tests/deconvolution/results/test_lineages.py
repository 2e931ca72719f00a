import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

from skcellmix import CellFractionTransformer, deconvolve
from skcellmix.datasets import make_mixtures
from skcellmix.exceptions import DataLossWarning, InputError
from tests.data import fraction_error

LINEAGES = {"type 0": "T", "type 1": "T", "not here": "B"}


@pytest.fixture
def biased():
    """A signature with the wrong RNA content for each type."""
    data = make_mixtures(15, 200, 4, noise=0.05, random_state=0)
    data.signature *= [1, 1, 3, 0.5]
    return data


def test_lineages_are_sums_and_other_types_stay(bulk):
    fine = deconvolve(bulk.signature, bulk.mixtures)
    table = deconvolve(bulk.signature, bulk.mixtures, lineages=LINEAGES, confidence=0.9)
    assert list(table)[:4] == ["T", "type 2", "type 3", "P-value"]
    assert_allclose(table["T"], fine["type 0"] + fine["type 1"])
    assert ((table["T_low"] < table["T"]) & (table["T"] < table["T_high"])).all()
    with pytest.raises(InputError, match="signature has none of these"):
        deconvolve(bulk.signature, bulk.mixtures, lineages={"CD4": "T"})
    with pytest.raises(InputError, match="each cell type to one group"):
        deconvolve(bulk.signature, bulk.mixtures, lineages={"T": ["type 0", "type 1"]})


def test_a_few_measured_samples_correct_all(biased):
    S, Y, truth = biased.signature, biased.mixtures, biased.fractions
    assert fraction_error(deconvolve(S, Y), truth) > 0.08
    percentages = 100 * truth.iloc[[4, 0, 2], ::-1]
    assert fraction_error(deconvolve(S, Y, measured=percentages), truth) < 0.015
    percentages.iloc[0, 0] = np.nan
    assert fraction_error(deconvolve(S, Y, measured=percentages), truth) < 0.02


def test_measured_lineages_may_come_in_other_parts_and_from_files(biased, tmp_path):
    truth = biased.fractions.T.groupby(lambda name: LINEAGES.get(name, name)).sum().T
    whole = deconvolve(biased.signature, biased.mixtures, lineages=LINEAGES, measured=truth[:3])
    assert fraction_error(whole, truth) < 0.015
    parts = truth[:3].assign(CD4=truth["T"] / 4, CD8=3 * truth["T"] / 4).drop(columns="T")
    lineages = LINEAGES | {"CD4": "T", "CD8": "T"}
    table = deconvolve(biased.signature, biased.mixtures, lineages=lineages, measured=parts)
    assert_allclose(table, whole)
    files = {name: tmp_path / f"{name}.csv" for name in ("lineages", "measured")}
    pd.Series(lineages).to_csv(files["lineages"])
    parts.to_csv(files["measured"])
    assert_allclose(deconvolve(biased.signature, biased.mixtures, **files), whole)


@pytest.mark.parametrize("lineages", [None, LINEAGES])
def test_some_columns_fix_only_their_own_ratio(biased, lineages):
    S, Y, pair = biased.signature, biased.mixtures, ["type 0", "type 2"]
    model = CellFractionTransformer(S, measured=biased.fractions[pair][:5], lineages=lineages)
    before, after = deconvolve(S, Y, lineages=lineages), model.fit_report(Y.T)
    assert_allclose(after["type 3"], before["type 3"])
    factors = model.calibration_
    assert factors["type 2"] / factors["type 0"] == pytest.approx(3, rel=0.1)
    assert factors["type 1"] == 1


def test_held_out_patients_measurements_do_not_leak(biased):
    patients = biased.mixtures.T
    spoiled = biased.fractions.copy()
    spoiled[10:] = [1, 0, 0, 0]
    honest, tempted = (
        clone(CellFractionTransformer(biased.signature, measured=measured)).fit(patients[:10])
        for measured in (biased.fractions[:10], spoiled)
    )
    assert_allclose(tempted.transform(patients[10:]), honest.transform(patients[10:]))
    assert_allclose(honest.transform(patients[10:]), biased.fractions[10:], atol=0.04)
    with pytest.warns(DataLossWarning, match="nothing is calibrated"):
        CellFractionTransformer(biased.signature, measured=spoiled[10:]).fit(patients[:10])


def test_bad_measurements_are_named(bulk):
    truth = bulk.fractions[:3]
    for measured, message in [
        (truth.T, "'type 0'.* not among the mixtures"),
        (truth.add_prefix("x"), "two or more measured"),
        (truth.assign(**{"type 1": "high"}), "'type 1' in sample 'sample 0' is 'high'"),
        (pd.concat([truth, truth[:1]]), "'sample 0' is measured twice"),
    ]:
        with pytest.raises(InputError, match=message):
            deconvolve(bulk.signature, bulk.mixtures, measured=measured)
    for measured in (truth.assign(other=0.1), truth.rename({"sample 1": "other"})):
        with pytest.warns(DataLossWarning, match="'other' is no.* left out"):
            deconvolve(bulk.signature, bulk.mixtures, measured=measured)


@pytest.mark.parametrize("key", ["TYPE 1", " type  1"])
def test_a_key_in_another_case_is_matched(bulk, key):
    table = deconvolve(bulk.signature, bulk.mixtures, lineages={"type 0": "T", key: "T"})
    assert_allclose(table, deconvolve(bulk.signature, bulk.mixtures, lineages=LINEAGES))


@pytest.mark.parametrize("key", ["Monocyte", "Mnocytes", "Mono"])
def test_a_misspelt_key_is_an_error(bulk, key):
    signature = bulk.signature.set_axis(["DC", "Monocytes", "B", "T"], axis=1)
    lineages = {"DC": "myeloid", key: "myeloid"}
    with pytest.raises(InputError, match=f"name '{key}'.*cell type 'Monocytes'"):
        deconvolve(signature, bulk.mixtures, lineages=lineages)
    table = deconvolve(signature, bulk.mixtures, lineages=lineages | {"Monocytes": "Monocytes"})
    assert list(table)[:2] == ["myeloid", "Monocytes"]
