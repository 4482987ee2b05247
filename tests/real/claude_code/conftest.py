import time

import pytest

from harnessd.testing.harness import TemporaryHarness
from harnessd.testing.model import ScriptedModel, anthropic
from tests.real.claude_code.program import ECHO, KEY, Claude, install, only_loopback


@pytest.fixture
def claude():
    program = install()
    with only_loopback(), TemporaryHarness() as harness, ScriptedModel([ECHO], key=KEY) as model:
        claude = Claude(harness, model, program)
        yield claude
        # pytest shows this only for a test that failed.
        print(*(log.read_text()[-3000:] for log in harness.root.glob("*.log")))
        print(claude.tmux("capture-pane", "-p"))


@pytest.fixture(params=[0, 0.5], ids=["abrupt", "lingering"])
def pace(request, monkeypatch):
    """When a reply ends a moment after its call, Claude starts the call with the reply not yet in its transcript."""
    stream = anthropic.stream

    def paced(*arguments):
        for event in stream(*arguments):
            if event.startswith("event: message_delta"):
                time.sleep(request.param)
            yield event

    monkeypatch.setattr(anthropic, "stream", paced)
