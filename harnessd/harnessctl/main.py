"""The entry point of `harnessctl`."""

from __future__ import annotations

import argparse
import sys

from harnessd import __version__
from harnessd.errors import HarnessError
from harnessd.harnessctl.commands import Commands, give_up_output
from harnessd.text import printable

_AREAS = ("conductor_commands", "fake_commands", "schedule_commands", "program_commands")


def build_parser(typed: str | None = None) -> argparse.ArgumentParser:
    """The parser for the command `typed`, or for all commands if there is no such."""
    commands = Commands()
    for area in _AREAS:
        __import__(f"harnessd.harnessctl.{area}", fromlist=["register"]).register(commands)
        if typed in commands.by_name:
            commands.by_name = {typed: commands.by_name[typed]}
            break
    parser = argparse.ArgumentParser(prog="harnessctl", description="Drives a running harnessd.")
    parser.add_argument("--version", action="version", version=f"harnessctl {__version__}")
    _add_shared_options(parser)
    parser.set_defaults(json=False, config=None)
    subparsers = parser.add_subparsers(dest="name", metavar="COMMAND", required=True)
    for name, (summary, handler, arguments) in commands.by_name.items():
        command = subparsers.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        command.set_defaults(handler=handler)
        if arguments:
            arguments(command)
        _add_shared_options(command)
    return parser


def main(argv: list[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    args = build_parser(next((word for word in argv if word != "--json"), None)).parse_args(argv)
    try:
        return args.handler(args) or 0
    except HarnessError as error:
        print(f"harnessctl: {printable(str(error))}", file=sys.stderr)
        return error.exit_code
    except KeyboardInterrupt:
        return 130
    except OSError as error:
        give_up_output("harnessctl", error)
        return 0 if isinstance(error, BrokenPipeError) else 1


def _add_shared_options(parser: argparse.ArgumentParser) -> None:
    # Suppressed defaults let these stand before or after the command.
    parser.add_argument(
        "--json", action="store_true", default=argparse.SUPPRESS, help="one JSON object a line"
    )
    parser.add_argument("--config", metavar="FILE", default=argparse.SUPPRESS, help="the harness to talk to")
