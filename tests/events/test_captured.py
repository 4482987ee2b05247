"""The reference deliveries, where that file is present."""

import pytest

from tests.events.deliveries import Delivery, stored
from tests.support import shared_cases

CASES = shared_cases("webhooks/deliveries.jsonl")
CREDENTIALS = {
    "gitea": ["X-Gitea-Signature"],
    "forgejo": ["X-Gitea-Signature", "X-Forgejo-Signature"],
    "github": ["X-Hub-Signature-256"],
    "redmine": ["X-Redmine-Signature-256"],
    "discourse": ["X-Discourse-Event-Signature"],
}
pytestmark = pytest.mark.skipif(not CASES, reason="no reference deliveries beside the checkout")


def delivery(case):
    source = case["source"].replace("forgejo", "gitea")
    return Delivery(source, case["body"].encode(), case["headers"], case.get("query", ""))


def test_each_delivery_gives_its_expected_fields(receiver):
    answers = {case["name"]: delivery(case).to(receiver) for case in CASES}
    events = {event.id: event for event in stored(receiver)}
    for case in CASES:
        answer, expected = answers[case["name"]], dict(case["expect"])
        original = expected.pop("duplicate_of", None)
        event = events[answer.json["id"]]
        found = {"status": answer.status, "event": event.kind}
        found |= {key: getattr(event, key) for key in ("actor", "title", "repo", "number")}
        assert found == expected, case["name"]
        assert answer.json["status"] == ("duplicate" if original else "stored"), case["name"]
        assert answer.json["id"] == answers[original or case["name"]].json["id"]


def test_each_delivery_is_refused_when_its_credential_is_altered(receiver):
    for case in CASES:
        altered = [] if "query" in case else CREDENTIALS[case["source"]]
        for name in altered:
            value = case["headers"][name]
            wrong = value[:-1] + ("0" if value[-1] != "0" else "1")
            assert delivery(case).with_headers({name: wrong}).to(receiver).status == 401, case["name"]
        if not altered:
            assert delivery(case | {"query": case["query"] + "x"}).to(receiver).status == 401, case["name"]
