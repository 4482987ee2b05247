"""Has a running harness take up new units, config, secrets and code, with as few restarts as will do."""

import os
from collections.abc import Iterator
from pathlib import Path

from harnessd import places
from harnessd.admin import daemons, drop_ins, manager, units
from harnessd.admin.scope import TARGET, Scope
from harnessd.config import Config


def stop_unwanted(scope: Scope, names: set[str]) -> None:
    """Close the sockets of daemons that the config no longer calls for, which stops the daemons too."""
    if sockets := [unit for name in sorted(names) for unit in drop_ins.SOCKETS[name]]:
        manager.stop(scope, *sockets)


def apply(scope: Scope, config: Config, changed: set[str]) -> list[str]:
    """Gives the units that were started or restarted. The other running daemons are reloaded."""
    manager.systemctl(scope, "daemon-reload")
    states = manager.states(scope, units.without_templates())
    if failed := [unit for unit, state in states.items() if state == "failed"]:
        manager.systemctl(scope, "reset-failed", *failed)
    running = {unit for unit, state in states.items() if state in ("active", "activating", "reloading")}
    due = (changed & running) - {TARGET, "harnessd-once.service", "harnessd-backup.service"}
    if TARGET in running:
        due |= {unit for name in daemons.configured(config) for unit in drop_ins.SOCKETS[name]} - running
        # A conductor that has exited when idle may now have a bot or a poll to serve.
        due |= {"harnessd-conductor.service", "harnessd-backup.timer", "harnessd-watch.timer"} - running
    reloaded = []
    for name in daemons.DAEMONS:
        if (service := f"harnessd-{name}.service") in running:
            if due & {service, *drop_ins.SOCKETS[name]} or _has_newer_secret(name, config, scope):
                due.add(service)
            else:
                reloaded.append(service)
    if due:
        manager.systemctl(scope, "restart", *sorted(due))
    if reloaded:
        manager.systemctl(scope, "try-reload-or-restart", *reloaded)
    return sorted(due)


def _has_newer_secret(name: str, config: Config, scope: Scope) -> bool:
    """systemd reads credentials and variables only at a start."""
    started_at = manager.started_at(scope, f"harnessd-{name}.service")
    return any(
        os.path.exists(path) and path.stat().st_ctime > started_at for path in _sources(name, config, scope)
    )


def _sources(name: str, config: Config, scope: Scope) -> Iterator[Path]:
    store = places.credential_store(str(scope.config))
    for secret in daemons.secrets_of(name, config):
        if secret.scheme == "file":
            yield Path(secret.name)
        elif secret.scheme == "env":
            yield Path(places.environment_file(str(scope.config)))
        elif secret.scheme == "credential":
            yield from (Path(store, secret.name), Path(f"{store}.encrypted", secret.name))
