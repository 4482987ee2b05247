"""`harnessd gate COMMAND`: what the gate would do with a command, and why."""

import argparse
import os

from harnessd.config import load_config
from harnessd.gate.judge import judge_command


def run(args: argparse.Namespace) -> int:
    config = load_config(args.config).within(args.project)
    command = os.fsencode(args.command).decode(errors="surrogateescape")  # UTF-8, whatever the locale
    verdict = judge_command(command, config.tools.bash, args.mode or config.turn.mode)
    print(verdict.decision, verdict.reason, sep="\n")
    return 0
