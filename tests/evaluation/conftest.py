import pytest

from tests.evaluation.trial import Trial


@pytest.fixture
def trial(world, run):
    return Trial(world, run)
