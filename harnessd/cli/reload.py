"""`harnessd DAEMON --reload PID`, the units' ExecReload=: a bad config fails `systemctl reload` itself."""

import argparse
import importlib
import os
import signal

from harnessd.config import load_config
from harnessd.errors import ConfigError, HarnessError, UsageError
from harnessd.service import log
from harnessd.service.lifecycle import notify


def run(args: argparse.Namespace) -> int:
    if args.reload < 1:
        raise UsageError(f"{args.reload} is not a process id")
    log.configure(f"harnessd-{args.name}")
    try:
        config = load_config(args.config)
        importlib.import_module(f"harnessd.{args.name.replace('-', '_')}.daemon").prepare(config)
        if args.name != "web" and not os.access(config.state_dir, os.W_OK):
            mend = "Under systemd, a new one needs: harnessd install"
            raise ConfigError(f"state_dir: cannot write to {config.state_dir}", mend)
    except HarnessError as error:
        log.error(f"not reloaded; the old config stays in force: {error}")
        return error.exit_code
    # Said here rather than left to the daemon, so that systemctl waits for the daemon's READY=1.
    notify("RELOADING=1")
    try:
        os.kill(args.reload, signal.SIGHUP)
    except OSError as error:
        raise HarnessError(f"cannot signal process {args.reload}: {error.strerror}") from None
    return 0
