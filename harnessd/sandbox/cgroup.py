"""A cgroup for each sandbox, where systemd has delegated the memory controller to this service."""

import contextlib
import functools
import os
from pathlib import Path

_MOUNT = Path("/sys/fs/cgroup")
_OWN_LEAF = "harnessd"


@functools.cache
def delegated() -> Path | None:
    """The cgroup under which sandboxes get theirs. The first call prepares it."""
    # A terminal may run in a delegated cgroup too, but that one is not ours to rearrange.
    if os.environ.get("SYSTEMD_EXEC_PID") != str(os.getpid()):
        return None
    try:
        own = _MOUNT / Path("/proc/self/cgroup").read_text().rpartition("0::/")[2].strip()
        unit = own.parent if own.name == _OWN_LEAF else own  # a reload starts in the leaf
        if "memory" not in (unit / "cgroup.controllers").read_text().split():
            return None
        os.getxattr(unit, "user.delegate")
        # A cgroup that hands controllers to its children may hold no process itself.
        (unit / _OWN_LEAF).mkdir(exist_ok=True)
        for pid in (unit / "cgroup.procs").read_text().split():
            with contextlib.suppress(ProcessLookupError):
                (unit / _OWN_LEAF / "cgroup.procs").write_text(pid)
        (unit / "cgroup.subtree_control").write_text("+memory")
    except OSError:
        return None
    return unit


class Cgroup:
    def __init__(self, parent: Path, memory_bytes: int) -> None:
        self._path = parent / f"sandbox-{os.urandom(6).hex()}"
        self._path.mkdir()
        self.members = self._path / "cgroup.procs"
        self._kills = 0
        (self._path / "memory.max").write_text(str(memory_bytes))
        with contextlib.suppress(OSError):  # absent where the kernel does not account for swap
            (self._path / "memory.swap.max").write_text("0")

    def has_killed(self) -> bool:
        """Whether the kernel has killed a process here for memory since the last call."""
        events = dict(line.split() for line in (self._path / "memory.events").read_text().splitlines())
        before, self._kills = self._kills, int(events["oom_kill"])
        return self._kills > before

    def remove(self) -> None:
        with contextlib.suppress(OSError):  # systemd removes what is left when the service stops
            self._path.rmdir()
