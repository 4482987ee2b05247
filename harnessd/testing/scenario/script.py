"""Reads a scenario file, and checks all of it before anything runs."""

import difflib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any, Generic, TypeVar

from msgspec import Meta

from harnessd.config.load import read_section, read_toml
from harnessd.config.values import Section
from harnessd.errors import ConfigError
from harnessd.testing.kit.connection import DEFAULT_TIMEOUT_SECONDS
from harnessd.testing.kit.telegram import DEFAULT_USER
from harnessd.testing.scenario import acts, checks
from harnessd.testing.scenario.stage import Seconds, Step
from harnessd.text import one_line


def verbs_in(*modules: ModuleType) -> dict[str, type[Step]]:
    """The steps that these modules define. A step's verb is its class's name in snake case."""
    return {
        re.sub(r"\B(?=[A-Z])", "_", name).lower(): step
        for module in modules
        for name, step in vars(module).items()
        if hasattr(step, "run") and step.__module__ == module.__name__ and not name.startswith("_")
    }


VERBS = verbs_in(acts, checks)


class Settings(Section, frozen=True, kw_only=True):
    """The keys above the first step."""

    description: str = ""
    user: Annotated[int, Meta(gt=0, description="The id of the person who acts.")] = DEFAULT_USER
    chat: Annotated[int | None, Meta(description="The chat's id; a negative one is a group.")] = None
    timeout: Seconds = DEFAULT_TIMEOUT_SECONDS
    allow_errors: Annotated[bool, Meta(description="Pass even if Telegram refused a call.")] = False


S = TypeVar("S", bound=Settings, covariant=True)


@dataclass(frozen=True)
class Scenario(Generic[S]):
    settings: S
    steps: list[tuple[str, Step]]  # each with the line that names it in a report


def load(path: str | Path, settings: type[S], verbs: Mapping[str, type[Step]] = VERBS) -> Scenario[S]:
    table = read_toml(path)
    tables = table.pop("step", None)
    if not (tables and isinstance(tables, list) and all(isinstance(step, dict) for step in tables)):
        raise ConfigError(
            f"{path} has no list of steps", 'Start each with [[step]], then a line like send = "hi"'
        )
    steps = [_read_step(step, str(path), f"step {number}", verbs) for number, step in enumerate(tables, 1)]
    return Scenario(read_section(settings, table, str(path)), steps)


def _read_step(
    table: dict[str, Any], path: str, name: str, verbs: Mapping[str, type[Step]]
) -> tuple[str, Step]:
    given = [key for key in table if key in verbs]
    if len(given) > 1:
        raise ConfigError(
            f"{path}: [{name}] has both {given[0]} and {given[1]}", "Give each a [[step]] of its own"
        )
    if not given:
        near = [found for key in table for found in difflib.get_close_matches(key.lower(), verbs, n=1)]
        hint = f"Did you mean {near[0]}? " if near else ""
        raise ConfigError(f"{path}: [{name}] does nothing", f"{hint}A step has one of: {', '.join(verbs)}")
    verb = given[0]
    value = json.dumps(table[verb], ensure_ascii=False, default=str)
    return one_line(f"{verb} = {value}", 80), read_section(verbs[verb], table, path, name)
