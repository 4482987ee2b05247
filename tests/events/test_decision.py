"""What each event calls for."""

import pytest

from harnessd.config import Config
from harnessd.config.load import read_section
from harnessd.config.sources import Events
from harnessd.errors import ConfigError
from harnessd.sources.decision import Policy
from harnessd.sources.delivery import Delivery
from harnessd.sources.kinds import KINDS
from harnessd.sources.mentions import mentions
from harnessd.store.event import Account
from tests.events.deliveries import (
    NOON,
    comment_payload,
    discourse,
    forge_payload,
    gitea,
    github,
    post_payload,
    pull_payload,
    redmine,
    redmine_payload,
)

AGENT = Account("agent-bot")
ASSIGNMENT = {"property": "attr", "prop_key": "assigned_to_id", "value": "7"}
STATUS = {"property": "attr", "prop_key": "status_id", "old_value": "5", "value": "2"}


def decide(sent, account=None, engaged=False, rules=(), **source):
    environ = {"HTTP_" + name.upper().replace("-", "_"): value for name, value in sent.headers.items()}
    event = KINDS[sent.source].normalise(Delivery(environ, sent.body))
    settings = read_section(
        Events, {sent.source: {"actors": ["*"]} | source, "rules": list(rules)}, "harness.toml"
    )
    return Policy(sent.source, Config(events=settings)).decide(event, account, lambda _: engaged)


def issue(action, **more):
    return gitea("issues", forge_payload(action, **more))


def comment(text, **more):
    return gitea("issue_comment", comment_payload(text, **more))


def plugin(action, **content):
    user = {"id": 5, "login": "alice"}
    return redmine({"payload": {"action": action, "issue": {"id": 1, "author": user}} | content})


@pytest.mark.parametrize(
    ("delivery", "action"),
    [
        (issue("opened"), "dispatch_turn"),
        (issue("assigned"), "dispatch_turn"),
        (issue("reopened"), "dispatch_turn"),
        (issue("edited"), "ignore"),
        (issue("closed"), "ignore"),
        (comment("Hello"), "respond_turn"),
        (gitea("issue_comment", comment_payload("Hello") | {"action": "edited"}), "ignore"),
        (
            gitea("pull_request_rejected", pull_payload("reviewed") | {"review": {"content": "No"}}),
            "respond_turn",
        ),
        (gitea("pull_request", pull_payload("opened")), "pipeline_step"),
        (gitea("pull_request", pull_payload("synchronized")), "pipeline_step"),
        (github("pull_request", pull_payload("synchronize")), "pipeline_step"),
        (github("pull_request", pull_payload("closed", merged=True)), "pipeline_step"),
        (github("pull_request", pull_payload("closed", merged=False)), "ignore"),
        (github("pull_request", pull_payload("assigned")), "ignore"),
        (github("push", {"sender": {"login": "alice"}}), "ignore"),
        (redmine(redmine_payload()), "dispatch_turn"),
        (redmine(redmine_payload(journal={"notes": "Hello"})), "respond_turn"),
        (redmine(redmine_payload(journal={"details": [ASSIGNMENT]})), "dispatch_turn"),
        (redmine(redmine_payload(journal={"details": [STATUS]}, closed_on=NOON)), "dispatch_turn"),
        (redmine(redmine_payload(journal={"details": [STATUS]})), "ignore"),
        (redmine(redmine_payload() | {"type": "issue.updated"}), "ignore"),
        (plugin("opened"), "dispatch_turn"),
        (
            plugin("updated", journal={"id": None, "notes": "", "author": {"id": 5, "login": "alice"}}),
            "ignore",
        ),
        (discourse("post_created", post_payload("Hello")), "respond_turn"),
        (discourse("post_created", post_payload("", post_type=3)), "ignore"),
        (discourse("post_edited", post_payload("Hello")), "ignore"),
    ],
)
def test_the_built_in_mapping(delivery, action):
    assert decide(delivery).action == action


@pytest.mark.parametrize(
    ("delivery", "actors", "trusted"),
    [
        (issue("opened"), [], False),
        (issue("opened"), [" Alice "], True),
        (issue("opened", by="alice2"), ["alice"], False),
        (redmine(redmine_payload()), [5], True),
        (redmine(redmine_payload()), ["5"], True),
        (redmine(redmine_payload()), ["User 5"], False),
        (plugin("opened"), ["alice"], True),
        (plugin("opened", issue={"id": 1, "author": {"id": 9, "login": "5"}}), [5], False),
    ],
)
def test_only_listed_actors_start_a_turn(delivery, actors, trusted):
    decision = decide(delivery, actors=actors)
    assert (decision.action != "ignore", "actors" in decision.reason) == (trusted, not trusted)


@pytest.mark.parametrize(
    ("delivery", "account"),
    [
        (comment("@agent-bot", by="Agent-Bot"), AGENT),
        (redmine(redmine_payload(user_id=7)), Account("bot", "7")),
    ],
)
def test_the_agents_own_events_are_ignored(delivery, account):
    assert decide(delivery, account, engaged=True) == ("ignore", "from the agent's own account")


@pytest.mark.parametrize(
    ("delivery", "options", "acts"),
    [
        (issue("opened"), {}, False),
        (issue("opened"), {"act_on": "everything"}, True),
        (issue("opened", assignees=["agent-bot"]), {}, True),
        (issue("opened", body="@agent-bot please"), {}, True),
        (issue("assigned", body="@agent-bot please", assignees=["bob"]), {"engaged": True}, False),
        (comment("Thanks", body="@agent-bot please"), {}, False),
        (comment("Thanks"), {"engaged": True}, True),
        (comment("!bot go"), {"mention": "!bot"}, True),
        (comment("Why?", user={"login": "agent-bot"}), {}, True),
        (
            gitea("pull_request", pull_payload("opened", requested_reviewers=[{"login": "agent-bot"}])),
            {},
            True,
        ),
        (issue("edited", labels=["go"]), {"rules": [{"label": "go", "action": "dispatch_turn"}]}, True),
        (issue("edited"), {"rules": [{"kind": "issues.*", "action": "dispatch_turn"}]}, False),
        (comment("@agent-bot"), {"rules": [{"source": "gitea", "action": "ignore"}]}, False),
        (comment("@agent-bot"), {"rules": [{"source": "github", "action": "ignore"}]}, True),
    ],
)
def test_a_known_account_acts_only_on_what_is_addressed_to_it(delivery, options, acts):
    assert (decide(delivery, AGENT, **options).action != "ignore") == acts


@pytest.mark.parametrize(
    "text",
    [
        "@agent-bot",
        "Thanks, @Agent-Bot.",
        "(@agent-bot) look",
        "> quoted\r\n\r\n@agent-bot look",
        "```\ncode\n```\n@agent-bot look",
        "[quote]old[/quote] @agent-bot look",
        "`a` @agent-bot `b`",
        "a --> b, so @agent-bot look",
        "请@agent-bot看看",
    ],
)
def test_these_mention_the_agent(text):
    assert mentions(text, "@agent-bot")


@pytest.mark.parametrize(
    "text",
    [
        "> @agent-bot look",
        "Bob wrote:\r\n  >> @agent-bot look",
        "- > @agent-bot look",
        '[quote="bob, post:1"]\n[quote]x[/quote]\n@agent-bot\n[/quote]\nAgreed.',
        "<blockquote>@agent-bot</blockquote>",
        "Write `@agent-bot` to call it",
        "````\n```\n@agent-bot\n````",
        "<!-- @agent-bot -->",
        "@agent-bot2 @agent-bot-x @agent-bot.x me@agent-bot https://x.org/@agent-bot",
        "> @agent-bot\n" + "[quote" * 50_000 + "`" * 100_000 + " " * 100_000,
    ],
    ids=range(10),
)
def test_these_do_not(text):
    assert not mentions(text, "@agent-bot")


@pytest.mark.parametrize(
    ("settings", "key"),
    [
        ({"gitea": {"token": "env:T"}}, "token"),
        ({"gitea": {"repos": ["../x"]}}, "repos"),
        ({"gitea": {"withheld": ["/ci"]}}, "withheld"),
        ({"gitea": {"mention": "@"}}, "mention"),
        ({"redmine": {"secret_header": "X_Secret"}}, "secret_header"),
        ({"rules": [{"kind": "push"}]}, "action"),
    ],
)
def test_a_setting_that_cannot_work_is_named(settings, key):
    with pytest.raises(ConfigError, match=rf"\] {key}:"):
        read_section(Events, settings, "harness.toml", "events")


def test_an_event_that_names_no_actor_starts_nothing_whatever_the_rules_say():
    nameless = gitea("issues", forge_payload("opened") | {"sender": None})
    assert (
        decide(nameless, actors=["alice"], rules=[{"action": "dispatch_turn"}]).reason == "it names no actor"
    )


def test_an_ignored_event_says_whether_a_rule_or_its_kind_is_the_cause():
    assert decide(issue("edited")).reason == "this kind of event starts no turn"
    assert decide(issue("opened"), rules=[{"action": "ignore"}]).reason == "a rule ignores it"


@pytest.mark.parametrize("act_on", ["addressed", "everything"])
def test_a_pull_request_starts_a_turn_only_when_it_is_handed_to_the_agent_itself(act_on):
    def starts(action, assignees=(), **more):
        payload = pull_payload(action, assignees=assignees, requested_reviewers=[{"login": "agent-bot"}])
        return decide(gitea("pull_request", payload | more), AGENT, engaged=True, act_on=act_on).starts_turn

    assert starts("assigned", ["agent-bot"]) and starts(
        "review_requested", requested_reviewer={"login": "agent-bot"}
    )
    assert not starts("assigned", ["bob"])
    assert not starts("review_requested", requested_reviewer={"login": "bob"})
    assert not starts("review_requested", requested_team={"name": "owners"})
