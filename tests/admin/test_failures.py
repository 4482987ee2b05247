"""Both commands say in one line what went wrong."""

import subprocess
import sys

import pytest


@pytest.mark.parametrize("command", ["migrate", "backup copy.db", "once --demo --dry-run", "conductor"])
def test_a_damaged_database_is_named_with_the_mend(harness, command):
    harness.configure(llm={"base_url": harness.web_url}, models={"tiers": {"standard": "m"}})
    harness.state_dir.mkdir()
    harness.database_path.write_bytes(b"no database" * 1000)
    done = harness.run("harnessd", *command.split())
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1 and str(harness.database_path) in line and "harnessd restore" in line


@pytest.mark.parametrize("command", ["harnessd gate ls", "harnessd.harnessctl state"])
def test_output_that_cannot_be_written_is_a_failure(harness, command):
    harness.start("telegram-fake")
    with open("/dev/full", "w") as full:
        words = [sys.executable, "-m", *command.split()]
        done = subprocess.run(words, env=harness.environment, stdout=full, stderr=subprocess.PIPE, text=True)
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1 and "No space left" in line


def test_a_negative_limit_is_a_usage_error_and_a_huge_one_is_none(harness):
    harness.start("conductor")
    done = harness.run("harnessctl", "events", "--limit", "-1")
    assert done.returncode == 2 and "not a count" in done.stderr
    assert harness.ctl("turns", "--limit", 10**30) == []
