"""The token, and what keeps other sites out."""

import re
import socket

import httpx2
import pytest

from harnessd.web.requests import MAX_BODY_BYTES
from tests.support import REPOSITORY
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
    host, port = rig.harness.web_address.split(":")
    head = f"POST /a2a HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {TOKEN}\r\n"
    for rest, status in (
        (f"Content-Length: {MAX_BODY_BYTES + 1}\r\n\r\n ", b"413"),
        ("X: " + "x" * 66_000, b"400"),
    ):
        with socket.create_connection((host, int(port)), timeout=60) as connection:
            connection.sendall((head + rest).encode())
            assert connection.recv(100).split()[1] == status


def test_a_large_body_of_unknown_length_is_refused(rig):
    pieces = (b" " * (1 << 20) for _ in range((MAX_BODY_BYTES >> 20) + 1))
    assert rig.http.post("/api/conductor/Say", content=pieces).status_code == 413
