"""What lies past the first lines, or at the edge of a chunk, is treated as the rest is."""

import pytest

from skcellmix.exceptions import InputError
from skcellmix.io import _table, read_counts, read_expression


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.setattr(_table, "CHUNK_CELLS", 1)
    monkeypatch.setattr(_table, "CHUNK_ROWS", 100)

    def write(changes, sep="\t"):
        rows = [changes.get(i, f"G{i}|{i}|0") for i in range(450)]
        (tmp_path / "a.txt").write_text("\n".join(["gene|a|b", *rows]).replace("|", sep))
        return tmp_path / "a.txt"

    return write


@pytest.mark.parametrize("row", [300, 301, 399])
@pytest.mark.parametrize("text", ["X|1|2|3", "X|1|2|3|4", "X|1"])
def test_a_row_of_another_length_is_refused(write, row, text):
    with pytest.raises(InputError, match=rf"line {row + 2} \(starting 'X'"):
        read_expression(write({row: text}))


@pytest.mark.parametrize(
    ("sep", "cell"), [("\t", "1,5"), ("\t", "1.5"), (";", "1,5"), (";", "1.5")]
)
def test_the_first_fraction_settles_the_decimal_mark(write, sep, cell):
    table = read_expression(write({320: f"X|{cell}|0", 440: f"Y|{cell}00|0"}, sep))
    assert list(table["a"].iloc[[0, 319, 320, 321, 440, 449]]) == [0, 319, 1.5, 321, 1.5, 449]


def test_a_late_number_that_reads_both_ways_is_not_guessed(write):
    with pytest.raises(InputError, match=r"line 322: '1\.234' could hold a decimal mark"):
        read_expression(write({320: "X|1.234|0"}, ";"))


def test_empty_rows_and_comments_may_fill_a_chunk(write):
    counts = read_counts(write(dict.fromkeys(range(250, 440), "") | {445: "# checked"}))
    kept = [*range(250), *range(440, 445), *range(446, 450)]
    assert list(counts.var_names) == [f"G{i}" for i in kept]
    assert counts.X.toarray().tolist() == [kept, [0] * len(kept)]


def test_the_separator_and_the_header_can_be_stated(tmp_path):
    (tmp_path / "a.txt").write_text("a:b:c\n\nx y:1.5:1.5\nA B:3:4\n")
    table = read_expression(tmp_path / "a.txt", sep=":", header=1)
    assert (list(table), table.loc["A B"].tolist()) == (["1.5", "1.5"], [3, 4])
