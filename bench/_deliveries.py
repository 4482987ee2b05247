"""Distinct signed deliveries, in a form that wrk can send."""

import hashlib
import hmac
import json
import random
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tests.support import shared_cases

SECRET = "bench-secret"
USUAL_BYTES = 5081
NUMBER = 987_654_321  # stands where each request has a number of its own

# Each request's start is read from the file as it is needed, so that none is sent twice. All end alike.
SCRIPT = """
local function piece() return file:read(tonumber(file:read("*l"))) end
function init(arguments) file = io.open(arguments[1], "rb"); ending = piece() end
function request() return piece() .. ending end
"""
# The headers of the event's name, the delivery's id and the signature, and the signature's prefix.
_HEADERS = {
    "gitea": ("X-Gitea-Event", "X-Gitea-Delivery", "X-Gitea-Signature", ""),
    "github": ("X-GitHub-Event", "X-GitHub-Delivery", "X-Hub-Signature-256", "sha256="),
    "redmine": ("X-Unused", "X-Request-Id", "X-Redmine-Signature-256", "sha256="),
    "discourse": ("X-Discourse-Event", "X-Discourse-Event-Id", "X-Discourse-Event-Signature", "sha256="),
}


@dataclass(frozen=True)
class Template:
    source: str
    event: str
    body: bytes
    headers: dict[str, str]

    def write(self, path: Path, numbers: range) -> None:
        """For SCRIPT."""
        event_header, id_header, signature_header, prefix = _HEADERS[self.source]
        start, mark, ending = self.body.rpartition(b"%d" % NUMBER)
        with path.open("wb") as file:
            file.write(b"%d\n%s" % (len(ending), ending))
            for number in numbers:
                own = (start + mark).replace(mark, b"%d" % number)
                headers = self.headers | {
                    "Host": "localhost",
                    "Content-Length": str(len(own) + len(ending)),
                    event_header: self.event,
                    id_header: str(uuid.uuid4()),
                    signature_header: prefix
                    + hmac.new(SECRET.encode(), own + ending, hashlib.sha256).hexdigest(),
                }
                lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
                request = f"POST /hooks/{self.source} HTTP/1.1\r\n{lines}\r\n".encode() + own
                file.write(b"%d\n%s" % (len(request), request))


def real_gitea() -> Template:
    """A captured delivery where that file is present; else one of its size, with as many headers."""
    for case in shared_cases("webhooks/deliveries.jsonl"):
        if case["name"] == "gitea-issue-opened":
            body = case["body"].replace('"number": 1,', f'"number": {NUMBER},')
            return Template("gitea", "issues", body.encode(), case["headers"])
    return made_up("gitea")


def made_up(source: str, text: str = "It stops on start.") -> Template:
    """A new issue or post, filled up to the usual size with fields that nothing reads."""
    user = {"id": 5, "login": "alice"}
    subject: dict[str, Any]
    if source == "redmine":
        subject = {"id": NUMBER, "subject": "Crash", "description": text, "author": user}
        event, payload = "", dict[str, Any](type="issue.created", data={"issue": subject})
    elif source == "discourse":
        subject = {"topic_id": NUMBER, "topic_title": "Crash", "username": "alice", "raw": text}
        event, payload = "post_created", {"post": subject}
    else:
        subject = {"number": NUMBER, "title": "Crash", "body": text, "user": user}
        repository = {"full_name": "acme/widgets", "html_url": "https://git.example.org/acme/widgets"}
        event, payload = (
            "issues",
            {"action": "opened", "issue": subject, "repository": repository, "sender": user},
        )
    while len(body := json.dumps(payload, indent=2).encode()) < USUAL_BYTES:
        subject[f"field_{len(body)}"] = "some value"
    others = {f"X-Other-{n}": str(uuid.uuid4()) for n in range(14 if source == "gitea" else 6)}
    return Template(source, event, body, {"Content-Type": "application/json"} | others)


def varied_log(size: int) -> str:
    """A server's log, in which times, ids and figures differ from line to line."""
    chance, text = random.Random(0), ""
    while len(text) < size:
        moment, path = (
            len(text) / 700,
            chance.choice(("orders", "users", "search", "static/app.js", "health")),
        )
        text += (
            f"2025-03-01T10:{moment // 60:02.0f}:{moment % 60:06.3f}Z {chance.choice(('INFO', 'WARN'))} "
            f"[worker-{chance.randrange(8)}] request {chance.getrandbits(32):08x} GET /api/{path} "
            f"status={chance.choice((200, 200, 404, 500))} took {chance.randrange(900)} ms\n"
        )
    return text
