import pytest


@pytest.fixture
def saved(tmp_path):
    def save(table):
        table.to_csv(tmp_path / "cohort.csv", index=False)
        return tmp_path / "cohort.csv"

    return save
