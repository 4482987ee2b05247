"""Skills: folders with a SKILL.md. The model is told their names and descriptions, and loads the rest."""

import os
import re
import weakref
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from msgspec import Struct

from harnessd.agent.tools import Tool, ToolError, Verdict
from harnessd.agent.workspace import Workspace
from harnessd.config import redact
from harnessd.errors import HarnessError
from harnessd.sandbox.bounds import Bounds
from harnessd.sandbox.files import load
from harnessd.text import one_line
from harnessd.tools.typed import PlainAction, TypedTool

PROJECT_FOLDERS = (".agents/skills", ".claude/skills")
_MOST_SKILLS = 100
_LONGEST_DESCRIPTION = 1024
_LONGEST_LIST = 12_000
_LONGEST_SKILL = 60_000
_FRONT_MATTER = r"(?s)\s*---[ \t]*\n(.*?)\n---[ \t]*(?:\n|$)"


class Skill(Struct, frozen=True):
    name: str
    description: str
    folder: str
    body: str


# A workspace lasts for one attempt at a turn, whose tool and instructions both ask for its skills.
_found: dict[int, dict[str, Skill]] = {}


class _Load(Struct, frozen=True):
    name: str


def tools(workspace: Workspace) -> list[Tool]:
    if not (skills := find(workspace)):
        return []

    def act(call: _Load) -> PlainAction:
        if not (skill := skills.get(call.name)):
            raise ToolError(f"there is no skill {one_line(call.name, 80)}", f"There are: {', '.join(skills)}")
        text = f"The files that this skill names are in {skill.folder}/.\n\n{skill.body[:_LONGEST_SKILL]}"
        text += "\n[SKILL.md goes on; read the file for the rest]" if len(skill.body) > _LONGEST_SKILL else ""

        async def show() -> str:
            return text

        return PlainAction(skill.name, Verdict("allow", "it reads a skill"), show, only_reads=True)

    return [TypedTool("skill", "Load the instructions of one of your skills.", _Load, act)]


def listing(workspace: Workspace) -> str:
    """For the model's instructions. With many skills, each description is cut to its share."""
    if not (skills := find(workspace)):
        return ""
    width = min(_LONGEST_DESCRIPTION, _LONGEST_LIST // len(skills))
    lines = (f"- {skill.name}: {one_line(skill.description, width)}" for skill in skills.values())
    return redact(
        "\n".join(("Your skills. Before a task that one fits, load it with the skill tool.", *lines))
    )


def find(workspace: Workspace) -> dict[str, Skill]:
    """By name. The project's come first, and hide the operator's of the same name."""
    if id(workspace) not in _found:
        _found[id(workspace)] = _read_all(workspace)
        weakref.finalize(workspace, _found.pop, id(workspace))
    return _found[id(workspace)]


def _read_all(workspace: Workspace) -> dict[str, Skill]:
    skills: dict[str, Skill] = {}
    for path, read in _files(workspace):
        with suppress(HarnessError, OSError):
            if isinstance(skill := parse(path.parent, read()), Skill):
                skills.setdefault(skill.name, skill)
        if len(skills) == _MOST_SKILLS:
            break
    return skills


def _files(workspace: Workspace) -> Iterator[tuple[Path, Callable[[], bytes]]]:
    # A stranger's pull request must not get to write the model's instructions.
    folders = PROJECT_FOLDERS if workspace.trusted else ()
    if paths := [path for folder in folders for path in listed(workspace.directory / folder)]:
        with suppress(HarnessError):
            bounds = Bounds(workspace)
            yield from ((path, partial(load, bounds, str(path))) for path in paths)
    yield from ((path, path.read_bytes) for path in (each / "SKILL.md" for each in workspace.skills))


def listed(folder: Path) -> list[Path]:
    try:
        return [folder / name / "SKILL.md" for name in sorted(os.listdir(folder))[: 2 * _MOST_SKILLS]]
    except OSError:
        return []


def parse(folder: Path, content: bytes) -> Skill | str:
    """The skill, or why it is none."""
    text = content.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")
    if not (front := re.match(_FRONT_MATTER, text)):
        return "its SKILL.md does not begin with front matter between two lines of ---"
    if not (description := _field(front[1], "description")):
        return "its front matter has no description"
    if _field(front[1], "disable-model-invocation") == "true":
        return "it has disable-model-invocation: true"
    name = one_line(_field(front[1], "name") or folder.name, 64)
    return Skill(name, description, str(folder), text[front.end() :].strip())


def _field(front_matter: str, key: str) -> str:
    """Not a YAML parser, which would refuse the many skills that have an unquoted colon in their description."""
    found = re.search(rf"^{key}:[ \t]*(?:[>|][-+]?)?(.*(?:\n(?:[ \t].*)?$)*)", front_matter, re.MULTILINE)
    value = " ".join(found[1].split()) if found else ""
    return value[1:-1] if len(value) > 1 and value[0] == value[-1] in "\"'" else value
