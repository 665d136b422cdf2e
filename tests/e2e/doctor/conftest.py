import pytest

from host.world import World


@pytest.fixture
def world(lab):
    return World(lab)
