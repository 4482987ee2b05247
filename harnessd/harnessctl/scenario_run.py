"""`harnessctl scenario`."""

import argparse
import difflib
import os
import sys
import textwrap
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import asdict
from typing import Any, cast

from harnessd.config.load import read_toml
from harnessd.ctl.client import FAKE, find
from harnessd.errors import UsageError
from harnessd.harnessctl.commands import show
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
    planned = [(name, _load(name)) for name in args.scenarios or suite.names()]
    failed = 0
    with ExitStack() as stack:
        own = [each for _, each in planned if isinstance(each.settings, suite.Settings)]
        begun: list[Future[runner.Outcome]] = []
        if own:
            running = stack.enter_context(suite.Suite(throttle=args.throttle, forked=True))
            begun = [running.begin(cast(suite.Scenario, each)) for each in own]
        for name, scenario in planned:
            is_own = isinstance(scenario.settings, suite.Settings)
            outcome = begun.pop(0).result() if is_own else _run_file(scenario, args)
            failed += outcome.failure is not None
            show(args, [{"name": name, "passed": outcome.failure is None, **asdict(outcome)}], _as_text)
            sys.stdout.flush()
    if not args.json:
        print(f"{len(planned) - failed} passed, {failed} failed")
    return 1 if failed else 0


def _load(name: str) -> script.Scenario[script.Settings]:
    if name in suite.names():
        return suite.load(name)
    if not os.path.exists(name):
        near = difflib.get_close_matches(name, suite.names(), n=1)
        mend = f"Did you mean {near[0]}?" if near else "harnessctl scenario --list shows the names"
        raise UsageError(f"{name} is neither a file nor a shipped scenario", mend)
    # A script for the model can only be meant for a harness of the scenario's own.
    return suite.load_file(name) if "on" in read_toml(name) else script.load(name, script.Settings)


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
