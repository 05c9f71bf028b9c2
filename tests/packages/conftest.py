import pytest

from tests.packages.support import World


@pytest.fixture
def world(tmp_path):
    return World(tmp_path)
