import pytest

from harnessd.testing.harness import TemporaryHarness
from tests.events.deliveries import receive_from_all


@pytest.fixture(scope="module")
def receiver():
    """One receiver for a module, which trusts anyone at every source."""
    with TemporaryHarness() as harness:
        receive_from_all(harness)
        harness.start("events")
        yield harness


@pytest.fixture
def running(harness):
    """A receiver of the test's own."""
    receive_from_all(harness)
    harness.start("events")
    return harness
