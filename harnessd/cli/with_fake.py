"""`harnessd with-fake` and `js-client`: the fake for tests in any language."""

import argparse
import os
import secrets
import shutil
import signal
import subprocess
import sys
import sysconfig
from pathlib import Path

from harnessd.config.load import read_toml
from harnessd.errors import HarnessError, UsageError
from harnessd.testing.harness import TemporaryHarness
from harnessd.testing.kit.telegram import TOKEN

_FREE_PORT = "127.0.0.1:0"
_PASSED_ON = (signal.SIGTERM, signal.SIGHUP)


def run(args: argparse.Namespace) -> int:
    command = args.command[1:] if args.command[:1] == ["--"] else args.command
    if not command:
        raise UsageError("with-fake needs a command", "For example: harnessd with-fake -- npm test")
    control_token = secrets.token_urlsafe(24)
    with TemporaryHarness() as harness:
        # Only a config that is named is read: the usual one describes a fake that may be running already.
        if args.config:
            harness.configure(telegram_fake=read_toml(args.config).get("telegram_fake", {}))
        own = {
            "listen": _FREE_PORT,
            "control_listen": _FREE_PORT,
            "control_token": f"literal:{control_token}",
        }
        harness.configure(telegram_fake=own)
        harness.start("telegram-fake")
        info = harness.fake.call("Info")
        variables = {
            "TELEGRAM_API_URL": info["url"],
            "TELEGRAM_TOKEN": TOKEN,
            "HARNESSD_CONTROL_URL": info["control_url"],
            "HARNESSD_CONTROL_TOKEN": control_token,
            "HARNESSD_RUNTIME_DIR": str(harness.runtime_dir),
        }
        return _run_command(command, {**os.environ, **variables, **_reach_the_fake()})


def print_js_client(args: argparse.Namespace) -> int:
    print(Path(__file__).parent.parent / "testing" / "js")
    return 0


def _reach_the_fake() -> dict[str, str]:
    """Variables by which the command finds `harnessctl`, and does not ask a proxy for the fake."""
    direct = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    variables = dict.fromkeys(
        ("no_proxy", "NO_PROXY"),
        direct if direct == "*" else f"{direct},127.0.0.1" if direct else "127.0.0.1",
    )
    if not shutil.which("harnessctl"):
        variables["PATH"] = os.environ.get("PATH", os.defpath) + os.pathsep + sysconfig.get_path("scripts")
    return variables


def _run_command(command: list[str], environment: dict[str, str]) -> int:
    """Gives the exit code that a shell would."""
    children: list[subprocess.Popen[bytes]] = []
    # Ctrl-C reaches the command from the terminal, and the fake must last while the command tidies up.
    signal.signal(signal.SIGINT, lambda *_: None)
    for number in _PASSED_ON:
        signal.signal(
            number, lambda number, _: children[0].send_signal(number) if children else sys.exit(128 + number)
        )
    try:
        children.append(subprocess.Popen(command, env=environment))
    except OSError as cause:
        error = HarnessError(f"cannot run {command[0]}: {cause.strerror}")
        error.exit_code = 127 if isinstance(cause, FileNotFoundError) else 126
        raise error from None
    code = children[0].wait()
    return code if code >= 0 else 128 - code
