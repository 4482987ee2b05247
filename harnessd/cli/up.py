"""`harnessd up` and `down`: the configured daemons, without systemd."""

import argparse
import json
import os
import signal
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from daemon import DaemonContext

from harnessd.admin.pid_file import PidFile
from harnessd.admin.supervisor import Supervisor
from harnessd.config import Config, load_config
from harnessd.ctl.client import runtime_directory
from harnessd.errors import HarnessError
from harnessd.service import log
from harnessd.service.process import readable

_DOWN_SECONDS = 150


def run_up(args: argparse.Namespace) -> int:
    config = load_config(args.config)
    if args.detach:
        print(_detach(config))
    else:
        _supervise(config, None, lambda _: log.info("all daemons are ready; Ctrl-C stops them"))
    return 0


def run_down(args: argparse.Namespace) -> int:
    pid_file = PidFile(Path(runtime_directory(args.config)))
    try:
        if not (pid := pid_file.holder()):
            print("Nothing that harnessd up started is running.")
            return 0
        with suppress(ProcessLookupError):
            process = os.pidfd_open(pid)
            signal.pidfd_send_signal(process, signal.SIGTERM)
            if not readable([process], _DOWN_SECONDS):
                raise HarnessError(f"pid {pid} has not stopped after {_DOWN_SECONDS} s", "Kill it")
    except OSError as error:
        raise HarnessError(f"cannot stop what holds {pid_file.path}: {error.strerror}") from None
    print("Stopped.")
    return 0


def _supervise(config: Config, logs: Path | None, announce: Callable[[Supervisor], object]) -> None:
    log.configure("harnessd-up")
    supervisor = Supervisor(config, logs)
    try:
        with PidFile(config.runtime_dir):
            try:
                supervisor.start()
                announce(supervisor)
                supervisor.watch()
            finally:
                supervisor.stop()
    except OSError as error:
        raise _unusable(error, config.runtime_dir) from None


def _unusable(error: OSError, directory: Path) -> HarnessError:
    problem = f"cannot use {error.filename or directory}: {error.strerror}"
    return HarnessError(problem, "Set state_dir and runtime_dir to directories that you can write to")


def _detach(config: Config) -> str:
    """Start the detached process, and give its message once all daemons are ready, or raise its failure."""
    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        os.close(reader)
        _run_detached(config, writer)
    os.close(writer)
    os.waitpid(child, 0)
    with open(reader) as pipe:
        code, text = json.loads(pipe.readline() or '[1, "it ended before it was ready"]')
        if not code:
            return str(text)
        pipe.read()  # waits for the process to end
    error = HarnessError(text)
    error.exit_code = code
    raise error


def _run_detached(config: Config, pipe: int) -> NoReturn:
    logs = config.state_dir / "logs"

    def tell(code: int, text: str) -> None:
        with suppress(OSError):
            os.write(pipe, json.dumps([code, text]).encode() + b"\n")

    def announce(supervisor: Supervisor) -> None:
        lines = (f"{name}: {daemon.status}" for name, daemon in supervisor.running.items())
        tell(
            0, "\n".join((*lines, f"Up, as pid {os.getpid()}. Logs are in {logs}. Stop with: harnessd down"))
        )

    # The daemons must find the same places from another working directory.
    for name, path in (
        ("HARNESSD_STATE_DIR", config.state_dir),
        ("HARNESSD_RUNTIME_DIR", config.runtime_dir),
    ):
        os.environ[name] = str(path)
    try:
        os.umask(0o077)
        logs.mkdir(parents=True, exist_ok=True)
        with (logs / "up.log").open("a") as output:
            streams = {"stdout": output, "stderr": output}
            DaemonContext(
                detach_process=True, umask=0o077, files_preserve=[pipe], signal_map={}, **streams
            ).open()
        _supervise(config, logs, announce)
    except HarnessError as error:
        log.error(str(error))
        tell(error.exit_code, str(error))
    except OSError as error:
        tell(1, str(_unusable(error, logs)))
    except Exception as error:
        tell(1, f"cannot start: {error}")
    os._exit(0)
