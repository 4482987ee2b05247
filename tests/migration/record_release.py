"""Runs the code of a released commit, and saves the state that it writes as `release-COMMIT.json`.

    python tests/migration/record_release.py 429dce9

That commit's dependencies must be installed. Databases are saved as SQL, and the temporary folder as @ROOT@.
"""

import json
import os
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

SCRIPT = [
    {"match": "Read the notes", "reply": [{"bash": "cat notes.txt"}, "The notes say: {{result}}"]},
    {"match": "Crash on start", "reply": [{"bash": "echo check the fuse > notes.txt"}, "Noted the cause."]},
    {
        "match": "Deploy",
        "reply": [{"bash": "cat uploads/* > deployed && cat deployed"}, "Deployed: {{result}}"],
    },
    {"match": "Keep this", "reply": ["Kept, **zoë** 🌿"]},
]
VIEWS = [
    "events",
    "turns",
    "turns 1",
    "turns 2",
    "report 1",
    "approvals",
    "sessions",
    "log",
    "calls",
    "state",
    "chats",
]
TOKEN = "4242:released"


def record(harness, model):
    from harnessd.testing.kit import FakeTelegram
    from tests.events.deliveries import SECRET, forge_payload, gitea
    from tests.support import wait_until

    settings = {
        "events": {"gitea": {"secret": f"literal:{SECRET}", "actors": ["alice"]}},
        "models": {"tiers": {"standard": "scripted"}},
        "telegram": {"token": f"literal:{TOKEN}", "users": [1000], "messages_per_second": 50},
    }
    harness.configure(**settings)
    harness.configure(
        llm={"base_url": model.url}, telegram={"api_url": harness.fake_url}, turn={"mode": "auto"}
    )
    harness.start("telegram-fake", "events")
    harness.start("conductor")
    delivery = gitea("issues", forge_payload("opened", 7))
    delivery.to(harness)
    gitea("issues", forge_payload("opened", 8, by="stranger")).to(harness)
    wait_until(lambda: [turn["state"] for turn in harness.ctl("turns")] == ["done"])

    harness.configure(turn=None)
    harness.restart("conductor")
    (harness.root / "note.txt").write_text("The kettle is in the cellar.")
    telegram = FakeTelegram(harness.fake.path)
    telegram.timeout = 45
    telegram.send_file(harness.root / "note.txt", caption="Keep this")
    telegram.expect("Kept")
    wait_until(lambda: harness.ctl("turns")[-1]["state"] == "done")
    telegram.send("Deploy")
    telegram.expect("cat uploads", buttons=["Approve"])
    # A stop sends what is due, so that nothing changes while it is being recorded.
    harness.stop("telegram-fake")
    views = {view: harness.ctl(*view.split()) for view in VIEWS[:-3]}
    harness.stop("conductor")
    harness.start("telegram-fake")
    views |= {view: harness.ctl(view) for view in VIEWS[-3:]}
    harness.run("harnessd", "backup", "backup.db").check_returncode()
    for name in list(harness.daemons):
        harness.stop(name)
    paths = [harness.root / "backup.db", *sorted(harness.state_dir.rglob("*"))]
    files = {str(path.relative_to(harness.root)): content(path) for path in paths if path.is_file()}
    sent = {"body": delivery.body.decode(), "headers": delivery.headers}
    return {"script": SCRIPT, "settings": settings, "delivery": sent, "views": views, "files": files}


def content(path):
    if path.suffix != ".db":
        return path.read_text()
    with closing(sqlite3.connect(path)) as database:
        return list(database.iterdump())


def main(commit):
    with tempfile.TemporaryDirectory() as code:
        archive = subprocess.check_output(["git", "archive", commit], cwd=Path(__file__).parents[2])
        subprocess.run(["tar", "x", "-C", code], input=archive, check=True)
        sys.path.insert(0, code)
        os.environ["PYTHONPATH"] = code
        from harnessd.testing.harness import TemporaryHarness
        from harnessd.testing.model import ScriptedModel

        assert sys.modules["harnessd"].__file__.startswith(code)
        with TemporaryHarness() as harness, ScriptedModel({"on": SCRIPT}) as model:
            text = json.dumps(record(harness, model), indent=1, ensure_ascii=False)
    assert str(harness.root).encode().hex() not in text.lower(), "a path in a blob could not be moved"
    Path(__file__).with_name(f"release-{commit}.json").write_text(
        text.replace(str(harness.root), "@ROOT@") + "\n"
    )


if __name__ == "__main__":
    main(sys.argv[1])
