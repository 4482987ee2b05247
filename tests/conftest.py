import shutil

import pytest

from harnessd.store.migrate import migrate
from harnessd.testing.harness import TemporaryHarness


@pytest.fixture
def harness():
    with TemporaryHarness() as harness:
        yield harness
        # pytest shows this only for a test that failed.
        for log in sorted(harness.root.glob("*.log")):
            print(f"--- {log.name}\n{log.read_text()[-8000:]}")


@pytest.fixture(scope="session")
def empty_database(tmp_path_factory):
    path = tmp_path_factory.mktemp("migrated") / "harnessd.db"
    migrate(path)
    return path


@pytest.fixture
def migrated(harness, empty_database):
    """Spares the first daemon its migration."""
    harness.state_dir.mkdir(mode=0o700)
    shutil.copy(empty_database, harness.database_path)
