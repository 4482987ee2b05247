"""Runs the tests beside it where they can mount a small disk, and where every process is their own."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import REPOSITORY

# The shell stays as the first process, to reap orphans.
APART = ["unshare", "--mount", "--pid", "--kill-child", "--mount-proc", "sh", "-c", '"$@"; exit $?', "sh"]


@pytest.mark.timeout(2400)
@pytest.mark.parametrize("name", ["soak", "full_disk"])
def test_in_namespaces_of_its_own(name):
    options = ["-xqs", "-o", "addopts=", "-p", "no:cacheprovider", "--timeout=2300", "--tb=short"]
    command = [*APART, sys.executable, "-m", "pytest", *options, Path(__file__).with_name(f"{name}.py")]
    assert subprocess.run(command, cwd=REPOSITORY).returncode == 0
