"""The shipped chat scenarios, from the same files as for the built-in loop."""

from dataclasses import replace

import msgspec
import pytest

from harnessd.testing.scenario import suite
from tests.real.claude_code.program import install, only_loopback, use_claude

_AT_ONCE = 4
_STEP_SECONDS = 60  # a step may have to wait for several Claudes to start


@pytest.fixture(scope="module")
def outcomes(request):
    """Scenarios mostly wait, so all that were selected are begun together."""
    program = install()
    names = [item.callspec.params["name"] for item in request.session.items if item.module is request.module]
    with (
        only_loopback(),
        suite.Suite(
            forked=True, arrange=lambda *parts: use_claude(*parts, program), at_once=_AT_ONCE
        ) as running,
    ):
        yield {name: running.begin(patient(suite.load(name))) for name in names}


def patient(scenario):
    return replace(scenario, settings=msgspec.structs.replace(scenario.settings, timeout=_STEP_SECONDS))


@pytest.mark.parametrize("name", suite.names())
def test_scenario(outcomes, name):
    outcome = outcomes[name].result()
    assert outcome.failure is None, f"{outcome.failure}\n{outcome.report}"
