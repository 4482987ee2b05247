"""The receiver beside Debian's `webhook`: wrk, 32 connections, distinct signed 5 KB bodies."""

import json
import re
import socket
import statistics
import subprocess
import uuid
from contextlib import closing, contextmanager
from pathlib import Path

from bench.report import Row
from harnessd.sources import forge
from harnessd.sources.decision import Decision
from harnessd.store import open_database
from harnessd.store.event_batch import EventBatch, keys_of
from harnessd.store.events import shown
from harnessd.testing.harness import TemporaryHarness
from tests.events import deliveries
from tests.real.programs import apt
from tests.support import shared_cases, wait_until

SECONDS = 3
ROUNDS = 3
REQUESTS = 60_000  # more than either server answers in one round
STORED = 1_000_000
BODY_BYTES = 5081

# Each request is read from the file as it is needed, so that none is ever sent twice.
SCRIPT = """
function init(arguments) file = io.open(arguments[1], "rb") end
function request() return file:read(tonumber(file:read("*l"))) end
"""


def run():
    apt("webhook", "wrk")
    with TemporaryHarness() as full:
        _fill(full)
        rounds = [_round(full, number) for number in range(ROUNDS)]
    peer, empty, million, resident = (statistics.median(figures) for figures in zip(*rounds, strict=True))
    return [
        Row("webhooks, each synced before its 200", empty, "req/s", peer, "webhook", at_least=2),
        Row("the same, with a million events stored", million, "req/s", empty, "empty", at_least=0.8),
        Row("receiver's peak resident memory", resident, "MB", at_most=70),
    ]


def _round(full, number):
    with TemporaryHarness() as empty:
        requests = empty.root / "requests"
        _write_requests(requests, first=STORED + 1 + number * REQUESTS)
        with _peer(empty) as address:
            peer, _ = _load(address, requests)
        (on_empty, resident), (on_full, resident_full) = _ours(empty, requests), _ours(full, requests)
    return peer, on_empty, on_full, max(resident, resident_full)


def _ours(harness, requests):
    deliveries.receive_from_all(harness)
    harness.start("events")
    before = _last_id(harness)
    rate, count = _load(harness.events_address, requests)
    status = Path(f"/proc/{harness.daemons['events'].pid}/status").read_text()
    harness.stop("events")
    assert _last_id(harness) - before >= count, "an answered request was not stored"
    return rate, int(re.search(r"VmHWM:\s+(\d+)", status)[1]) * 1024 / 1e6


def _last_id(harness):
    return max((event.id for event in deliveries.stored(harness, 1)), default=0)


def _load(address, requests):
    script = requests.with_suffix(".lua")
    script.write_text(SCRIPT)
    command = ["wrk", "-t1", "-c32", f"-d{SECONDS}s", "-s", script, f"http://{address}", "--", requests]
    output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    assert "Non-2xx" not in output, output
    return float(re.search(r"Requests/sec:\s+([\d.]+)", output)[1]), int(
        re.search(r"(\d+) requests", output)[1]
    )


@contextmanager
def _peer(harness):
    """An HMAC rule, and a wait for `true`. It stores nothing."""
    signature = {"source": "header", "name": "X-Gitea-Signature"}
    hook = {
        "id": "gitea",
        "execute-command": "/bin/true",
        "include-command-output-in-response": True,
        "trigger-rule-mismatch-http-response-code": 401,
        "trigger-rule": {
            "match": {"type": "payload-hmac-sha256", "secret": deliveries.SECRET, "parameter": signature}
        },
    }
    (hooks := harness.root / "hooks.json").write_text(json.dumps([hook]))
    address = harness.reserve_address()
    host, port = address.split(":")
    with subprocess.Popen(["webhook", "-hooks", hooks, "-ip", host, "-port", port]) as process:
        try:
            wait_until(lambda: _listens(host, int(port)), "webhook to listen")
            yield address
        finally:
            process.terminate()


def _listens(host, port):
    with socket.socket() as probe:
        return probe.connect_ex((host, port)) == 0


def _template():
    """A captured delivery where that file is present; else one of its size, with as many headers."""
    for case in shared_cases("webhooks/deliveries.jsonl"):
        if case["name"] == "gitea-issue-opened":
            return case["body"].encode(), case["headers"]
    payload = deliveries.forge_payload("opened", 1)
    while len(body := json.dumps(payload, indent=2).encode()) < BODY_BYTES:
        payload["repository"][f"setting_{len(body)}"] = "some value"
    return body, {"Content-Type": "application/json"} | {f"X-Other-{n}": str(uuid.uuid4()) for n in range(13)}


def _write_requests(path, first):
    body, headers = _template()
    with path.open("wb") as file:
        for number in range(first, first + REQUESTS):
            delivery = deliveries.gitea("issues", body.replace(b'"number": 1,', b'"number": %d,' % number))
            raw = delivery.with_headers(headers | delivery.headers).raw()
            file.write(b"%d\n%s" % (len(raw), raw))


def _fill(harness):
    """Through the receiver's own statements, so that every table and index is as it would be."""
    event, decision = forge.normalise("gitea", "issues", _template()[0]), Decision("dispatch_turn")
    with closing(EventBatch(open_database(harness.database_path))) as batch:
        for event.number in range(1, STORED + 1):
            event.digest, event.delivery = f"{event.number:064x}", f"{event.number:036x}"
            event_id = batch.append(event, decision, keys_of(event), pending=False)
            batch.record("event.stored", shown(event_id, event, decision))
            if event_id % 50_000 == 0:
                batch.commit()
        batch.commit()
