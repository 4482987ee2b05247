"""`harnessctl scenario`."""

import argparse
import difflib
import os
import textwrap
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from typing import Any

from harnessd.ctl.client import FAKE, find
from harnessd.ctl.commands import show
from harnessd.errors import UsageError
from harnessd.testing.kit import FakeTelegram
from harnessd.testing.scenario import runner, script, suite


def run(args: argparse.Namespace) -> int:
    if args.list:
        width = max(map(len, suite.names()), default=0)
        rows = (
            {"name": name, "description": suite.load(name).settings.description} for name in suite.names()
        )
        show(args, rows, lambda row: f"{row['name']:<{width}}  {row['description']}")
        return 0
    # A mistake in the last file should not wait for the others to run.
    planned = [(name, _plan(name, args)) for name in args.scenarios or suite.names()]
    failed = 0
    for name, play in planned:
        outcome = play()
        failed += outcome.failure is not None
        show(args, [{"name": name, "passed": outcome.failure is None, **asdict(outcome)}], _as_text)
    if not args.json:
        print(f"{len(planned) - failed} passed, {failed} failed")
    return 1 if failed else 0


def _plan(name: str, args: argparse.Namespace) -> Callable[[], runner.Outcome]:
    if name in suite.names():
        return partial(suite.run, name, throttle=args.throttle)
    if not os.path.exists(name):
        near = difflib.get_close_matches(name, suite.names(), n=1)
        mend = f"Did you mean {near[0]}?" if near else "harnessctl scenario --list shows the names"
        raise UsageError(f"{name} is neither a file nor a shipped scenario", mend)
    return partial(_run_file, script.load(name, script.Settings), args)


def _run_file(scenario: script.Scenario[script.Settings], args: argparse.Namespace) -> runner.Outcome:
    telegram = FakeTelegram(find(FAKE, args.config).path, args.bot)
    try:
        telegram.wait_for_bot(scenario.settings.timeout)
    except AssertionError as failure:
        return runner.Outcome(0.0, failure=str(failure))
    was_throttled = telegram.control("Info")["throttle"]
    telegram.throttle(was_throttled or args.throttle)
    try:
        return runner.run_on(telegram, scenario)
    finally:
        telegram.throttle(was_throttled)


def _as_text(row: dict[str, Any]) -> str:
    line = f"{'PASS' if row['passed'] else 'FAIL'} {row['name']} ({row['seconds']:.2f} s)"
    details = [textwrap.indent(row[key], "  ") for key in ("failure", "report") if row[key]]
    return "\n".join([line, *details])
