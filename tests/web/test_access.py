"""The token, and what keeps other sites out."""

import re
import select
import socket
from contextlib import ExitStack, suppress

import httpx2
import pytest

from harnessd.web.connections import MOST_WAITING
from harnessd.web.requests import MAX_BODY_BYTES
from tests.support import REPOSITORY, wait_until
from tests.web.rig import TOKEN

STATIC = REPOSITORY / "harnessd/web/static"
DATA_PATHS = ["/a2a", "/.well-known/agent-card.json", "/api/conductor/Say", "/api/fake/Info", "/missing"]
PAGE_PATHS = ["/", *(f"/{path.name}" for path in STATIC.iterdir() if path.name != "index.html")]


@pytest.fixture
def visitor(rig):
    with httpx2.Client(base_url=rig.harness.web_url, timeout=60, trust_env=False) as client:
        yield client


@pytest.mark.parametrize(
    "offered", [None, "Bearer", "Bearer wrong", f"Basic {TOKEN}", f"Bearer {TOKEN}x", b"Bearer \xe9"]
)
def test_nothing_answers_without_the_token(visitor, offered):
    for path in DATA_PATHS + PAGE_PATHS:
        for method in ("GET", "POST", "OPTIONS"):
            response = visitor.request(method, path, headers={"Authorization": offered} if offered else {})
            assert response.status_code == 401, (method, path)
            assert "access-control-allow-origin" not in response.headers


def test_the_link_admits_to_the_page_but_its_cookie_to_no_data(visitor):
    opened = visitor.get("/", params={"token": TOKEN})
    assert opened.status_code == 200
    assert "HttpOnly" in opened.headers["set-cookie"]
    assert TOKEN not in opened.headers["set-cookie"]
    assert {visitor.get(path).status_code for path in PAGE_PATHS} == {200}
    assert {visitor.post(path, params={"token": TOKEN}, json={}).status_code for path in DATA_PATHS} == {401}
    for query in ("token=wrong", "token=", f"token=wrong&token={TOKEN}", f"token={TOKEN}&token=wrong"):
        assert visitor.get(f"/?{query}").status_code == 401, query


def test_the_form_for_the_token_keeps_a_participant_as_text(visitor):
    form = visitor.get("/", params={"participant": '"><script>alert(1)</script>'})
    assert "<script>" not in form.text
    assert "&quot;&gt;&lt;script&gt;" in form.text


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://other.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Host": "rebound.example", "Origin": "http://rebound.example", "Sec-Fetch-Site": "same-origin"},
        {"Host": "127.0.0.1.rebound.example"},
        {"Host": "[::1"},
    ],
)
def test_another_site_is_refused_even_with_the_token(rig, who, headers):
    said = {"text": "Hello", "participant": who}
    assert rig.http.post("/api/conductor/Say", json=said, headers=headers).status_code == 403
    assert who not in [turn["participant"] for turn in rig.turns()]


def test_loopback_is_served_under_any_of_its_names_and_ports(rig):
    for host in ("localhost:9", "[::1]:8092", "LOCALHOST"):
        assert rig.http.get("/", headers={"Host": host, "Origin": f"http://{host}"}).status_code == 200


def test_the_page_may_load_nothing_from_elsewhere_and_names_no_other_host(rig):
    policy = rig.http.get("/").headers["content-security-policy"]
    for rule in (
        "default-src 'none'",
        "script-src 'self';",
        "frame-ancestors 'none'",
        "require-trusted-types-for",
    ):
        assert rule in policy
    named = {url for path in STATIC.iterdir() for url in re.findall(r"https?://\w[\w./]*", path.read_text())}
    assert named == {"http://www.w3.org/2000/svg"}


def test_a_large_request_is_refused_before_it_has_come(rig):
    head = f"POST /a2a HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {TOKEN}\r\n"
    for rest, status in (
        (f"Content-Length: {MAX_BODY_BYTES + 1}\r\n\r\n ", b"413"),
        ("X: " + "x" * 66_000, b"400"),
    ):
        with ExitStack() as stack:
            assert connect(rig, stack, head + rest).recv(100).split()[1] == status


def test_a_large_body_of_unknown_length_is_refused(rig):
    pieces = (b" " * (1 << 20) for _ in range((MAX_BODY_BYTES >> 20) + 1))
    assert rig.http.post("/api/conductor/Say", content=pieces).status_code == 413


def connect(rig, stack, start):
    host, port = rig.harness.web_address.split(":")
    connection = stack.enter_context(socket.create_connection((host, int(port)), timeout=60))
    connection.sendall(start.encode())
    return connection


def has_closed(connection):
    with suppress(ConnectionError):
        while select.select([connection], [], [], 0)[0]:
            if not connection.recv(1 << 16):
                break
        else:
            return False
    return True


def test_a_silent_or_trickling_client_is_dropped_but_a_quiet_stream_is_not(rig, who):
    head = "POST /a2a HTTP/1.1\r\nHost: localhost\r\nContent-Length: 1000000\r\n"
    with ExitStack() as stack:
        updates = stack.enter_context(rig.watch("conductor/WatchChat", participant=who))
        silent = connect(rig, stack, "")
        stalled = connect(rig, stack, f"{head}Authorization: Bearer {TOKEN}\r\n\r\n{{")
        trickling = [connect(rig, stack, f"{head}X: "), connect(rig, stack, f"{head}\r\n")]

        def trickle():
            for connection in trickling:
                with suppress(ConnectionError):
                    connection.send(b"x")
            return all(map(has_closed, [silent, *trickling]))

        wait_until(trickle, "the connections to be closed")
        assert stalled.recv(100).split()[1] == b"408"
        wait_until(lambda: has_closed(stalled), "the stalled connection to be closed")
        rig.say("/help", who)
        assert next(update for update in updates if update["entries"])


def test_strangers_cannot_take_every_connection(rig, who):
    with ExitStack() as stack:
        updates = stack.enter_context(rig.watch("conductor/WatchChat", participant=who))
        first, *_ = [connect(rig, stack, "GET") for _ in range(MOST_WAITING + 20)]
        rig.api("conductor/Say", text="/help", participant=who).raise_for_status()
        assert next(update for update in updates if update["entries"])
        last = connect(rig, stack, "GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert last.recv(100).split()[1] == b"401"
        assert has_closed(first)
