"""A receiver, a conductor and a scripted model, and ways to wait for what they do."""

import base64
import json
import sqlite3
from contextlib import closing, contextmanager

from harnessd.store import Database, audit, turns
from harnessd.testing.harness import TemporaryHarness
from harnessd.testing.model import Call, Reply, Rule, ScriptedModel
from tests.events.deliveries import SECRET
from tests.stored import latest_events, latest_turns
from tests.support import wait_until

SOURCE = {"secret": f"literal:{SECRET}", "actors": ["alice", "bob"]}
POLL_SECONDS = 0.25  # a wait for one costs nothing, but each poll does
PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
SCRIPT = [
    Rule(regex=r"(?s)\A.*RUN (.*?) END", replies=[Reply(bash="{{1}}"), "Ran it: {{result}}"]),
    *(
        Rule(
            regex=rf"(?s)\A.*CALL {tool} (.*?) END",
            replies=[Reply(calls=[Call(tool, "{{1}}")]), "Got: {{result}}"],
        )
        for tool in ("read_issue", "update_issue", "open_issue", "review")
    ),
    Rule(regex="RECALL", replies=["I recall: {{history}}"]),
    Rule(regex="HOLD", replies=["{{hold}}Released."]),
    Rule(regex="BREAK", replies=[Reply(status=400, error="internal-host-name is unwell")]),
    Rule(regex="RAMBLE", replies=["x" * 70_000]),
    Rule(regex="TOIL", replies=[Reply(bash="touch work"), "x" * 70_000]),
    Rule(replies=["OK."]),
]


def run(command):
    """Text that has the scripted model run a command."""
    return f"RUN {command} END"


def call(tool, **arguments):
    """Text that has the scripted model call one of the tracker's tools."""
    return f"CALL {tool} {json.dumps(arguments)} END"


class Rig(TemporaryHarness):
    def __init__(self, model):
        super().__init__()
        self.model = model
        self._db = Database(self.database_path)
        models = {
            "classes": {"general": "standard", "code": "strong"},
            "tiers": {"standard": "small", "strong": "large"},
        }
        self.configure(llm={"base_url": model.url}, models=models)

    def begin(self, **events):
        """Start, with these further keys of [events], and wait until the agent knows its account."""
        self.configure(events=events)
        self.start("events", "conductor")
        self.wait_for_account()

    def wait_for_poll(self, hub):
        """Until a whole poll of the stand-in for GitHub has begun and ended, and all that it found is done."""
        polls = hub.count("GET /user/repos")
        wait_until(lambda: hub.count("GET /user/repos") >= polls + 2, "a poll")
        self.settle()

    def change(self, statement):
        with closing(sqlite3.connect(self.database_path)) as db, db:
            return db.execute(statement).fetchall()

    def read(self, query, *arguments):
        with self._db.read() as connection:
            return query(connection, *arguments)

    def stop(self, *arguments):
        self._db.close()  # the file may now be replaced
        return super().stop(*arguments)

    def run(self, *arguments):
        self._db.close()
        return super().run(*arguments)

    def deliver(self, *deliveries):
        """The id of the last."""
        answers = [delivery.to(self) for delivery in deliveries]
        assert {answer.status for answer in answers} == {200}
        return answers[-1].json["id"]

    def events(self, number=None):
        return [event for event in self.read(latest_events, 10_000) if number in (None, event.number)]

    def event(self, event_id):
        return next(event for event in self.events() if event.id == event_id)

    def turns(self, number):
        ids = {event.id for event in self.events(number)}
        return [turn for turn in self.read(latest_turns, 10_000) if turn.event_id in ids]

    def settle(self, timeout=60):
        """Until every stored event has been dealt with, every turn has ended and every reply is out."""

        states = ", ".join(f"'{state}'" for state in turns.UNFINISHED)
        waiting = ("pending_events", "outbox", "notices", f"turns WHERE state IN ({states})")
        query = " UNION ALL ".join(f"SELECT 1 FROM {each}" for each in waiting)
        with closing(sqlite3.connect(self.database_path, timeout=timeout)) as db:
            wait_until(lambda: not db.execute(query).fetchall(), "the conductor to settle", timeout)

    def handle(self, *deliveries):
        """Deliver, settle, and give the last event as it then stands."""
        event_id = self.deliver(*deliveries)
        self.settle()
        return self.event(event_id)

    def problems(self):
        return "\n".join(self.conductor.call("Status")["problems"])

    def wait_for_account(self):
        wait_until(lambda: any(entry.action == "account.learnt" for entry in self.read(audit.after, 0, 1000)))


@contextmanager
def rigged(**settings):
    """Configured with these keys of [events], but not started."""
    with ScriptedModel(SCRIPT) as model, Rig(model) as rig:
        rig.configure(events=settings)
        yield rig
        for log in sorted(rig.root.glob("*.log")):
            print(f"--- {log.name}\n{log.read_text()[-8000:]}")
