"""`harnessd gate COMMAND`: what the gate would do with a command, and why."""

import argparse

from harnessd.config import load_config
from harnessd.gate.judge import judge_command


def run(args: argparse.Namespace) -> int:
    config = load_config(args.config).within(args.project)
    verdict = judge_command(args.command, config.tools.bash, args.mode or config.turn.mode)
    print(verdict.decision, verdict.reason, sep="\n")
    return 0
