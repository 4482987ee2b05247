"""One repository on loopback, with as much of GitHub's API as it takes to propose a change."""

import json
import os
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs

REPO = "acme/site"
GIT_ENVIRONMENT = {"PATH": os.environ["PATH"], "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
_ACCOUNT = {"login": "agent-bot", "id": 7}


def _git(directory: Path, *arguments: str) -> bytes:
    return subprocess.run(
        ["git", *arguments], cwd=directory, env=GIT_ENVIRONMENT, capture_output=True, check=True
    ).stdout


def serve_git(
    folder: Path, method: str, target: str, headers: Message, body: bytes
) -> tuple[int, dict[str, str], bytes]:
    """Answer a request of git's for a repository in `folder`, with a status, headers and a body."""
    path, _, query = target.partition("?")
    variables = {
        "GIT_PROJECT_ROOT": str(folder),
        "GIT_HTTP_EXPORT_ALL": "1",
        "REMOTE_USER": "agent-bot",
        "REQUEST_METHOD": method,
        "PATH_INFO": path,
        "QUERY_STRING": query,
        "CONTENT_TYPE": headers.get("Content-Type", ""),
        "HTTP_CONTENT_ENCODING": headers.get("Content-Encoding", ""),
    }
    # It fails when it refuses, and its output then says so.
    done = subprocess.run(
        ["git", "http-backend"], env=GIT_ENVIRONMENT | variables, input=body, capture_output=True
    )
    head, _, content = done.stdout.partition(b"\r\n\r\n")
    said = dict(line.split(": ", 1) for line in head.decode().splitlines())
    return int(said.pop("Status", "200")[:3]), said, content


class Forge(ThreadingHTTPServer):
    def __init__(self, folder: Path, clone: Path) -> None:
        """Makes the repository in `folder`, and makes `clone` a person's clone of it."""
        self.folder, self._bare = folder, folder / f"{REPO}.git"
        self.pulls: list[dict[str, Any]] = []
        (clone / "README.md").write_text("A site\n")
        _git(clone, "init", "--initial-branch=main")
        _git(clone, "add", ".")
        _git(clone, "-c", "user.name=Owner", "-c", "user.email=owner@example.org", "commit", "-m", "Begin")
        _git(clone, "clone", "--bare", "--no-hardlinks", ".", str(self._bare))
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"

    def changed_files(self) -> list[list[str]]:
        """For each pull request, oldest first."""
        compared = (f"main...{pull['head']['ref']}" for pull in self.pulls)
        return [_git(self._bare, "diff", "--name-only", each).decode().splitlines() for each in compared]

    def answer(self, method: str, path: str, query: str, body: bytes) -> tuple[int, object]:
        repository = {"full_name": REPO, "default_branch": "main", "clone_url": f"{self.url}/{REPO}.git"}
        match method, path.removeprefix(f"/repos/{REPO}"):
            case "GET", "/user" | "/users/agent-bot":
                return 200, _ACCOUNT
            case "GET", "":
                return 200, repository
            case "GET", "/pulls":
                return 200, [] if parse_qs(query).get("state") == ["closed"] else self.pulls
            case "POST", "/pulls":
                asked, number = json.loads(body), len(self.pulls) + 1
                if any(pull["head"]["ref"] == asked["head"] for pull in self.pulls):
                    return 422, {"message": "Validation Failed"}
                ends = {end: {"ref": asked[end], "repo": repository} for end in ("head", "base")}
                own = {"number": number, "state": "open", "html_url": f"{self.url}/{REPO}/pull/{number}"}
                self.pulls.append(asked | ends | own)
                return 201, self.pulls[-1]
            case "PATCH", rest:
                for pull in self.pulls:
                    if rest == f"/pulls/{pull['number']}":
                        pull.update(json.loads(body))
                        return 200, pull
        return 404, {"message": "Not Found"}


@contextmanager
def serving(folder: Path, clone: Path) -> Iterator[Forge]:
    with Forge(folder, clone) as forge:
        threading.Thread(target=forge.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield forge
        finally:
            forge.shutdown()


class _Handler(BaseHTTPRequestHandler):
    server: Forge

    def _serve(self) -> None:
        path, _, query = self.path.partition("?")
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if path.startswith(f"/{REPO}.git/"):
            status, headers, content = serve_git(
                self.server.folder, self.command, self.path, self.headers, body
            )
        else:
            status, answer = self.server.answer(self.command, path, query, body)
            headers, content = {"Content-Type": "application/json"}, json.dumps(answer).encode()
        with suppress(ConnectionError):  # a scenario may kill the conductor
            self.send_response(status)
            for name, value in (headers | {"Content-Length": str(len(content))}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

    do_GET = do_POST = do_PATCH = _serve  # noqa: N815 - the names that http.server calls

    def log_message(self, *_: object, **__: object) -> None:
        pass
