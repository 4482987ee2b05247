"""From a delivery to the model's first request, on a real Gitea with 5,000 files and 5,000 commits."""

import random
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import redirect_stdout
from pathlib import Path

from bench.report import Row
from bench.timing import elapsed_ms, in_turns
from harnessd.testing.harness import TemporaryHarness
from tests.events import deliveries
from tests.real.clone import Clone
from tests.real.gitea import Gitea, running_gitea
from tests.trackers import rig as rigs

_SIZE = 5000
_SAMPLES = 7


def run() -> Iterator[Row]:
    with (
        tempfile.TemporaryDirectory() as name,
        TemporaryHarness() as ports,
        running_gitea(ports.reserve_address()) as gitea,
    ):
        repo = "/repos/" + gitea.call("POST", "/user/repos", {"name": "large", "private": True})["full_name"]
        gitea.call("PUT", f"{repo}/collaborators/agent-bot", {"permission": "write"})
        author = Clone(gitea, repo, Path(name, "author"))
        author.git("fast-import", "--quiet", input=b"".join(_history()))
        author.git("push", "origin", "main")
        settings = {"url": gitea.url, "token": f"literal:{gitea.tokens['agent-bot']}", "poll_seconds": 0}
        # The rig prints the daemons' logs as it closes.
        with redirect_stdout(None), rigs.rigged(gitea=rigs.SOURCE | settings) as rig:
            rig.start("events", "conductor")
            rig.wait_for_account()
            asker = _Asker(gitea, repo, rig)
            unknown = asker.open_issue()

            def clone_ms() -> float:
                taken = elapsed_ms(lambda: Clone(gitea, repo, Path(name, "clone")))
                shutil.rmtree(Path(name, "clone"))
                return taken

            first, later, clone = in_turns(_SAMPLES, asker.open_issue, asker.comment, clone_ms)
    yield Row("delivery to first request, a new repository", unknown, "ms", clone, "git clone")
    yield Row("delivery to first request, a known repository", first, "ms", clone, "git clone", at_most=1)
    yield Row("delivery to first request, a later turn", later, "ms", clone, "git clone", at_most=0.2)


class _Asker:
    """Delivers the webhooks itself, as Gitea's own come a second late. Each turn pushes a change."""

    def __init__(self, gitea: Gitea, repo: str, rig: rigs.Rig) -> None:
        self._gitea, self._repo, self._rig = gitea, repo, rig
        self._about = {"repository": gitea.call("GET", repo), "sender": {"login": "alice"}}

    def open_issue(self) -> float:
        issue = {"title": "A task", "body": rigs.run("echo one > fix.txt"), "assignees": ["agent-bot"]}
        self._about["issue"] = self._gitea.call("POST", f"{self._repo}/issues", issue)
        return self._first_request_ms("issues", {"action": "opened"})

    def comment(self) -> float:
        path = f"{self._repo}/issues/{self._about['issue']['number']}/comments"
        comment = self._gitea.call("POST", path, {"body": rigs.run("echo two > fix.txt")})
        return self._first_request_ms("issue_comment", {"action": "created", "comment": comment})

    def _first_request_ms(self, name: str, payload: dict[str, object]) -> float:
        rig, delivery = self._rig, deliveries.gitea(name, self._about | payload)
        _wait_for_quiet()
        before, began = len(rig.model.requests), time.monotonic()
        rig.deliver(delivery)
        taken: float = (rig.model.wait_for_request(before + 1, timeout=120).monotonic - began) * 1000
        rig.settle()
        assert "pull request #" in self._gitea.answers(self._repo, self._about["issue"]["number"])[-1]
        _wait_for_quiet()
        return taken


def _wait_for_quiet() -> None:
    """Gitea goes on for a while after a push, testing whether the pull request merges."""
    time.sleep(2)


def _history() -> Iterator[bytes]:
    """For git fast-import. The first commit has every file, of about 2 KB, and each later one changes a line."""
    chance = random.Random(1)
    words = [chance.randbytes(4).hex() for _ in range(2000)]
    files = [[" ".join(chance.choices(words, k=5)) for _ in range(45)] for _ in range(_SIZE)]
    for commit in range(_SIZE):
        yield b"commit refs/heads/main\ncommitter alice <alice@example.org> %d +0000\n" % (
            1_700_000_000 + commit
        )
        yield b"data 6\nChange\n"
        for number in [chance.randrange(_SIZE)] if commit else range(_SIZE):
            files[number][chance.randrange(45)] = " ".join(chance.choices(words, k=5))
            text = "\n".join(files[number]).encode()
            yield b"M 644 inline src/%d/%d.txt\ndata %d\n%s\n" % (number % 100, number, len(text), text)
