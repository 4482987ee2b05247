"""The shipped units, fitted to an installation."""

import re
from pathlib import Path

from harnessd.admin import drop_ins
from harnessd.admin.scope import Scope
from harnessd.config import Config
from harnessd.shipped import SHIPPED

_SYSTEM_ONLY = "# System only"
_FOR_USERS = {
    "=multi-user.target": "=default.target",
    "HARNESSD_MANAGER=system": "HARNESSD_MANAGER=user HARNESSD_CONFIG=%E/harnessd/harness.toml",
    " --system ": " --user ",
    "SocketMode=0660": "SocketMode=0600",
    "Wants=network-online.target\nAfter=network-online.target\n": "",
    " network.target": "",
}


def names() -> list[str]:
    return sorted(path.name for path in (SHIPPED / "systemd").glob("harnessd*"))


def without_templates() -> list[str]:
    """Those that systemctl can be asked about."""
    return [name for name in names() if "@." not in name]


def render(name: str, scope: Scope, program: Path) -> str:
    text = (SHIPPED / "systemd" / name).read_text()
    text = re.sub(r"(?m)^(Exec\w+=)harnessd", lambda found: found[1] + drop_ins.quoted(program), text)
    if scope.is_system:
        return text
    for system, user in _FOR_USERS.items():
        text = text.replace(system, user)
    kept = (paragraph for paragraph in text.split("\n\n") if not paragraph.startswith(_SYSTEM_ONLY))
    return "\n\n".join(kept).rstrip() + "\n"


def files(config: Config, scope: Scope, program: Path) -> dict[Path, str]:
    """The units and their drop-ins, as they should be on disk."""
    units = {scope.units / name: render(name, scope, program) for name in names()}
    return units | {scope.drop_in(name): text for name, text in drop_ins.render(config, scope).items()}


def unit_of(path: Path) -> str:
    """The unit to which one of `files` belongs."""
    return path.parent.name.removesuffix(".d") if path.suffix == ".conf" else path.name


def differs(path: Path, text: str) -> bool:
    return not path.is_file() or path.read_text() != text
