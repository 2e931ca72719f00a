import pytest

from . import studies


@pytest.fixture(scope="session")
def builder():
    return studies.simulated_types()[0]


@pytest.fixture(scope="session")
def means():
    return studies.simulated_types()[1]
