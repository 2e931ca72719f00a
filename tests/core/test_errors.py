import pickle

import pytest

from skcellmix import DiffusionMapEmbedding
from skcellmix._core._parameters import check_flags
from skcellmix.exceptions import DataLossWarning, InputError, RemarkWarning, SkcellmixWarning
from skcellmix.io import read_expression


def test_an_error_carries_its_parameter_across_processes():
    with pytest.raises(InputError, match=r"^epsilon must be .* got -1\.$") as caught:
        DiffusionMapEmbedding(epsilon=-1).fit([[1, 2], [2, 1], [3, 5]])
    assert pickle.loads(pickle.dumps(caught.value)).parameter == "epsilon"
    assert str(InputError("Name the event.", "pos_label")).endswith("(Parameter: pos_label)")


def test_lost_data_is_apart_from_remarks(tmp_path):
    (tmp_path / "a.csv").write_text("gene,note,length,s\nA,x,100,1\nB,y,200,2\n")
    with pytest.warns(SkcellmixWarning) as caught:
        read_expression(tmp_path / "a.csv")
    assert [warning.category for warning in caught] == [DataLossWarning, RemarkWarning]


def test_an_absent_file_is_a_file_not_found_error(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"a\.csv does not exist\. Check the path\.$"):
        read_expression(tmp_path / "a.csv")


@pytest.mark.parametrize("value", ["no", None, 2])
def test_a_flag_is_true_or_false(value):
    with pytest.raises(InputError, match="scale must be True or False"):
        check_flags(scale=value)
