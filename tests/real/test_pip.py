"""Installed outside the checkout, as a user would."""

import subprocess
import sys

import pytest

from tests.support import REPOSITORY
from tests.test_demo import assert_tells_the_story, demo, environment  # noqa: F401


def wheel(tmp_path):
    subprocess.run([sys.executable, "-m", "build", "--outdir", tmp_path / "dist", REPOSITORY], check=True)
    return next(tmp_path.glob("dist/*.whl"))


def git_url(tmp_path):
    return f"git+{REPOSITORY.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_the_demo_passes_when_installed_with_pip(source, tmp_path, environment):  # noqa: F811
    programs = tmp_path / "venv/bin"
    subprocess.run([sys.executable, "-m", "venv", programs.parent], check=True)
    subprocess.run([programs / "pip", "install", "-q", source(tmp_path)], check=True, cwd=tmp_path)
    assert_tells_the_story(demo(environment, [programs / "harnessd"]))
    (shipped,) = programs.parent.glob("lib/*/site-packages/harnessd/data")
    assert sorted(path.name for path in shipped.iterdir()) == ["etc", "man", "migrations", "systemd"]

    options = {"env": environment | {"HARNESSD_CONFIG": "/dev/null"}, "capture_output": True, "text": True}
    assert "[tui]" in subprocess.run([programs / "harnessctl", "tui"], **options).stderr
    assert "[web]" in subprocess.run([programs / "harnessd", "web"], **options).stderr
