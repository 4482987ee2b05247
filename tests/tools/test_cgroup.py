"""A real sandbox under a folder that stands in for a delegated cgroup.

Only a kernel whose memory controller is on cgroup v2 could hold the limit, and a test cannot give its host that.
The files and their formats are those of the kernel's admin-guide/cgroup-v2.
"""

import os
from pathlib import Path

import pytest

from harnessd.agent.workspace import Workspace
from harnessd.sandbox import cgroup
from harnessd.sandbox.lasting import Sandbox

EVENTS = "low 0\nhigh 0\nmax 9\noom 1\noom_kill {}\noom_group_kill 0\n"


@pytest.fixture
def unit(tmp_path, monkeypatch):
    """This process's cgroup, as systemd leaves it for a service with Delegate=memory."""
    unit = tmp_path / Path("/proc/self/cgroup").read_text().rpartition("0::/")[2].strip()
    unit.mkdir(parents=True, exist_ok=True)
    (unit / "cgroup.controllers").write_text("memory pids\n")
    (unit / "cgroup.procs").write_text(f"{os.getpid()}\n")
    make_folder = Path.mkdir

    def as_the_kernel_does(path, *arguments, **options):
        make_folder(path, *arguments, **options)
        if path.parent == unit:
            (path / "memory.events").write_text(EVENTS.format(0))

    monkeypatch.setattr(Path, "mkdir", as_the_kernel_does)
    monkeypatch.setattr(os, "getxattr", lambda path, name: {(unit, "user.delegate"): b"1"}[path, name])
    monkeypatch.setattr(cgroup, "_MOUNT", tmp_path)
    monkeypatch.setenv("SYSTEMD_EXEC_PID", str(os.getpid()))
    cgroup.delegated.cache_clear()
    yield unit
    cgroup.delegated.cache_clear()


@pytest.mark.asyncio
async def test_a_sandbox_starts_inside_a_cgroup_with_its_limit_and_a_kill_is_told_once(site, unit):
    site.harness.configure(tools={"sandbox": {"memory_megabytes": 128}})
    async with Sandbox(Workspace.of(site.config, site.directory)) as sandbox:
        assert not (await sandbox.run("true", timeout=60)).note
        (own,) = unit.glob("sandbox-*")
        assert (unit / "harnessd/cgroup.procs").read_text() == str(os.getpid())
        assert (unit / "cgroup.subtree_control").read_text() == "+memory"
        assert [(own / name).read_text() for name in ("memory.max", "memory.swap.max")] == [
            str(128 << 20),
            "0",
        ]
        assert Path(f"/proc/{int((own / 'cgroup.procs').read_text())}/comm").read_text() == "bwrap\n"
        (own / "memory.events").write_text(EVENTS.format(1))
        assert "may use 128 MB" in (await sandbox.run("kill -9 $$", timeout=60)).note
        assert not (await sandbox.run("true", timeout=60)).note


@pytest.mark.parametrize("lack", ["controller", "service"])
def test_a_cgroup_that_is_not_ours_to_limit_is_left_alone(unit, monkeypatch, lack):
    if lack == "controller":
        (unit / "cgroup.controllers").write_text("pids\n")
    else:
        monkeypatch.delenv("SYSTEMD_EXEC_PID")
    assert cgroup.delegated() is None and not (unit / "harnessd").exists()
