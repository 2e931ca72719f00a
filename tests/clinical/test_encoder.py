import numpy as np
import pandas as pd
import pytest

from skcellmix import CohortEncoder


def test_learns_from_the_training_rows_only():
    grades = pd.CategoricalDtype(["None", "mild", "severe", "unseen"])
    train = pd.DataFrame(
        {
            "age": [1, 2, 9, None],
            "grade": pd.Series(["None", "None", "mild", "severe"], dtype=grades),
            "empty": np.nan,
        }
    )
    test = pd.DataFrame({"age": [None, 100], "grade": ["unseen", "None"], "empty": [None, 3]})
    encoder = CohortEncoder().set_output(transform="pandas").fit(train)
    assert encoder.transform(test).to_dict("list") == {
        "age": [2, 100],
        "grade=None": [0.5, 1],
        "grade=mild": [0.25, 0],
        "grade=severe": [0.25, 0],
        "empty": [0, 3],
    }
    assert list(encoder.sources_) == [0, 1, 1, 1, 2]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["?", *map(str, range(20))], r"numbers as text, such as '\?'"),
        ([f"note {i}" for i in range(200)], "free text"),
        (pd.date_range("2020-01-01", periods=5), "dates"),
        (["31/01/2020", "2020-02-01 00:00:00"], "dates"),
        ([1, np.inf], "infinite"),
    ],
)
def test_a_column_that_cannot_be_a_feature_is_named(values, message):
    with pytest.raises(ValueError, match=f"'x'.*{message}"):
        CohortEncoder().fit(pd.DataFrame({"x": values}))
