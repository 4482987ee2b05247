"""The command that runs scripted conversations."""

import argparse

from harnessd.harnessctl.commands import Commands


def register(commands: Commands) -> None:
    commands.add("scenario", "run scripted conversations with assertions", _run, _arguments)


def _arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "scenarios",
        nargs="*",
        metavar="NAME_OR_FILE",
        help="a FILE runs against the running fake and its bot; a shipped NAME on a temporary harness "
        "(default: every NAME)",
    )
    parser.add_argument("--list", action="store_true", help="list the shipped scenarios")
    parser.add_argument(
        "--bot", type=int, metavar="ID", help="a FILE's bot (default: the one that called last)"
    )
    parser.add_argument("--throttle", action="store_true", help="apply Telegram's flood limits meanwhile")


def _run(args: argparse.Namespace) -> int:
    # Loaded late: it needs the config machinery, which no other command may wait for.
    from harnessd.harnessctl import scenario_run

    return scenario_run.run(args)
