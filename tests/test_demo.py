import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

STORY = (
    "scripted",
    '"stored"',
    '"duplicate"',
    "105 cents: 1.5\n",
    "105 cents: 1.05",
    "Pad the cents with a zero (harnessd)",
    "Approve",
    "now says: the demo ran",
    "editMessageText",
    "harnessd once --demo",
)


@pytest.fixture
def environment(tmp_path):
    """A real config that is broken, so that reading it would show."""
    (tmp_path / "harness.toml").write_text("not TOML")
    for name in ("home", "tmp"):
        (tmp_path / name).mkdir()
    return {
        "PATH": os.environ["PATH"],
        "HOME": str(tmp_path / "home"),
        "TMPDIR": str(tmp_path / "tmp"),
        "HARNESSD_CONFIG": str(tmp_path / "harness.toml"),
    }


def demo(environment, program=(sys.executable, "-m", "harnessd")):
    return subprocess.run([*program, "demo"], env=environment, cwd="/", capture_output=True, text=True)


def assert_tells_the_story(done):
    assert done.returncode == 0, done.stdout + done.stderr
    rest = done.stdout
    for part in STORY:
        assert part in rest, f"{part} is missing or out of order in:\n{done.stdout}"
        rest = rest[rest.index(part) :]


def test_the_demo_tells_its_story_and_leaves_nothing_behind(environment):
    environment["PATH"] = os.pathsep.join(  # as after `make demo`
        folder for folder in environment["PATH"].split(os.pathsep) if not Path(folder, "harnessd").exists()
    )
    done = demo(environment | {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"})  # only ASCII
    assert_tells_the_story(done)
    assert shutil.which(re.search(r"Then run: (\S+)", done.stdout)[1], path=environment["PATH"])
    pids = [line.split()[-1] for line in done.stdout.splitlines() if "is ready, pid" in line]
    assert len(pids) == 3 and not any(Path("/proc", pid).exists() for pid in pids)
    assert not os.listdir(environment["HOME"]) and not os.listdir(environment["TMPDIR"])


def test_the_demo_prints_the_mend_where_bubblewrap_is_blocked(environment, tmp_path):
    blocked = tmp_path / "bwrap"
    blocked.write_text(
        f"#!{shutil.which('sh')}\necho 'bwrap: setting up uid map: Permission denied' >&2\nexit 1\n"
    )
    blocked.chmod(0o755)
    done = demo(environment | {"PATH": f"{tmp_path}:{environment['PATH']}"})
    assert done.returncode == 1 and "Permission denied" in done.stderr and "namespaces" in done.stderr
