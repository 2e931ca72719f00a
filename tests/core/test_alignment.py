import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from skcellmix import CohortEncoder, VariableGeneSelector
from skcellmix._core._alignment import align_labels
from skcellmix._core._tables import as_table
from skcellmix.exceptions import InputError, RemarkWarning


def align(rows, names, values="abc"):
    table = as_table(pd.DataFrame(np.zeros((len(rows), 1)), rows))
    return "".join(align_labels(pd.Series(list(values), names), table, "y"))


@pytest.mark.parametrize(
    ("rows", "names"),
    [
        (list("xyz"), list("zxy")),
        ([11, 12, 13], [13, 11, 12]),
        (["11", "12", "13"], [13, 11, 12]),
        (pd.RangeIndex(3, name="id"), pd.Index([2, 0, 1], name="id")),
        (pd.MultiIndex.from_arrays([["p", "p", "q"], [1, 2, 1]]), [("q", 1), ("p", 1), ("p", 2)]),
    ],
)
def test_the_same_names_pair_by_name(rows, names):
    assert align(rows, names) == "bca"


def test_labels_may_name_more_rows_or_each_patient_once():
    assert align(["z", "x"], list("xyz")) == "ca"
    assert align(list("xxzy"), list("xyz")) == "aacb"
    assert align(list("xxy"), list("yxx"), "abb") == "bba"


def test_numbers_that_are_not_the_rows_pair_by_position():
    assert align(list("xyz"), range(3)) == align([7, 1, 2], range(3)) == "abc"


@pytest.mark.parametrize(
    ("rows", "names", "message"),
    [
        ([2, 0, 1], range(3), "number their rows in different orders"),
        (range(3), [2, 0, 1], "number their rows in different orders"),
        (list("xyz"), list("yxw"), "not for row 'z'"),
        (list("xxy"), list("yxx"), "different values under the name 'x'"),
        (list("wxyz"), range(3), "each of the 4 rows; got 3"),
    ],
)
def test_what_could_be_either_is_an_error(rows, names, message):
    with pytest.raises(InputError, match=message):
        align(rows, names)


def test_other_names_pair_by_position_and_say_so():
    with pytest.warns(RemarkWarning, match="by position"):
        assert align(list("xyz"), list("pqr")) == "abc"


@pytest.mark.parametrize("step", [CohortEncoder, VariableGeneSelector])
def test_labels_in_another_order_do_not_pass_down_a_pipeline(cohort, step):
    X, y = (table.rename("P{}".format) for table in (cohort.data, cohort.target))
    pipeline = make_pipeline(step(), LogisticRegression(max_iter=10_000))
    with pytest.raises(InputError, match=r"y\.loc\[X\.index\]"):
        pipeline.fit(X, y[::-1])
    with pytest.warns(RemarkWarning, match="another order"):
        pipeline.set_output(transform="pandas").fit(X, y[::-1])
