"""The entry point of `harnessd`."""

import argparse
import gc
import importlib
import os
import sys

from harnessd import places
from harnessd.cli.parser import DAEMONS, build_parser
from harnessd.errors import HarnessError
from harnessd.text import printable


def main(argv: list[str] | None = None) -> int:
    args = build_parser().parse_args(argv)
    try:
        code = _run(args)
        print(end="", flush=True)
        return code
    except HarnessError as error:
        if args.debug:
            raise
        from harnessd.config import redact
        from harnessd.service.log import error_prefix

        print(f"{error_prefix()}harnessd: {printable(redact(str(error)))}", file=sys.stderr)
        return error.exit_code
    except KeyboardInterrupt:
        return 130
    except OSError as error:
        if args.debug or args.name in DAEMONS:  # whose log should show where it crashed
            raise
        from harnessd.harnessctl.commands import give_up_output

        give_up_output("harnessd", error)
        return 1


def _run(args: argparse.Namespace) -> int:
    if args.name == "once":
        from harnessd.cli import stand_in

        if scope := stand_in.managing_scope(args):
            return stand_in.run_once(scope, args)
    if getattr(args, "reload", None) is not None:
        from harnessd.service import reload

        reload.ask(args.reload)
        return 0
    serves = args.name in (*DAEMONS, "up")
    if (serves or args.name in ("once", "migrate", "prune")) and _is_root_on_system_config(args):
        from harnessd.cli import stand_in

        stand_in.become_service(args, with_sockets=serves)
    if args.name in DAEMONS:
        # Until it is ready. Imports make many objects and no garbage: collecting among them only slows the start.
        gc.disable()
    module, _, function = args.handler.partition(":")
    return int(getattr(importlib.import_module(module), function)(args))


def _is_root_on_system_config(args: argparse.Namespace) -> bool:
    return os.geteuid() == 0 and places.find_config(args.config) == places.SYSTEM_CONFIG
