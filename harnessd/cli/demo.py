"""`harnessd demo`: the real daemons on temporary state, with a scripted model."""

import argparse
import asyncio
import hashlib
import hmac
import http.client
import json
import secrets
import signal
import subprocess
import sys
import textwrap
import time
from collections.abc import Callable
from contextlib import closing
from typing import Any

from harnessd.admin import program
from harnessd.config import Config
from harnessd.errors import HarnessError
from harnessd.sandbox.lasting import probe
from harnessd.testing.harness import TemporaryHarness
from harnessd.testing.model import Call, Reply, Rule, ScriptedModel

_PATIENCE_SECONDS = 60
_QUESTION = "Please note down that the demo ran."
_SCRIPT = [
    Rule(
        match="Prices lose",
        replies=[
            Reply(text="First a test that shows it.", bash='echo "expect 105 1.05" >> test.sh && sh test.sh'),
            Reply(calls=[Call("edit_file", {"path": "price.sh", "old": "%d.%d", "new": "%d.%02d"})]),
            Reply(bash="sh test.sh && git commit -qam 'Pad the cents with a zero'"),
            Reply(text="The cents were not padded. I added a test, mended it and committed: {{result}}"),
        ],
    ),
    Rule(
        match=_QUESTION,
        replies=[
            Reply(
                text="Gladly. I will write that to a file in my folder, which is something I have to ask for.",
                chunk_delay=0.07,
                bash="printf 'the demo ran' | tee note.txt",
            ),
            Reply(text="Done. `note.txt` now says: **{{result}}**"),
        ],
    ),
]
_ISSUE = {
    "action": "opened",
    "issue": {"number": 1, "title": "Prices lose a zero", "body": "105 cents are shown as 1.5."},
    "repository": {"full_name": "example/site"},
    "sender": {"login": "you"},
}
_PROJECT = {
    "price.sh": 'printf "%d.%d" $(($1 / 100)) $(($1 % 100))\n',
    "test.sh": """\
expect() { got=$(sh price.sh "$1"); echo "$1 cents: $got"; [ "$got" = "$2" ] || exit 1; }
expect 1250 12.50
""",
}
_REAL_MODEL = """\
The model was a script, and Telegram was our fake; everything else was real. To try a real model, run: {0} init
Then run: {0} once --demo"""


def run(_: argparse.Namespace) -> int:
    # These signals end the demo as Ctrl-C does, so that its daemons and its state are cleaned up.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    began = time.monotonic()
    secret = secrets.token_hex(16)
    with ScriptedModel(_SCRIPT) as model, TemporaryHarness() as harness:
        asyncio.run(probe(Config(state_dir=harness.state_dir, runtime_dir=harness.runtime_dir)))
        (notes := harness.root / "notes").mkdir()
        harness.configure(
            vertical="demo",
            events={"gitea": {"secret": f"literal:{secret}", "actors": ["you"]}},
            projects={"site": _project(harness)},
            turn={"dirs": [notes]},
            llm={"base_url": model.url},
            models={"tiers": {"standard": "scripted"}},
            telegram={
                "api_url": harness.fake_url,
                "token": f"literal:1:{secrets.token_hex(16)}",
                "users": [1000],
            },
        )
        _tell("The model here is scripted. The daemons, the database, the gate and the sandbox are real.")
        harness.start("telegram-fake", "events", "conductor")
        _show(
            "\n".join(f"harnessd {name} is ready, pid {each.pid}" for name, each in harness.daemons.items())
        )
        _webhook_to_report(harness, secret)
        _chat_to_command(harness)
    _tell(
        f"All done in {time.monotonic() - began:.1f} s. The daemons have stopped, and their state is removed."
    )
    _tell(_REAL_MODEL.format(program.to_type()))
    return 0


def _project(harness: TemporaryHarness) -> dict[str, object]:
    """With no forge here to hold a checkout, the agent commits in a directory that a project opens to it."""
    site = harness.root / "site"
    site.mkdir()
    for name, text in _PROJECT.items():
        (site / name).write_text(text, "utf-8")
    for command in (("init", "-q"), ("add", "."), ("commit", "-qm", "Show prices")):
        _git(harness, *command)
    tools = {"sandbox": {"protected": [".git/config", ".git/hooks"]}}
    return {"repos": ["example/site"], "dir": site, "turn": {"mode": "auto"}, "tools": tools}


def _git(harness: TemporaryHarness, *arguments: str) -> str:
    command = ["git", "-c", "user.name=you", "-c", "user.email=you@example.org", *arguments]
    try:
        return subprocess.check_output(
            command, cwd=harness.root / "site", env=harness.environment, encoding="utf-8"
        )
    except FileNotFoundError:
        raise HarnessError("the demo needs git", "Install the package git") from None


def _webhook_to_report(harness: TemporaryHarness, secret: str) -> None:
    _tell(
        "1. Gitea says that an issue was opened. The signed delivery is stored, and its repeat is a duplicate."
    )
    body = json.dumps(_ISSUE).encode()
    signature = hmac.new(secret.encode(), body, hashlib.sha256).hexdigest()
    headers = {"Content-Type": "application/json", "X-Gitea-Event": "issues", "X-Gitea-Signature": signature}
    with closing(http.client.HTTPConnection(harness.events_address, timeout=_PATIENCE_SECONDS)) as receiver:
        for _ in range(2):
            receiver.request("POST", "/hooks/gitea", body, headers)
            answer = receiver.getresponse()
            _show(f"POST /hooks/gitea -> {answer.status} {answer.read().decode().strip()}")
    _tell(
        "2. The conductor takes a turn. In the sandbox, the agent writes a failing test, mends it, and commits."
    )
    for _change in harness.conductor.stream("Changes"):
        if any(turn["report"] for turn in harness.conductor.call("Turns")["turns"]):
            break
    _harnessctl(harness, "report")
    _show(f"$ git show\n{_git(harness, 'show', '--format=%h %s (%an)')}")
    _show("With a forge's token, that commit would now be a pull request.")


def _chat_to_command(harness: TemporaryHarness) -> None:
    _tell("3. You write to the bot. Its reply streams in, and it asks before it writes a file.")
    _harnessctl(harness, "msg", _QUESTION)
    prompt = _bot_message(harness, lambda message: bool(message["buttons"]))
    _harnessctl(harness, "tap", prompt["message_id"], "Approve")
    _bot_message(
        harness, lambda message: "now says: the demo ran" in message["text"] and "▌" not in message["text"]
    )
    _harnessctl(harness, "state")
    _tell("4. These are the calls that the bot made to Telegram.")
    _harnessctl(harness, "calls")


def _bot_message(harness: TemporaryHarness, wanted: Callable[[dict[str, Any]], bool]) -> Any:
    shown = (message for state in harness.fake.stream("WatchState") for message in state["messages"])
    return next(message for message in shown if message["from"] == "bot" and wanted(message))


def _harnessctl(harness: TemporaryHarness, *arguments: object) -> None:
    done = harness.run("harnessctl", *arguments)
    if done.returncode:
        raise HarnessError(done.stderr.strip())
    typed = " ".join(f'"{word}"' if " " in str(word) else str(word) for word in arguments)
    _show(f"$ harnessctl {typed}\n{done.stdout}")


def _tell(text: str) -> None:
    print(f"\n\033[1m{text}\033[0m" if sys.stdout.isatty() and "\n" not in text else f"\n{text}", flush=True)


def _show(text: str) -> None:
    print(textwrap.indent(text.rstrip(), "    "), flush=True)
