"""From an assigned issue to a green, mergeable pull request, on a real Gitea and a real project.

The project is python-slugify, into which a commit has put a fault. The model is scripted; each of its commands
is real, and what they printed is checked.
"""

import subprocess
import sys
import zipfile

import pytest

from harnessd.testing.model import Call, Reply, Rule
from tests.downloads.site import Site, new_authority
from tests.events.deliveries import SECRET
from tests.real import programs
from tests.real.clone import Clone
from tests.real.test_gitea import rig, start  # noqa: F401 - a fixture
from tests.support import wait_until

SOURCE = "slugify/slugify.py"
SOUND, FAULTY, REVIEWED, THEIRS = (
    f"text = text.{how}()" for how in ("lower", "strip", "casefold", "lower().strip")
)
MERGED = "text = text.casefold().strip()"
TEST = "from slugify import slugify\n\n\ndef test_lower_case():\n    assert slugify('Été Chaud') == 'ete-chaud'\n"
PYTEST = ".venv/bin/python -m pytest -q"


def calling(name, **arguments):
    return Reply(calls=[Call(name, arguments)])


def changing(old, new):
    return calling("edit_file", path=SOURCE, old=f"        {old}", new=f"        {new}")


def step(sign, name, *replies):
    """The model stops before its answer, where the conductor may be killed."""
    return Rule(match=sign, replies=[*replies, f"{{{{hold:{name}}}}}Done: {name}."])


SCRIPT = [
    step(
        "cannot be merged yet",
        "merge",
        Reply(bash="git merge origin/main"),
        Reply(bash=f"sed -i '/^<<<<<<</,/^>>>>>>>/c\\        {MERGED}' {SOURCE}"),
        Reply(bash=f"{PYTEST} && git commit -qa --no-edit"),
    ),
    step(
        "Use casefold",
        "review",
        changing(SOUND, REVIEWED),
        Reply(bash=f"{PYTEST} && git commit -qam 'Fold the case'"),
    ),
    step(
        "CI failed",
        "checks",
        Reply(bash="echo '- Lower case again.' >> CHANGES; git commit -qam 'Note the fix'"),
    ),
    step(
        "Capitals stay",
        "fix",
        Reply(bash=f"git blame -L '/if lowercase/,+2' {SOURCE}"),
        Reply(bash="python3 -m venv .venv && .venv/bin/pip install -r requirements.txt"),
        calling("write_file", path="test_case.py", content=TEST),
        Reply(bash=PYTEST),
        changing(FAULTY, SOUND),
        Reply(bash=f"{PYTEST} && git add -A && git commit -qm 'Make slugs lower case again'"),
        calling("pull_request", title="Make slugs lower case", body="A tidy-up had dropped the call."),
    ),
]


def wheels():
    command = [sys.executable, "-m", "pip", "download", "-qq", "python-slugify==8.0.4", "pytest", "-d"]
    return programs.cached("slugify-wheels", lambda folder: subprocess.run([*command, folder], check=True))


def project(clone):
    """Gives the commit that brought the fault."""
    with zipfile.ZipFile(next(wheels().glob("python_slugify-*"))) as wheel:
        files = {name: wheel.read(name).decode() for name in wheel.namelist() if name.startswith("slugify/")}
    clone.push(files | {"requirements.txt": "text-unidecode\npytest\n", "CHANGES": "# Changes\n"}, "Begin")
    clone.push({SOURCE: files[SOURCE].replace(f"        {SOUND}", f"        {FAULTY}")}, "Tidy up")
    return clone.git("rev-parse", "HEAD")


class Story:
    def __init__(self, gitea, harness, repo, clone, killed):
        self.gitea, self.rig, self.repo, self.clone, self.killed = gitea, harness, repo, clone, killed

    def step(self, name, act):
        """If `killed`, the conductor is dead during the act, and dies again in mid-turn and after its push."""
        before = self.clone.git("ls-remote", "origin", "harnessd/*")
        self.while_dead(act)
        self.rig.model.wait_for_hold(name, timeout=600)
        seen = self.rig.model.requests[-1]
        self.while_dead()
        self.rig.model.release(name)
        wait_until(lambda: self.clone.git("ls-remote", "origin", "harnessd/*") != before, "the push", 300)
        self.while_dead()
        self.rig.settle()
        return seen

    def while_dead(self, act=lambda: None):
        if self.killed:
            self.rig.kill("conductor")
        act()
        if self.killed:
            self.rig.start("conductor")

    def pull(self):
        (pull,) = self.gitea.call("GET", f"{self.repo}/pulls?state=all")
        return pull


@pytest.mark.parametrize("killed", [False, True], ids=["undisturbed", "killed between steps"])
def test_an_issue_is_carried_to_a_green_mergeable_pull_request(gitea, rig, tmp_path, killed):  # noqa: F811
    repo = gitea.new_repository(f"{rig.events_url}/hooks/gitea", SECRET)
    clone = Clone(gitea, repo, tmp_path / "clone")
    culprit, story = project(clone), Story(gitea, rig, repo, clone, killed)
    with Site(wheels(), authority := new_authority(tmp_path)) as registry:
        rig.environment["SSL_CERT_FILE"] = str(authority)
        index = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": f"{registry.url}/"}
        rig.configure(tools={"sandbox": {"hosts": [registry.host], "env": index}})
        rig.model.script = SCRIPT
        start(rig, actors=["alice"], poll_seconds=1, repos=[repo.removeprefix("/repos/")])
        issue = {"title": "Slugs are wrong", "body": "Capitals stay in the slug.", "assignees": ["agent-bot"]}
        seen = story.step("fix", lambda: gitea.call("POST", f"{repo}/issues", issue))
    blame, install, _, failing, _, passing, _ = seen.results
    assert culprit[:7] in blame and "Successfully installed" in install
    assert "1 failed" in failing and "1 passed" in passing
    pull = story.pull()
    number, red = pull["number"], pull["head"]["sha"]
    assert (pull["title"], clone.changed_by(pull)) == ("Make slugs lower case", [SOURCE, "test_case.py"])

    seen = story.step(
        "checks", lambda: gitea.set_status(repo, red, "failure", "changes", "CHANGES has no entry")
    )
    assert "CHANGES has no entry" in seen.prompt

    text = gitea.file(repo, SOURCE, pull["head"]["ref"])
    line = text.splitlines().index(f"        {SOUND}") + 1
    review = {
        "event": "COMMENT",
        "comments": [{"path": SOURCE, "new_position": line, "body": "Use casefold."}],
    }
    seen = story.step("review", lambda: gitea.call("POST", f"{repo}/pulls/{number}/reviews", review))
    assert f"{SOURCE}:{line}" in seen.prompt
    (threaded,) = (one for one in gitea.comments(repo, number) if "path" in one)
    assert (threaded["path"], threaded["position"], "Done: review." in threaded["body"]) == (
        SOURCE,
        line,
        True,
    )

    def conflict():
        clone.push({SOURCE: text.replace(f"        {SOUND}", f"        {THEIRS}")}, "Strip too")

    seen = story.step("merge", conflict)
    assert f"conflicts with it in `{SOURCE}`" in seen.prompt and "CONFLICT" in seen.results[0]
    gitea.set_status(repo, story.pull()["head"]["sha"], "success", "changes")
    wait_until(lambda: story.pull()["mergeable"], "Gitea to find it mergeable")

    rig.settle()
    assert clone.changed_by(pull) == ["CHANGES", SOURCE, "test_case.py"]
    assert MERGED in gitea.file(repo, SOURCE, pull["head"]["ref"])
    log = clone.git("log", "--reverse", "--format=%an: %s", f"origin/main..origin/{pull['head']['ref']}")
    titles = ("Make slugs lower case again", "Note the fix", "Fold the case", "Merge remote-tracking branch")
    assert all(
        one.startswith(f"agent-bot: {title}") for one, title in zip(log.splitlines(), titles, strict=True)
    )
    answers = [*gitea.answers(repo, 1), *gitea.answers(repo, number)]
    assert [one.partition(".")[0] for one in answers] == [
        f"Done: {n}" for n in ("fix", "checks", "review", "merge")
    ]
    assert [turn.state for turn in (*rig.turns(1), *rig.turns(number))] == ["done"] * 4
