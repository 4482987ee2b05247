"""Each of the assistant's features in turn, as a person uses them in any front end and with either runtime.

No two steps wait for the same words, so an old screen cannot pass for a new one.
"""

from contextlib import contextmanager

from harnessd.testing.model import Call, Reply, Rule
from harnessd.testing.scenario import forge
from tests.mcp_servers.using import NOTES
from tests.web.rig import running


def _calling(word, tool, /, **arguments):
    return Rule(regex=rf"^{word}", replies=[Reply(calls=[Call(tool, arguments)]), "Got: {{result}}"])


SCRIPT = [
    _calling("hand over", "send_file", path="README.md", caption="As promised"),
    _calling("propose", "pull_request", title="Add a page", body="As asked."),
    _calling("shop", "notes__echo", text="milk", shelf="<b>3</b>"),
    _calling("keep", "remember", text="Likes red"),
    _calling("brew", "skill", name="tea"),
    _calling("plan it", "schedule", when="2190-*-* 08:00", prompt="Do the job"),
    Rule(regex="^Do the job", replies=["All is well."]),
    Rule(replies=["Heard: {{prompt}}"]),
]


@contextmanager
def staged(arrange=lambda harness, model: None):
    with running() as rig, forge.serving(rig.harness.root / "forge", rig.directory) as hub:
        harness, rig.hub, rig.model.script = rig.harness, hub, SCRIPT
        (skill := harness.root / "skills/tea").mkdir(parents=True)
        (skill / "SKILL.md").write_text("---\ndescription: Makes tea\n---\nBoil water.")
        source = {"url": hub.url, "token": "literal:forge-token", "secret": "literal:forge-secret"}
        harness.configure(
            events={"gitea": None, "github": source | {"actors": ["owner"], "poll_seconds": 0}},
            projects={"site": {"dir": rig.directory, "repos": [forge.REPO]}},
            models={"tiers": {"hard": "model-two"}},
            mcp={"notes": {"command": NOTES}},
            transcription={"model": "ears"},
        )
        arrange(harness, rig.model)
        harness.start("conductor", "web")
        yield rig


def tell(rig, person):
    """`person` is new to the harness, and is in Tokyo."""

    def says(text, *shown):
        person.say(text)
        person.sees(*shown)

    for old in rig.directory.glob("page-*"):
        old.unlink()
    rig.hub.pulls.clear()
    (rig.directory / "page-new.txt").write_text("Fresh words\n")
    says("/model", "hard: model-two")
    says("/model hard", "uses hard")
    says("hand over", "As promised", "Sent README.md")
    assert rig.model.requests[-1].body["model"] == "model-two"
    person.gets("README.md", b"A site\n")
    says("/diff", "1 file changed", "+Fresh words")
    says("/file page-new.txt", "📎 page-new.txt")
    person.gets("page-new.txt", b"Fresh words\n")

    says("propose", f"Open a pull request in {forge.REPO}", "Add a page")
    person.approve()
    person.sees("pull request #1")
    assert rig.hub.changed_files() == [["page-new.txt"]]

    says("shop", "notes__echo", '"text": "milk"', '"shelf": "<b>3</b>"')
    person.approve()
    person.sees("echo: milk")

    says("brew", "Boil water.")
    says("keep", "Noted: Likes red", "Got: Noted.")
    says("/clear", "is cleared")
    person.speak(b"Good morning")
    person.sees("Heard: Good morning")
    assert "- Likes red" in str(rig.model.requests[-1].body)
    says("/memory", "Delete with /memory")
    says("/memory forget all", "Forgotten: Likes red")

    says("plan it", "Next run: Fri 2190-01-01 08:00 Asia/Tokyo", "Do the job")
    person.approve()
    person.sees("The user can pause")
    name = rig.call("Schedules")["schedules"][-1]["name"]
    says(f"/schedules pause {name}", "Paused")
    person.say(f"/schedules run {name}")
    person.is_told("All is well.")
    says(f"/schedules remove {name}", "Removed")
