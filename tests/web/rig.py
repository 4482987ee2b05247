"""A conductor and the web daemon on a scripted model, and a plain HTTP client for them."""

import json
from contextlib import contextmanager, suppress

import httpx2

from harnessd.ctl.client import Refused
from harnessd.store.turns import UNFINISHED
from harnessd.testing.harness import TemporaryHarness
from harnessd.testing.model import Call, Reply, Rule, ScriptedModel
from tests.conductor.agent import Agent
from tests.support import wait_until

TOKEN = "web-token-0123456789"
_QUESTION = Call(name="ask_user", arguments={"question": "Which one?", "options": ["red", "blue"]})
SCRIPT = [
    Rule(
        regex=r"^make (\w+)", replies=[Reply(text="Making it.", bash="touch {{1}}"), "Finished with {{1}}."]
    ),
    Rule(
        regex=r"^twice (\w+)",
        replies=[Reply(bash="touch {{1}}-1"), Reply(bash="touch {{1}}-2"), "Both tried."],
    ),
    Rule(regex=r"^hold", replies=["First **half**. {{hold}}Second half."]),
    Rule(regex=r"^ask", replies=[Reply(calls=[_QUESTION]), "You chose {{result}}."]),
    Rule(regex=r"^break", replies=[Reply(status=400, error="the model is broken")]),
    Rule(regex=r"(?s)^repeat (.*)", replies=["{{1}}"]),
    Rule(replies=["Heard: {{prompt}}"]),
]


class Rig(Agent):
    def __init__(self, harness, model):
        super().__init__(harness, model)
        harness.configure(web={"listen": harness.web_address, "token": f"literal:{TOKEN}"})
        self.link = f"{harness.web_url}/?token={TOKEN}"
        self.http = httpx2.Client(
            base_url=harness.web_url,
            headers={"Authorization": f"Bearer {TOKEN}"},
            timeout=60,
            trust_env=False,
        )

    def api(self, path, **parameters):
        return self.http.post(f"/api/{path}", json=parameters)

    @contextmanager
    def watch(self, path, **parameters):
        with self.http.stream("POST", f"/api/{path}", json=parameters) as response:
            assert response.status_code == 200
            yield (json.loads(event.data) for event in httpx2.EventSource(response, max_event_size=None))

    def rpc(self, method, params, participant=None):
        call = {"jsonrpc": "2.0", "id": 7, "method": method, "params": params}
        headers = {"X-Participant-Id": participant} if participant else {}
        return self.http.post("/a2a", json=call, headers=headers).json()

    def turn_of(self, event):
        return wait_until(
            lambda: [turn["id"] for turn in self.turns() if turn["event"] == event], "its turn"
        )[0]

    def logged(self, action):
        pages = self.harness.conductor.stream("Log", since=0.0)
        return [entry for page in pages for entry in page["entries"] if entry["action"] == action]

    def reset(self):
        """For the next test on the same daemons. Holds close again."""
        wait_until(lambda: not self._stop_unfinished(), "all turns to end")
        self.model.script = SCRIPT

    def _stop_unfinished(self):
        unfinished = [turn["id"] for turn in reversed(self.turns()) if turn["state"] in UNFINISHED]
        for turn in unfinished:
            with suppress(Refused):  # it may have ended meanwhile
                self.call("Stop", turn=turn, participant="tests")
        return unfinished


@contextmanager
def running(*daemons):
    with TemporaryHarness() as harness, ScriptedModel(SCRIPT) as model:
        rig = Rig(harness, model)
        with rig.http:
            harness.start(*daemons)
            yield rig
        for name in harness.daemons:
            assert "Traceback" not in harness.log(name), harness.log(name)
