"""Checks of an installation under systemd, made from outside its units."""

import os
from collections.abc import Iterator
from pathlib import Path

from harnessd import places
from harnessd.admin import drift, drop_ins, manager, program, units
from harnessd.admin.findings import Finding, failure, note, ok
from harnessd.admin.scope import TARGET, Scope
from harnessd.config import Config


def check_units(config: Config, scope: Scope) -> Iterator[Finding]:
    install = f"Run: {scope.command('harnessd install')}"
    if differences := drift.differences(config, scope):
        yield from (failure("units", f"{difference}. {install}") for difference in differences)
    elif stale := [
        path for path, text in units.files(config, scope, program.find()).items() if units.differs(path, text)
    ]:
        yield failure("units", f"{stale[0]} is not as this harnessd would write it. {install}")
    elif scope.is_system and not all((config.state_dir / name).is_dir() for name in drop_ins.STATE_FOLDERS):
        yield failure("units", f"{config.state_dir} lacks folders that the units keep apart. {install}")
    else:
        yield ok("units", "they match the config")
    variables = Path(places.environment_file(str(scope.config)))
    if scope.is_system and os.path.exists(variables) and variables.stat().st_mode & 0o4:
        yield note("secret", f"every user can read it. Run: chmod o= {variables}")
    if scope.is_managed:
        yield from _check_states(scope)
        if not scope.has_bus:
            package = "dbus" if scope.is_system else "dbus-user-session"
            yield note("units", f"without D-Bus, check and once lack the units' secrets. Install {package}")


def _check_states(scope: Scope) -> Iterator[Finding]:
    states = manager.states(scope, units.without_templates())
    for unit in (unit for unit, state in states.items() if state == "failed"):
        why, again = (
            scope.command(words) for words in (f"journalctl -e -u {unit}", f"systemctl restart {unit}")
        )
        yield failure("units", f"{unit} has failed. See why with: {why}; then run: {again}")
    enable = f"Run: {scope.command(f'systemctl enable --now {TARGET}')}"
    if states[TARGET] != "active":
        yield note("units", f"{TARGET} is not started. {enable}")
    elif not any(scope.drop_ins.glob(f"*.wants/{TARGET}")):
        yield note("units", f"{TARGET} will not start at boot. {enable}")
