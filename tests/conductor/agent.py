"""A harness with a scripted model, and the ways to give it work."""

from harnessd.store.turns import UNFINISHED
from harnessd.testing.model import Rule
from tests.events.deliveries import SECRET, comment_payload, forge_payload, gitea
from tests.support import wait_until

KEY = "model-key-0123456789"


class Agent:
    def __init__(self, harness, model):
        self.harness = harness
        self.model = model
        self.directory = harness.root / "site"
        self.directory.mkdir()
        harness.configure(
            events={"gitea": {"secret": f"literal:{SECRET}", "actors": ["alice"]}},
            llm={"base_url": model.url, "key": f"literal:{KEY}", "retry_seconds": 0},
            # One word on loopback has no list price, so no process starts to look for one.
            models={"tiers": {"standard": "modelone"}},
            turn={"dirs": [self.directory]},
        )

    def replies(self, *replies):
        """The same steps for every turn, whichever process asks."""
        self.model.script = [Rule(replies=list(replies))]

    def start(self, *, events=False, **turn):
        self.harness.configure(turn=turn)
        self.harness.start("conductor", *(["events"] if events else []))

    def call(self, method, **parameters):
        return self.harness.conductor.call(method, **parameters)

    def say(self, text, participant="alice", **more):
        return self.call("Say", text=text, participant=participant, **more)["turn"]

    def open_issue(self, number=1, **issue):
        return gitea("issues", forge_payload("opened", number, **issue)).to(self.harness).json["id"]

    def comment(self, text, number=1):
        return gitea("issue_comment", comment_payload(text, number)).to(self.harness).json["id"]

    def turns(self):
        return self.call("Turns")["turns"]

    def turn(self, turn_id=1):
        return next((turn for turn in self.turns() if turn["id"] == turn_id), {"state": "queued"})

    def finished(self, turn_id=1):
        wait_until(lambda: self.turn(turn_id)["state"] not in UNFINISHED, f"turn {turn_id} to end")
        return self.turn(turn_id)

    def prompt(self):
        return wait_until(lambda: self.call("Approvals")["prompts"], "a prompt")[0]

    def reports(self):
        return sorted(path for path in self.harness.state_dir.glob("reports/*") if "latest" not in path.name)

    def latest_report(self):
        return (self.harness.state_dir / "reports/REPORT-latest.md").read_text()

    def lines(self, name):
        path = self.directory / name
        return path.read_text().split() if path.exists() else []
