"""Notes, skills and pull requests with Claude Code."""

import json

from tests.real.claude_code.program import calling
from tests.trackers.github import TOKEN, GitHub
from tests.trackers.rig import SOURCE


def test_a_note_outlasts_clear_and_only_a_skills_description_is_in_the_prompt(claude):
    (folder := claude.directory / ".claude/skills/tea").mkdir(parents=True)
    (folder / "SKILL.md").write_text("---\ndescription: Makes tea\n---\nBoil water.")
    claude.replies(calling("remember", text="Likes tabs"), "Noted.")
    claude.start()
    claude.answer("Remember")
    claude.say("/clear")
    claude.replies("Hello.")
    claude.answer("    indented\n    twice")
    request = claude.model.wait_for_request(match="indented")
    assert request.prompt.startswith("    indented\n    twice")
    asked = json.dumps(request.body)
    assert ["- Likes tabs" in asked, "- tea: Makes tea" in asked, "Boil" in asked] == [True, True, False]


def test_a_pull_request_waits_for_its_approval(claude, tmp_path):
    with GitHub(tmp_path) as hub:
        hub.git("clone", "-q", hub.git("rev-parse", "--absolute-git-dir"), str(claude.directory))
        (claude.directory / "new.py").write_text("print(1)\n")
        claude.harness.configure(
            events={"github": SOURCE | {"url": hub.url, "token": f"literal:{TOKEN}", "poll_seconds": 0}},
            projects={"site": {"dir": claude.directory, "repos": ["acme/widgets"]}},
        )
        claude.replies(calling("pull_request", title="Print one", body="It prints."), "{{result}}")
        claude.start()
        turn = claude.say("Propose it")
        assert "+print(1)" in claude.prompt()["text"]
        claude.call("Decide", prompt=claude.prompt()["id"], approve=True, participant="alice")
        claude.finished(turn)
        assert "pull request #" in claude.call("TurnDetail", turn=turn)["answer"]
