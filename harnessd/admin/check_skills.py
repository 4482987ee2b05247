"""Lists the skills, and says why a folder is none."""

from collections.abc import Iterator
from pathlib import Path

from harnessd.admin.findings import Finding, note, ok
from harnessd.config import Config
from harnessd.tools import skills


def check_skills(config: Config) -> Iterator[Finding]:
    beside = config.path.parent / "skills" if config.path else None
    if beside and beside.is_dir() and not config.skills_dir:
        yield note("skills", f"{beside} is ignored, as an agent works there")
    of_projects = (directory / name for directory in config.dirs for name in skills.PROJECT_FOLDERS)
    for folder in filter(None, (config.skills_dir, *of_projects)):
        problems = {path.parent: _problem(path) for path in skills.listed(folder) if path.parent.is_dir()}
        if names := [each.name for each, problem in problems.items() if not problem]:
            yield ok("skills", f"{folder}: {', '.join(names)}")
        yield from (note("skills", f"{each} is left out: {why}") for each, why in problems.items() if why)


def _problem(path: Path) -> str:
    try:
        found = skills.parse(path.parent, path.read_bytes()) if path.is_file() else "it has no SKILL.md"
    except OSError as error:
        return f"its SKILL.md cannot be read: {error.strerror}"
    return found if isinstance(found, str) else ""
