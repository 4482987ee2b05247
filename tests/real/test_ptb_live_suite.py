"""python-telegram-bot runs part of its tests against the real Telegram. `run-ptb` runs those against the fake."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import REPOSITORY

# The runner holds that project's media files, so it is kept beside the repository and not in it.
RUNNER = shutil.which("run-ptb") or shutil.which(REPOSITORY.parent / "shared/telegram/run-ptb")


@pytest.mark.skipif(RUNNER is None, reason="run-ptb is neither on PATH nor beside the repository")
def test_the_fake_passes_python_telegram_bots_live_tests(tmp_path):
    environment = os.environ | {"RUN_PTB_KEEP": str(tmp_path / "ptb")}
    done = subprocess.run(
        [RUNNER, Path(sys.executable).parent], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    passed, counted = map(int, re.findall(r"(\d+) of (\d+) pass", done.stdout)[-1])
    assert passed >= 365 and counted - passed <= 6, done.stdout
