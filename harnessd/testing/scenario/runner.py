"""Runs a scenario's steps in order, and stops at the first that fails."""

import time
from contextlib import suppress
from dataclasses import dataclass

from harnessd.errors import HarnessError
from harnessd.testing.kit import FakeTelegram
from harnessd.testing.scenario.script import Scenario, Settings
from harnessd.testing.scenario.stage import Stage, UserStep


@dataclass(frozen=True)
class Outcome:
    seconds: float
    failed_step: int | None = None  # counting from 1
    failure: str | None = None
    report: str | None = None


def run_on(telegram: FakeTelegram, scenario: Scenario[Settings]) -> Outcome:
    """Run against whatever bot uses this fake."""
    return run(scenario, Stage(telegram, scenario.settings.user, scenario.settings.chat))


def run(scenario: Scenario[Settings], stage: Stage) -> Outcome:
    started = time.monotonic()
    stage.telegram.timeout = scenario.settings.timeout
    # The fake may have been in use before, even for this same scenario.
    for user in {step.actor(stage) for _, step in scenario.steps if isinstance(step, UserStep)}:
        user.ignore_history()
    try:
        number, failure = _first_failure(scenario, stage)
    finally:
        with suppress(HarnessError):
            for method in stage.faulted:
                stage.telegram.clear_faults(method)
    return Outcome(time.monotonic() - started, number, failure, stage.report() if failure else None)


def _first_failure(scenario: Scenario[Settings], stage: Stage) -> tuple[int | None, str | None]:
    for number, (label, step) in enumerate(scenario.steps, 1):
        try:
            step.run(stage)
        except (AssertionError, HarnessError, OSError) as error:
            return number, f"step {number} ({label}): {error}"
    telegram = stage.telegram
    refused = [call for call in telegram.errors() if call.seq not in telegram.expected_calls]
    if refused and not scenario.settings.allow_errors:
        return None, f"every step passed, but Telegram refused {refused[0]}"
    return None, None
