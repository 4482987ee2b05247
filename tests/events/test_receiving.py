"""Each answer of the receiver, over HTTP."""

import hashlib
import json
import socket
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace
from urllib.parse import quote_plus

import pytest

from harnessd.events.server import MOST_CONNECTIONS
from harnessd.store import Database, audit
from tests.events.deliveries import (
    SECRET,
    Delivery,
    comment_payload,
    discourse,
    encoded,
    forge_payload,
    gitea,
    github,
    post_payload,
    redmine,
    redmine_payload,
    request,
    sign,
    stored,
)
from tests.support import wait_until

MEBIBYTE = 1024 * 1024
UNAUTHORIZED = b'{"error":"unauthorized"}'
FRESH = {
    "gitea": lambda: gitea("issues", forge_payload("opened")),
    "github": lambda: github("issues", forge_payload("opened")),
    "redmine": lambda: redmine(redmine_payload()),
    "discourse": lambda: discourse("post_created", post_payload("Hello")),
}
each_source = pytest.mark.parametrize("fresh", FRESH.values(), ids=FRESH)


def event_of(receiver, delivery):
    answer = delivery.to(receiver)
    assert answer.status == 200
    return next(event for event in stored(receiver) if event.id == answer.json["id"])


def signature_header(delivery):
    return next(name for name in delivery.headers if "Signature" in name)


def connect(receiver):
    host, port = receiver.events_address.split(":")
    return socket.create_connection((host, int(port)), timeout=60)


def audit_text(receiver):
    with closing(Database(receiver.database_path)) as db, db.read() as connection:
        return repr(audit.after(connection, 0, 100_000))


def test_healthz_answers(receiver):
    assert request(receiver, "GET", "/healthz").json == {"status": "ok"}


@each_source
def test_a_signed_delivery_is_stored_and_its_repeat_is_a_duplicate(receiver, fresh):
    delivery = fresh()
    first, again = delivery.to(receiver).json, delivery.to(receiver).json
    assert (first["status"], again) == ("stored", first | {"status": "duplicate"})
    assert stored(receiver)[-1].digest == hashlib.sha256(delivery.body).hexdigest()


@each_source
@pytest.mark.parametrize("credential", [None, "", "sha256=", "0" * 64, "sha256=" + "0" * 64, "é" * 64])
def test_every_wrong_credential_gets_the_same_401(receiver, fresh, credential):
    delivery = fresh()
    answer = delivery.with_headers({signature_header(delivery): credential}).to(receiver)
    assert (answer.status, answer.body) == (401, UNAUTHORIZED)


@each_source
def test_an_altered_body_is_refused_before_it_is_read(receiver, fresh):
    assert replace(fresh(), body=b"not json").to(receiver).status == 401


@pytest.mark.parametrize(
    ("source", "headers", "query", "status"),
    [
        ("redmine", {"X-Redmine-Webhook-Secret": SECRET}, "", 200),
        ("redmine", {"X-Redmine-Webhook-Secret": SECRET[:-1]}, "", 401),
        ("redmine", {}, f"a=1&token={SECRET.replace('-', '%2D')}", 200),
        ("redmine", {}, "token=", 401),
        ("discourse", {"X-Discourse-Webhook-Secret": SECRET}, "", 200),
        ("discourse", {}, f"token={SECRET}", 401),
        ("gitea", {}, f"token={SECRET}", 401),
        ("github", {"X-Redmine-Webhook-Secret": SECRET}, f"token={SECRET}", 401),
    ],
)
def test_the_bare_secret_counts_only_where_a_service_needs_it(receiver, source, headers, query, status):
    delivery = FRESH[source]()
    unsigned = delivery.with_headers({signature_header(delivery): None} | headers)
    assert replace(unsigned, query=query).to(receiver).status == status


def test_forgejos_own_headers_are_enough(receiver):
    body = encoded(forge_payload("opened"))
    delivery = Delivery("gitea", body, {"X-Forgejo-Event": "issues", "X-Forgejo-Signature": sign(body)})
    assert event_of(receiver, delivery).kind == "issues.opened"


def test_gitea_signs_the_json_inside_a_form_and_github_the_form(receiver):
    title = "a+b & c = 100% ünï \r\n"
    payload = json.dumps(forge_payload("opened", title=title), ensure_ascii=False)
    form = f"payload={quote_plus(payload)}".encode()
    assert event_of(receiver, replace(gitea("issues", payload.encode()), body=form)).title == title
    assert event_of(receiver, github("issues", form)).title == title


@pytest.mark.parametrize(
    "delivery",
    [
        gitea("issues", b""),
        gitea("issues", b"\xff\xfe"),
        gitea("issues", b"[]"),
        gitea("anything", b"null"),
        gitea("anything", b'{"a":' + b"[" * 100_000),
        gitea("issues", {"action": "opened"}),
        gitea("issues", {"action": "opened", "issue": {"title": "no number"}}),
        gitea("issues", forge_payload("opened", 2**70)),
        gitea("issue_comment", forge_payload("created")),
        gitea("", forge_payload("opened")),
        redmine({"data": {}}),
        redmine({"type": "issue.created", "data": {"issue": "text"}}),
        discourse("post_created", {"ping": "OK"}),
    ],
)
def test_a_verified_payload_that_makes_no_sense_is_a_400(receiver, delivery):
    assert delivery.to(receiver).status == 400


@pytest.mark.parametrize(
    ("delivery", "kind"),
    [
        (gitea("novelty", {"issue": "in a new shape"}), "novelty"),
        (github("issues", forge_payload("pinned")), "issues.pinned"),
        (redmine({"type": "news.created", "data": {"news": {"title": "Hello"}}}), "news.created"),
        (discourse("user_created", {"user": {"id": 1}, "topic": 3}), "user_created"),
    ],
)
def test_an_unknown_kind_is_stored_as_ignore(receiver, delivery, kind):
    event = event_of(receiver, delivery)
    assert (event.kind, event.action) == (kind, "ignore")


@pytest.mark.parametrize(("size", "status"), [(MEBIBYTE, 200), (MEBIBYTE + 1, 413), (20 * MEBIBYTE, 413)])
@pytest.mark.parametrize("chunked", [False, True])
def test_the_size_cap_is_exact_and_its_answer_always_arrives(receiver, size, status, chunked):
    delivery = gitea("issues", encoded(forge_payload("opened")).ljust(size))
    pieces = (delivery.body[start : start + 8000] for start in range(0, size, 8000))
    answer = request(receiver, "POST", delivery.path, pieces if chunked else delivery.body, delivery.headers)
    assert answer.status == status


def test_the_size_cap_comes_before_verification(receiver):
    assert Delivery("gitea", bytes(MEBIBYTE + 1)).to(receiver).status == 413


def test_a_new_id_for_the_same_payload_is_a_duplicate_and_so_is_the_same_id_for_another(receiver):
    first, other = FRESH["gitea"](), FRESH["gitea"]()
    first.to(receiver)
    new_id = first.with_headers({"X-Gitea-Delivery": "another"})
    same_id = other.with_headers({"X-Gitea-Delivery": first.headers["X-Gitea-Delivery"]})
    assert [delivery.to(receiver).json["status"] for delivery in (new_id, same_id)] == ["duplicate"] * 2


def test_two_forums_may_use_one_id_and_one_topic_number(receiver):
    forums = ("https://a.example.org", "https://b.example.org")
    one, other = (
        event_of(receiver, discourse("post_created", post_payload(f, 41), f, event_id=7)) for f in forums
    )
    assert (one.subject, other.subject) == ("discourse:a.example.org#41", "discourse:b.example.org#41")


def test_an_issue_and_its_comments_share_a_subject_that_no_other_site_has(receiver):
    opened = event_of(receiver, gitea("issues", forge_payload("opened", 9)))
    commented = event_of(receiver, gitea("issue_comment", comment_payload("Hello", 9)))
    elsewhere = event_of(
        receiver, gitea("issues", forge_payload("opened", 9, site="https://example.org/git"))
    )
    assert opened.subject == commented.subject == "gitea:git.example.org/acme/widgets#9"
    assert elsewhere.subject == "gitea:example.org/git/acme/widgets#9"


def test_concurrent_repeats_are_stored_once(receiver):
    delivery = FRESH["github"]()
    with ThreadPoolExecutor(16) as pool:
        answers = [answer.json for answer in pool.map(delivery.to, [receiver] * 32)]
    assert sorted(answer["status"] for answer in answers) == ["duplicate"] * 31 + ["stored"]
    assert len({answer["id"] for answer in answers}) == 1


def test_pipelined_requests_are_answered_in_order(receiver):
    delivery = FRESH["gitea"]()
    with connect(receiver) as client:
        client.sendall(delivery.raw() + delivery.with_headers({"Connection": "close"}).raw())
        answers = client.makefile("rb").read()
    assert 0 < answers.index(b'"stored"') < answers.index(b'"duplicate"')


def test_a_sender_that_expects_100_continue_gets_it(receiver):
    head, body = FRESH["gitea"]().with_headers({"Expect": "100-continue"}).raw().split(b"\r\n\r\n")
    with connect(receiver) as client:
        client.sendall(head + b"\r\n\r\n")
        assert client.recv(100).startswith(b"HTTP/1.1 100")
        client.sendall(body)
        assert client.recv(100).startswith(b"HTTP/1.1 200")


@pytest.mark.parametrize(
    "header", [b"A:" + b" " * 15_000 + b"\0", b"Content-Length: " + b"9" * 5000, b"No colon"]
)
def test_a_malformed_header_is_a_400(receiver, header):
    with connect(receiver) as client:
        client.sendall(b"POST /hooks/gitea HTTP/1.1\r\n" + header + b"\r\n\r\n")
        assert b" 400 " in client.recv(100)


def test_idle_and_slow_connections_do_not_keep_a_delivery_out(receiver):
    with ExitStack() as stack:
        for n in range(MOST_CONNECTIONS + 100):
            client = stack.enter_context(connect(receiver))
            client.sendall(FRESH["gitea"]().raw()[: (0, 20, -10)[n % 3]])
        assert FRESH["gitea"]().to(receiver).status == 200


def test_the_logs_carry_fields_and_digest_but_no_header_secret_or_text(receiver):
    delivery = redmine(redmine_payload(description="confidential words")).with_headers(
        {"X-Trace": "header-value"}
    )
    event = event_of(receiver, replace(delivery, query=f"token={SECRET}"))
    replace(delivery, query="token=a-mistyped-secret").to(receiver)
    request(receiver, "GET", "/healthz")
    for text in (receiver.log("events"), audit_text(receiver)):
        assert event.digest in text
        hidden = (SECRET, "a-mistyped-secret", "confidential", "header-value", sign(delivery.body))
        assert [word for word in hidden if word in text] == []


def test_a_flood_of_refusals_leaves_only_a_few_lines(receiver):
    before = receiver.log("events").count("\n"), audit_text(receiver).count("event.refused")
    for _ in range(300):
        Delivery("github", b"{}").to(receiver)
    assert receiver.log("events").count("\n") - before[0] <= 7
    assert audit_text(receiver).count("event.refused") - before[1] <= 7


def test_the_last_refusals_of_a_flood_are_counted_without_another(receiver):
    def counted():
        with closing(sqlite3.connect(receiver.database_path)) as db:
            return db.execute(
                "SELECT deliveries FROM refusals WHERE (source, status) = ('github', 400)"
            ).fetchall()

    for _ in range(30):
        assert github("issues", b"[]").to(receiver).status == 400
    wait_until(lambda: counted() == [(30,)])


def test_an_unknown_kind_keeps_its_action_actor_and_repository_though_a_key_has_another_shape(receiver):
    about = {"repository": {"full_name": "acme/widgets"}, "sender": {"login": "alice"}}
    answer = gitea("wiki", {"action": "created", "page": "Home", "comment": "Add a page"} | about).to(
        receiver
    )
    (event,) = (event for event in stored(receiver) if event.id == answer.json["id"])
    assert (event.kind, event.actor, event.repo) == ("wiki.created", "alice", "acme/widgets")
