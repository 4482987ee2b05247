"""`harnessd events`, `telegram-fake`, `conductor` and `web`: one daemon, in the foreground."""

import argparse
import gc
import importlib
import os
import select
import signal
import threading
from contextlib import suppress

from harnessd.config import load_config
from harnessd.errors import HarnessError
from harnessd.service import log
from harnessd.service.lifecycle import Service


def run(args: argparse.Namespace) -> int:
    log.configure(f"harnessd-{args.name}")
    try:
        config = load_config(args.config)
        # Imports make many objects and no garbage: collecting among them only slows the start.
        gc.disable()
        daemon = importlib.import_module(f"harnessd.{args.name.replace('-', '_')}.daemon")
        gc.freeze()
        gc.enable()
        daemon.prepare(config)
        service = Service(config, daemon.prepare)
        _stop_with_parent()
        try:
            daemon.run(service)
        finally:
            service.finish()
    except HarnessError as error:
        if args.debug:
            raise
        log.error(str(error))
        return error.exit_code
    return 0


def _stop_with_parent() -> None:
    """A daemon started by a demo, a test or `up` must not outlive it, even if that is killed."""
    if not (parent := os.environ.get("HARNESSD_PARENT_PID")):
        return

    def watch() -> None:
        with suppress(ProcessLookupError):
            ended = select.poll()
            ended.register(os.pidfd_open(int(parent)), select.POLLIN)
            ended.poll()
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)

    threading.Thread(target=watch, daemon=True).start()
