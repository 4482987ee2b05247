"""Starting, stopping, dying and running out of room."""

import http.client
import os
import random
import resource
import signal
import socket
import sqlite3
import subprocess
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import pytest

from tests.events.deliveries import (
    discourse,
    forge_payload,
    gitea,
    post_payload,
    receive_from_all,
    redmine,
    redmine_payload,
    request,
    stored,
)
from tests.support import wait_until


def fresh(number=None):
    return gitea("issues", forge_payload("opened", number))


@pytest.mark.parametrize(("source", "cause"), [({}, "no webhook secret"), ({"secret": "env:UNSET"}, "UNSET")])
def test_it_refuses_to_start_without_a_resolvable_secret(harness, source, cause):
    harness.configure(events={"gitea": source})
    done = harness.run("harnessd", "events")
    assert done.returncode == 2
    assert cause in done.stderr


def test_a_source_whose_secret_is_missing_is_refused_and_the_others_work(harness):
    receive_from_all(harness)
    harness.configure(
        events={"gitea": {"secret": "env:UNSET"}, "redmine": {"secret_header": "X-Proxy-Secret"}}
    )
    harness.start("events")
    proxied = {"X-Redmine-Signature-256": None, "X-Proxy-Secret": "corpus-secret"}
    assert fresh().to(harness).status == 401
    assert redmine(redmine_payload()).with_headers(proxied).to(harness).status == 200


@pytest.mark.parametrize(
    ("public_url", "site"), [(None, "127.0.0.1:1"), ("https://forum.example.org", "10.0.0.5")]
)
def test_another_name_is_taken_for_the_configured_site_only_without_a_public_url(harness, public_url, site):
    receive_from_all(harness, url="http://127.0.0.1:1", public_url=public_url)
    harness.start("events")
    discourse("post_created", post_payload("Hello", 1), "http://10.0.0.5").to(harness)
    assert stored(harness)[0].subject == f"discourse:{site}#1"


@pytest.mark.parametrize(
    ("daemon", "unused"), [("events", {"httpx2", "alembic"}), ("conductor", {"cryptography"})]
)
def test_neither_daemon_loads_the_others_libraries(daemon, unused):
    code = f"import sys, harnessd.{daemon}.daemon; print(list({unused} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


def test_the_conductor_is_woken_and_one_that_never_reads_holds_nothing_up(running):
    running.runtime_dir.mkdir(exist_ok=True)
    with socket.socket(socket.AF_UNIX) as conductor:
        conductor.bind(str(running.runtime_dir / "conductor.sock"))
        conductor.listen()
        assert {fresh().to(running).status for _ in range(400)} == {200}
        with conductor.accept()[0] as connection:
            assert connection.recv(100).startswith(b'{"method":"io.harnessd.Conductor.Wake","oneway":true}\0')


def test_a_locked_database_is_a_503_and_the_same_delivery_is_stored_later(running):
    delivery = fresh()
    with closing(sqlite3.connect(running.database_path, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        assert delivery.to(running).status == 503
    assert request(running, "GET", "/healthz").status == 200
    assert delivery.to(running).json["status"] == "stored"


def test_when_files_cannot_grow_nothing_is_acknowledged_that_was_not_stored(running):
    pid, unlimited = running.daemons["events"].pid, resource.RLIM_INFINITY
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (300_000, unlimited))
    with ThreadPoolExecutor(8) as pool:
        statuses = dict(
            enumerate(pool.map(lambda number: fresh(number).to(running).status, range(1, 301)), 1)
        )
    assert set(statuses.values()) == {200, 503}
    assert gitea("issues", forge_payload("opened", body=os.urandom(250_000).hex())).to(running).status == 503
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
    assert {event.number for event in stored(running)} == {
        n for n, status in statuses.items() if status == 200
    }
    assert fresh().to(running).status == 200


def test_a_request_in_flight_is_finished_before_it_stops(running):
    raw = fresh().raw()
    host, port = running.events_address.split(":")
    with socket.create_connection((host, int(port)), timeout=60) as client:
        client.sendall(raw[:-10])
        running.daemons["events"].send_signal(signal.SIGTERM)
        wait_until(lambda: "stopping" in running.log("events"))
        client.sendall(raw[-10:])
        answer = client.makefile("rb").read()
        assert b'"stored"' in answer and b"Connection: close" in answer
    assert running.daemons["events"].wait(60) == 0


def test_a_connection_that_is_queued_when_it_stops_is_answered_and_not_kept_alive(running):
    receiver = running.daemons["events"]
    host, port = running.events_address.split(":")
    receiver.send_signal(signal.SIGSTOP)
    wait_until(lambda: "\nState:\tT" in Path(f"/proc/{receiver.pid}/status").read_text())
    with socket.create_connection((host, int(port)), timeout=60) as client:
        client.sendall(fresh().raw())
        receiver.send_signal(signal.SIGTERM)
        receiver.send_signal(signal.SIGCONT)
        answer = client.makefile("rb").read()
    assert b'"stored"' in answer and b"Connection: close" in answer
    assert receiver.wait(60) == 0


def test_an_activated_receiver_exits_when_idle_and_loses_no_request_to_that(harness):
    receive_from_all(harness)
    harness.configure(idle_exit_seconds=0.02)
    host, port = harness.events_address.split(":")
    start = 'LISTEN_PID=$$ LISTEN_FDS=1 LISTEN_FDNAMES=http exec "$0" -m harnessd events 3<&0'
    exited = threading.Event()
    pauses = random.Random(1)

    def send():
        statuses = []
        while not exited.wait(pauses.uniform(0, 0.06)):
            statuses.append(fresh().to(harness).status)
        return statuses

    with socket.create_server((host, int(port))) as listener, ThreadPoolExecutor(1) as pool:
        sending, runs = pool.submit(send), 0
        while not sending.done():
            subprocess.run(
                ["sh", "-c", start, sys.executable], stdin=listener, env=harness.environment, check=True
            )
            if (runs := runs + 1) == 3:
                exited.set()
    assert sending.result() == [200] * len(stored(harness))


def test_after_twenty_kills_under_load_every_acknowledged_delivery_is_stored_exactly_once(running):
    acknowledged, done, up = [], threading.Event(), threading.Event()

    def send():
        while not done.is_set():
            delivery = fresh()
            # What got no answer is sent again, as it may or may not have been stored.
            while up.wait():
                with suppress(OSError, http.client.HTTPException):
                    acknowledged.append((delivery, delivery.to(running).json["id"]))
                    break

    with ThreadPoolExecutor(8) as pool:
        senders = [pool.submit(send) for _ in range(8)]
        try:
            for _ in range(20):
                up.set()
                wanted = len(acknowledged) + 20
                wait_until(lambda wanted=wanted: len(acknowledged) >= wanted)
                running.kill("events")
                up.clear()
                running.start("events")
        finally:
            done.set()
            up.set()
    assert [sender.result() for sender in senders] == [None] * 8
    events = stored(running)
    assert Counter(event.id for event in events) == Counter(event_id for _, event_id in acknowledged)
    assert len({event.number for event in events}) == len(events)
    assert acknowledged[0][0].to(running).json["status"] == "duplicate"
