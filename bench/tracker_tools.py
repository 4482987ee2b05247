"""The tracker's tools on a local stand-in for GitHub, from the model's call to its next request."""

import statistics
import tempfile
from collections.abc import Iterator
from contextlib import redirect_stdout
from pathlib import Path
from unittest import mock

from bench.report import Row
from tests.trackers import github_issues
from tests.trackers.github import TOKEN, GitHub
from tests.trackers.rig import SOURCE, Rig, call, rigged

_SAMPLES = 5
_GITHUB_PAGE = 100


def run() -> Iterator[Row]:
    with (
        redirect_stdout(None),  # the rig prints the daemons' logs as it closes
        mock.patch.object(github_issues, "PAGE", _GITHUB_PAGE),
        tempfile.TemporaryDirectory() as folder,
        GitHub(Path(folder)) as hub,
        rigged(github=SOURCE | {"url": hub.url, "token": f"literal:{TOKEN}", "poll_seconds": 0}) as rig,
    ):
        rig.configure(turn={"mode": "auto"})
        rig.begin()
        calls = {}
        for comments in (3, 2000):
            number, _ = hub.open_issue("A thread.")
            for index in range(comments):
                hub.comment(number, f"Line of comment {index}, which says a little.\n" * 12)
            calls[f"read_issue, {comments:,} comments"] = call("read_issue", number=number)
        calls["update_issue"] = call("update_issue", add_labels=["bug"])
        calls["open_issue"] = call("open_issue", title="Another fault", body="It stops too.")
        rows = [
            Row(name, statistics.median(_call_ms(rig, hub, text) for _ in range(_SAMPLES)), "ms")
            for name, text in calls.items()
        ]
    yield from rows


def _call_ms(rig: Rig, hub: GitHub, text: str) -> float:
    rig.handle(hub.open_issue(text, assignees=["agent-bot"])[1])
    asking, told = rig.model.requests[-2:]
    assert told.results[0].startswith(("#", "Done")), told.results
    return float(told.monotonic - asking.monotonic) * 1000
