"""Talks to systemd, through its own commands."""

import os
import signal
import subprocess
import time
from collections.abc import Iterator, Sequence

from harnessd.admin.scope import Scope
from harnessd.errors import HarnessError

# Settings that a transient unit does not copy: they say how a daemon is run, not what it can see and do.
_LIFECYCLE = ("Type", "Exec", "Restart=", "RestartSec", "RestartPrevent", "RestartForce", "Sockets")
_REPORTING = ("Notify", "Watchdog", "Timeout", "Standard", "Syslog")


def systemctl(scope: Scope, *words: str) -> str:
    command = ["systemctl", f"--{scope.name}", "--no-pager", *words]
    done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    if done.returncode:
        first_line = done.stderr.strip().partition("\n")[0]
        raise HarnessError(f"systemctl {words[0]} failed: {first_line}")
    return done.stdout


def stop(scope: Scope, *units: str) -> None:
    # Without this mode, a connection to a socket that is still open would start its daemon and cancel the stop.
    systemctl(scope, "stop", "--job-mode=replace-irreversibly", *units)


def states(scope: Scope, units: Sequence[str]) -> dict[str, str]:
    """Each unit's state: active, inactive, failed, or one in between."""
    shown = systemctl(scope, "show", "--value", "--property=ActiveState", *units)
    return dict(zip(units, shown.split(), strict=True))


def started_at(scope: Scope, service: str) -> float:
    microseconds = systemctl(scope, "show", "--value", "--property=ExecMainStartTimestampMonotonic", service)
    return time.time() - time.monotonic() + int(microseconds) / 1e6


def settings_of(scope: Scope, service: str) -> list[str]:
    """A service's user, paths, secrets and limits as KEY=VALUE, the administrator's own drop-ins included."""
    text = systemctl(scope, "cat", f"harnessd-{service}.service")
    configuration = str(scope.config.parent.parent)
    return [
        "%".join(part.replace("%E", configuration) for part in line.split("%%"))
        for line in _service_lines(text)
        if not line.startswith((*_LIFECYCLE, *_REPORTING))
    ]


def run_with(scope: Scope, settings: Sequence[str], command: Sequence[str]) -> int:
    """Run a command in a transient service, on our standard streams, and give its exit code."""
    unit = f"harnessd-command-{os.getpid()}.service"
    options = (f"--{scope.name}", f"--unit={unit}", "--quiet", "--pipe", "--wait", "--collect")
    properties = (f"--property={setting}" for setting in settings)
    # In its own session, so that Ctrl-C stops the service instead of leaving it behind.
    with subprocess.Popen(
        ["systemd-run", *options, *properties, *command], start_new_session=True
    ) as running:

        def stop(*_: object) -> None:
            subprocess.run(["systemctl", f"--{scope.name}", "stop", "--no-block", unit], check=False)

        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, stop)
        return running.wait()


def _service_lines(text: str) -> Iterator[str]:
    lines = (line.strip() for line in text.splitlines())
    joined = "\n".join(line for line in lines if not line.startswith(("#", ";"))).replace("\\\n", " ")
    section = ""
    for line in joined.splitlines():
        if line.startswith("["):
            section = line
        elif section == "[Service]" and "=" in line:
            yield "=".join(part.strip() for part in line.split("=", 1))
