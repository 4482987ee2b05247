import pytest

from harnessd.testing.model import ScriptedModel


@pytest.fixture
def model():
    with ScriptedModel(["Hello there"]) as model:
        yield model
