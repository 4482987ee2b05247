"""Notes and skills with Claude Code."""

import json

from tests.real.claude_code.program import calling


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


def test_a_file_of_the_operators_skill_can_be_read(claude):
    (folder := claude.harness.root / "skills/tea/references").mkdir(parents=True)
    (folder.parent / "SKILL.md").write_text("---\ndescription: Makes tea\n---\nSee references/green.md.")
    (folder / "green.md").write_text("Eighty degrees.")
    claude.replies(calling("read_file", path=str(folder / "green.md")), "{{result}}")
    claude.start()
    assert "Eighty degrees." in claude.answer("Brew")
