"""`harnessctl health` and `metrics`."""

from __future__ import annotations

import argparse

from harnessd.ctl.client import CONDUCTOR, find
from harnessd.harnessctl.commands import Commands, show
from harnessd.text import one_line


def register(commands: Commands) -> None:
    commands.group("watch")
    commands.add("health", "print what needs attention, and then exit with 1", _health)
    commands.add("metrics", "print the metrics, in Prometheus's text format", _metrics)


def _health(args: argparse.Namespace) -> int:
    problems = find(CONDUCTOR, args.config).call("Problems")["problems"]
    show(args, problems, lambda problem: one_line(problem["text"]))
    if not (problems or args.json):
        print("Nothing needs attention.")
    return 1 if problems else 0


def _metrics(args: argparse.Namespace) -> None:
    show(args, [find(CONDUCTOR, args.config).call("Metrics")], lambda reply: reply["text"].rstrip())
