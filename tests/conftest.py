import pytest

from harnessd.testing.harness import TemporaryHarness


@pytest.fixture
def harness():
    with TemporaryHarness() as harness:
        yield harness
        # pytest shows this only for a test that failed.
        for log in sorted(harness.root.glob("*.log")):
            print(f"--- {log.name}\n{log.read_text()[-8000:]}")
