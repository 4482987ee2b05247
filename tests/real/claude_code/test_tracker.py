"""The tracker's tools, failed checks and reviews, in Claude Code."""

from harnessd.testing.model import Call, Reply, Rule
from tests.real.claude_code.program import use_claude
from tests.trackers.github import TOKEN, GitHub
from tests.trackers.rig import PNG, SOURCE, rigged
from tests.trackers.test_checks import answered
from tests.trackers.test_github import assign


def test_claude_reads_a_thread_sees_its_screenshot_reviews_labels_and_opens_an_issue(claude, tmp_path):
    calls = [
        ("read_issue", {}),
        ("read_issue", {"attachment": 1}),
        ("review", {"summary": "One thing.", "comments": [{"path": "new.txt", "line": 1, "text": "Why?"}]}),
        ("update_issue", {"add_labels": ["bug"]}),
        ("open_issue", {"title": "Follow up", "body": "Later."}),
    ]
    with (
        GitHub(tmp_path) as hub,
        rigged(github=SOURCE | {"url": hub.url, "token": f"literal:{TOKEN}", "poll_seconds": 0}) as rig,
    ):
        use_claude(rig, claude.model, claude.harness.settings["claude"]["program"])
        claude.model.script = [
            *(Reply(calls=[Call(f"mcp__harnessd__{name}", given)]) for name, given in calls),
            "Done.",
        ]
        rig.begin()
        hub.commit("feature", "new.txt", "text\n")
        number, _ = hub.open_pull("Mine.", "feature")
        hub.comment(number, f"Press F5. ![shot]({hub.attach(PNG)})", by="carol")
        rig.handle(hub.request_review(number, "agent-bot"))
        seen = str(claude.model.requests[-1].body)
        assert "> Press F5." in seen and "image/png" in seen
        assert [comment["body"] for comment in hub.line_comments[number]] == ["Why?"]
        assert hub.issues[number]["labels"] == [{"name": "bug"}]
        assert [issue["title"] for issue in hub.issues.values()][1:] == ["Follow up"]


def test_claude_mends_a_red_commit_and_answers_in_a_lines_thread(claude, tmp_path):
    with (
        GitHub(tmp_path) as hub,
        rigged(github=SOURCE | {"url": hub.url, "token": f"literal:{TOKEN}", "poll_seconds": 0}) as rig,
    ):
        use_claude(rig, claude.model, claude.harness.settings["claude"]["program"])
        claude.model.script = [
            Rule(match="Why so?", replies=["It is shorter."]),
            Rule(
                match="2 != 3", replies=[Reply(bash="echo 3 > README.md; git commit -qam Three"), "Mended."]
            ),
            Rule(replies=[Reply(bash="echo 2 > README.md"), "Done."]),
        ]
        rig.begin()
        (pull,) = hub.pulls_for(assign(rig, hub, "Count."))
        number = pull["number"]
        rig.deliver(hub.run_job(number, "unit", "failure", "AssertionError: 2 != 3"))
        answered(hub, number, 1)
        assert hub.git("log", "-1", "--format=%s", pull["head"]["ref"]) == "Three"
        rig.handle(*hub.review(number, "", ["Why so?"]))
        asked, answer = hub.line_comments[number]
        assert answer["in_reply_to_id"] == asked["id"] and answer["body"].startswith("It is shorter.")
