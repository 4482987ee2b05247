"""A whole harness on temporary state and free ports, which reads no real config and leaves nothing behind."""

import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, Self

from harnessd import places
from harnessd.ctl.client import CONDUCTOR, FAKE, Client
from harnessd.errors import HarnessError
from harnessd.service.process import DaemonProcess
from harnessd.testing.forks import ForkServer

_KEPT_VARIABLES = ("PATH", "LANG", "LC_ALL", "PYTHONPATH", "TMPDIR", "TZ")
_COMMAND_SECONDS = 120


class TemporaryHarness:
    """Use as a context manager: `configure`, then `start` the daemons that are needed."""

    # Set on the class by a test suite, whose daemons and commands then start in a fraction of the time. Set it
    # to None on one harness to have ordinary processes, as a test of memory or of /proc/PID/environ needs.
    forks: ForkServer | None = None

    def __init__(self) -> None:
        self._temporary = tempfile.TemporaryDirectory(prefix="harnessd-", ignore_cleanup_errors=True)
        self._reserved: list[socket.socket] = []
        self.root = Path(self._temporary.name).resolve()
        self.config_path = self.root / "harness.toml"
        self.state_dir = self.root / "state"
        self.runtime_dir = self.root / "run"
        self.database_path = self.state_dir / "harnessd.db"
        self.daemons: dict[str, DaemonProcess] = {}
        self.events_address, self.fake_address, self.web_address = (self.reserve_address() for _ in range(3))
        self.events_url = f"http://{self.events_address}"
        self.fake_url = f"http://{self.fake_address}"
        self.web_url = f"http://{self.web_address}"
        self.conductor = Client(CONDUCTOR, self.runtime_dir / places.CONDUCTOR_SOCKET, _COMMAND_SECONDS)
        self.fake = Client(FAKE, self.runtime_dir / places.FAKE_SOCKET, _COMMAND_SECONDS)
        (self.root / "home").mkdir()
        self.environment = {name: os.environ[name] for name in _KEPT_VARIABLES if name in os.environ} | {
            "HOME": str(self.root / "home"),
            "HARNESSD_CONFIG": str(self.config_path),
            "HARNESSD_STATE_DIR": str(self.state_dir),
            "HARNESSD_RUNTIME_DIR": str(self.runtime_dir),
        }
        self.settings: dict[str, Any] = {}
        self.configure(events={"listen": self.events_address}, telegram_fake={"listen": self.fake_address})

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def reserve_address(self) -> str:
        """A loopback HOST:PORT that no one else is given, and that refuses connections until listened on."""
        holder = socket.socket()
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, True)
        holder.bind(("127.0.0.1", 0))
        self._reserved.append(holder)
        return f"127.0.0.1:{holder.getsockname()[1]}"

    def configure(self, **settings: Any) -> None:
        """Merge into harness.toml, as in `configure(turn={"mode": "auto"})`. None removes a key."""
        _merge(self.settings, settings)
        self.config_path.write_text(
            "".join(f"{key} = {as_toml(value)}\n" for key, value in self.settings.items()), "utf-8"
        )

    def launch(self, name: str) -> DaemonProcess:
        if self.forks and name != "web":
            self.forks.create_database(self.database_path)
        start = self.forks.launch if self.forks else DaemonProcess
        self.daemons[name] = start(name, self.environment, self.root / f"{name}.log")
        return self.daemons[name]

    def start(self, *names: str) -> None:
        """Start these daemons at once, and wait until all are ready."""
        for daemon in [self.launch(name) for name in names]:
            daemon.wait_ready()

    def stop(self, name: str, number: int = signal.SIGTERM) -> int:
        return self.daemons.pop(name).stop(number)

    def kill(self, name: str) -> None:
        self.stop(name, signal.SIGKILL)

    def restart(self, name: str) -> None:
        self.stop(name)
        self.start(name)

    def log(self, name: str) -> str:
        """All that a daemon has printed, over all its runs."""
        return (self.root / f"{name}.log").read_text("utf-8")

    def run(self, program: str, *arguments: object) -> subprocess.CompletedProcess[str]:
        """Run `harnessd` or `harnessctl` against this harness."""
        words = [str(each) for each in arguments]
        if program == "harnessd" and self.forks and self.forks.suits(self.environment):
            return self.forks.run(words, self.environment, self.root, _COMMAND_SECONDS)
        module = {"harnessd": "harnessd", "harnessctl": "harnessd.harnessctl"}[program]
        return subprocess.run(
            [sys.executable, "-P", "-m", module, *words],
            env=self.environment,
            cwd=self.root,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            timeout=_COMMAND_SECONDS,
        )

    def ctl(self, *arguments: object) -> list[dict[str, Any]]:
        """The objects that `harnessctl --json` prints. Raises if it fails."""
        done = self.run("harnessctl", "--json", *arguments)
        if done.returncode:
            raise HarnessError(
                f"harnessctl {arguments[0]} exited with {done.returncode}: {done.stderr.strip()}"
            )
        return [json.loads(line) for line in done.stdout.splitlines()]

    def close(self) -> None:
        # The conductor first, so that it does not outlive the servers that it talks to.
        for name in sorted(self.daemons, key=lambda name: name != "conductor"):
            self.stop(name)
        for holder in self._reserved:
            holder.close()
        self._temporary.cleanup()


def _merge(into: dict[str, Any], changes: dict[str, Any]) -> None:
    for key, value in changes.items():
        if value is None:
            into.pop(key, None)
        elif isinstance(value, dict):
            if not isinstance(into.get(key), dict):
                into[key] = {}
            _merge(into[key], value)
        else:
            into[key] = value


def as_toml(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{as_toml(key)} = {as_toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(as_toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False, default=str)
