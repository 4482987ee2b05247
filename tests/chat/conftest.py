from contextlib import ExitStack

import pytest

from harnessd.testing.scenario.suite import Settings, Suite
from tests.conductor.conftest import agent  # noqa: F401
from tests.web.conftest import rig, shared_rig, who  # noqa: F401


@pytest.fixture(scope="package")
def suite():
    with Suite(forked=True) as suite:
        yield suite


@pytest.fixture
def start(suite):
    """Starts a conductor on a fake, with the keys of a scenario file."""
    with ExitStack() as stack:

        def start(**settings):
            stage = stack.enter_context(suite.stage(Settings(**settings)))
            stage.telegram.timeout = 45
            # pytest shows this only for a test that failed.
            stack.callback(lambda: print(stage.report()))
            return stage

        yield start
