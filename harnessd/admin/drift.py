"""Notices that the config has changed in a way that only new drop-ins can put into effect.

A hardened daemon cannot see the files from which drop-ins are made. So the target's drop-in records what
the config said when they were written, and that record is compared.
"""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from harnessd import places
from harnessd.admin import daemons
from harnessd.admin.scope import TARGET, Scope
from harnessd.agent.workspace import Workspace
from harnessd.config import Config
from harnessd.config.fake import TelegramFake
from harnessd.config.values import Address
from harnessd.config.web import Web
from harnessd.sandbox import toolchains
from harnessd.text import one_line

_MARK = "#   "


def addresses(config: Config) -> dict[str, Address]:
    return {
        "events": config.events.listen,
        "telegram-fake": (config.telegram_fake or TelegramFake()).listen,
        "web": (config.web or Web()).listen,
    }


def record(config: Config, scope: Scope) -> list[str]:
    return [f"{_MARK}{name} = {value}" for name, value in _facts(config, scope).items()]


def recorded(scope: Scope) -> dict[str, str]:
    with suppress(FileNotFoundError):
        lines = scope.drop_in(TARGET).read_text().splitlines()
        marked = (line.removeprefix(_MARK) for line in lines if line.startswith(_MARK))
        return dict(line.partition(" = ")[::2] for line in marked)
    return {}


def recorded_daemons(scope: Scope) -> set[str]:
    return set(recorded(scope).get("daemons", "").split(", ")) & set(daemons.DAEMONS)


def differences(config: Config, scope: Scope) -> list[str]:
    if not (then := recorded(scope)):
        return ["the units have no drop-ins from the config"]
    return [
        f"{name}: the config has {value}, but the units have {then.get(name, 'none')}"
        for name, value in _facts(config, scope).items()
        if then.get(name) != value
    ]


def toolchain_parts(config: Config, scope: Scope) -> list[Path]:
    """Of the toolchains on a PATH that the units' environment file sets."""
    try:
        text = Path(places.environment_file(str(scope.config))).read_text("utf-8-sig", errors="replace")
    except OSError:
        return []
    pairs = (line.partition("=") for line in text.splitlines())
    variables = {name.strip(): value.strip().strip("\"'") for name, _, value in pairs}
    if "PATH" not in variables:
        return []
    return toolchains.discover(Workspace.of(config, config.work_dir).sandbox, variables).parts


def _facts(config: Config, scope: Scope) -> dict[str, str]:
    facts: dict[str, Iterable[object]] = {
        "daemons": daemons.configured(config),
        "runtime_dir": [config.runtime_dir],
        "state_dir": [config.state_dir],
    }
    for name, address in addresses(config).items():
        facts[f"[{name.replace('-', '_')}] listen"] = [address]
    for name in daemons.SERVICES:
        passed = ("credential", "env", "file") if scope.is_system else ("credential", "env")
        used = daemons.secrets_of(name, config)
        facts[f"secrets of {name}"] = sorted({repr(secret) for secret in used if secret.scheme in passed})
    if scope.is_system:
        facts["[backup] dir"] = filter(None, [config.backup.dir])
        facts["[turn] dirs"] = sorted(config.dirs)
        facts["[tools.sandbox] read_only"] = sorted(config.read_only_paths)
        for name, server in config.mcp.items():
            if server.command:
                named = (server.command[0], *filter(os.path.isabs, server.command[1:]))
                facts[f"[mcp.{name}] program and read_only"] = (*named, *server.read_only)
                facts[f"[mcp.{name}] writable"] = server.writable
        if paths := config.runtime_paths():
            facts["[claude] program and read_only"] = paths
    return {name: one_line(", ".join(map(str, values))) or "none" for name, values in facts.items()}
