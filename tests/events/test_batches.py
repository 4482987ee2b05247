"""Deliveries that share a pass of the receiver's loop, whether waitress's parser reads them or not."""

import http.client
import json
import os
import re
import resource
import signal
import socket
import time
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
from waitress import wasyncore

from bench.processes import resident_mb
from harnessd.events.server import Server
from tests.events.deliveries import (
    SECRET,
    forge_payload,
    gitea,
    redmine,
    redmine_payload,
    request,
    stored,
)
from tests.events.test_receiving import connect
from tests.support import wait_until


def fresh(number=None, **issue):
    return gitea("issues", forge_payload("opened", number, **issue))


def answer(client):
    with closing(http.client.HTTPResponse(client)) as response:
        response.begin()
        return response.status, json.loads(response.read())


def known(harness):
    """A connection, to a receiver that has learnt the usual head."""
    client = connect(harness)
    client.sendall(fresh().raw())
    assert answer(client)[0] == 200
    return client


@contextmanager
def paused(harness):
    pid = harness.daemons["events"].pid
    os.kill(pid, signal.SIGSTOP)
    try:
        wait_until(lambda: ") T " in Path(f"/proc/{pid}/stat").read_text())
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def test_deliveries_are_stored_in_their_order_however_they_are_read(running):
    deliveries = [fresh(1), fresh(2).with_headers({"X_Odd": "1"}), fresh(3), fresh(4, body="x" * 30_000)]
    clients = [known(running) for _ in deliveries]
    with paused(running):
        for client, delivery in zip(clients, deliveries, strict=True):
            client.sendall(delivery.raw())
    for client in clients:
        with client:
            assert answer(client)[0] == 200
    assert [event.number for event in stored(running, 4)] == [1, 2, 3, 4]


def test_a_usual_request_keeps_its_query_and_its_wish_to_close(running):
    for _ in range(3):
        unsigned = replace(
            redmine(redmine_payload()), headers={"Connection": "close"}, query=f"token={SECRET}"
        )
        with connect(running) as client:
            client.sendall(unsigned.raw())
            assert answer(client)[0] == 200 and client.recv(1) == b""


def test_the_rest_of_a_body_is_never_taken_for_a_request(running):
    inner = fresh().raw()
    with known(running) as client:
        client.sendall(b"POST /hooks/gitea HTTP/1.1\r\nContent-Length: %d\r\n\r\n" % len(inner))
        assert request(running, "GET", "/healthz").status == 200
        client.sendall(inner)
        assert answer(client)[0] == 401
    assert len(stored(running)) == 1


def test_a_usual_request_gets_a_503_if_its_commit_fails(running):
    with known(running) as client:
        resource.prlimit(running.daemons["events"].pid, resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
        client.sendall(fresh().raw())
        assert answer(client)[0] == 503
    assert len(stored(running)) == 1


@pytest.mark.parametrize("status", [400, 401, 503])
def test_a_refused_body_is_freed_at_once(running, status):
    pid, text = running.daemons["events"].pid, "x" * 900_000
    assert fresh(body=text).to(running).status == 200
    before = resident_mb(pid, peak=True)
    if status == 503:  # bodies still fit in a temporary file, but the database's log cannot grow
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (1_000_000, resource.RLIM_INFINITY))
        text = os.urandom(450_000).hex()
        wait_until(lambda: fresh(body=text).to(running).status == 503)
    delivery = {400: gitea("issues", text.encode()), 401: replace(fresh(), body=text.encode())}.get(status)
    delivery = delivery or fresh(body=text)
    assert {delivery.to(running).status for _ in range(60)} == {status}
    assert resident_mb(pid, peak=True) < before + 20


def test_a_busy_connection_is_not_taken_for_an_idle_one(monkeypatch):
    def app(environ, start_response):
        start_response("200 OK", [])
        return [b"{}"]

    inbox = SimpleNamespace(count_refusals=list, commit=lambda: True, announce=list)
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        socket.create_connection(listener.getsockname()) as client,
    ):
        server, now = Server(app, inbox, [listener], 1000), time.time()
        for minute in range(10):
            monkeypatch.setattr(time, "time", lambda then=now + 60 * minute: then)
            client.sendall(b"POST /hooks HTTP/1.1\r\nContent-Length: 2\r\n\r\n{}")
            wait_until(lambda: server._pass(0), "an answer")
            assert answer(client)[0] == 200
        wasyncore.close_all(server._map)


def answers_to(harness, deliveries):
    """All in one write, so that they share a commit."""
    last = deliveries[-1].with_headers({"Connection": "close"})
    with connect(harness) as client:
        client.sendall(b"".join(each.raw() for each in [*deliveries[:-1], last]))
        return re.findall(rb"HTTP/1.1 (\d+)", client.makefile("rb").read())


def test_a_failed_commit_takes_back_each_200_of_its_batch_and_no_refusal(running):
    forged = fresh().with_headers({"X-Gitea-Signature": "0" * 64})
    resource.prlimit(running.daemons["events"].pid, resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
    assert answers_to(running, [forged, fresh(), fresh()]) == [b"401", b"503"]
    assert stored(running) == []


def test_each_delivery_of_a_large_batch_is_stored_and_logged_in_its_order(running):
    numbers = range(1, 46)
    assert answers_to(running, [fresh(number) for number in numbers]) == [b"200"] * len(numbers)
    assert [event.number for event in stored(running)] == [*numbers]
    wait_until(lambda: running.log("events").count("delivery stored") == len(numbers))
    assert re.findall(r"delivery stored .*#(\d+)", running.log("events")) == [*map(str, numbers)]
