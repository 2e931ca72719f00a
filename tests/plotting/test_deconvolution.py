import pytest

import skcellmix
from skcellmix import plotting
from skcellmix.datasets import make_mixtures


def test_deconvolution_plots_with_many_long_names():
    data = make_mixtures(5, 300, 22, random_state=0)
    rename = {"columns": r"T cells CD4 memory activated $\nonsense$ {}".format}
    signature, truth = data.signature.rename(**rename), data.fractions.rename(**rename)
    table = skcellmix.deconvolve(signature, data.mixtures)
    stack = plotting.plot_fractions(table)
    assert len({patch.get_facecolor() for patch in stack.patches}) == 22
    assert stack.get_ylim() == pytest.approx((0, 1))
    assert plotting.plot_agreement(truth, truth[::-1]).get_title() == "r = 1.00, RMSE = 0.000"
    assert plotting.plot_signature(signature).images[0].get_array().shape == (22, 300)
