import pytest

from harnessd.testing.forks import ForkServer
from harnessd.testing.harness import TemporaryHarness


@pytest.fixture(scope="session", autouse=True)
def _forked_daemons():
    with ForkServer() as TemporaryHarness.forks:
        yield


@pytest.fixture
def harness():
    with TemporaryHarness() as harness:
        yield harness
        # pytest shows this only for a test that failed.
        for log in sorted(harness.root.glob("*.log")):
            print(f"--- {log.name}\n{log.read_text()[-8000:]}")
