"""The system's installation, or one user's: where its files lie, and how its manager is reached."""

import os
from pathlib import Path
from typing import NamedTuple

from harnessd import places
from harnessd.config import Config, load_config

TARGET = "harnessd.target"


class Scope(NamedTuple):
    name: str  # system or user
    config: Path
    programs: Path
    share: Path
    units: Path
    drop_ins: Path
    manager_socket: Path

    @property
    def is_system(self) -> bool:
        return self.name == "system"

    @property
    def is_installed(self) -> bool:
        return (self.units / TARGET).exists()

    @property
    def is_managed(self) -> bool:
        """False where systemd is not running, as in an image that is being built."""
        return self.manager_socket.exists()

    @property
    def has_bus(self) -> bool:
        """systemd-run needs D-Bus, which a minimal host may not give its users."""
        runtime = self.manager_socket.parent.parent
        return (runtime / ("dbus/system_bus_socket" if self.is_system else "bus")).exists()

    def command(self, words: str) -> str:
        """A `harnessd install`, `systemctl` or `journalctl` command, as a person types it for this scope."""
        if self.is_system:
            return f"sudo {words}"
        program, _, rest = words.partition(" ")
        return f"{words} --user" if program == "harnessd" else f"{program} --user {rest}"

    def drop_in(self, unit: str) -> Path:
        # Before override.conf, so that what `systemctl edit` writes has the last word.
        return self.drop_ins / f"{unit}.d" / "50-config.conf"

    def load_config(self) -> Config:
        """The config as the units see it. From here on, this process sees it so too."""
        for name in ("HARNESSD_CONFIG", "HARNESSD_STATE_DIR", "HARNESSD_RUNTIME_DIR"):
            os.environ.pop(name, None)
        if self.is_system:
            os.environ["HOME"] = places.SYSTEM_STATE_DIR
        else:
            os.environ["XDG_RUNTIME_DIR"] = str(self.manager_socket.parent.parent)
        return load_config(self.config)


def system_scope() -> Scope:
    return Scope(
        "system",
        config=Path(places.SYSTEM_CONFIG),
        programs=Path("/usr/local/bin"),
        share=Path("/usr/local/share"),
        units=Path("/usr/local/lib/systemd/system"),
        drop_ins=Path("/etc/systemd/system"),
        manager_socket=Path("/run/systemd/private"),
    )


def user_scope() -> Scope:
    config = Path(places.user_config())
    share = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share")
    session = Path(os.environ.get("XDG_RUNTIME_DIR") or f"/run/user/{os.getuid()}")
    return Scope(
        "user",
        config=config,
        programs=Path.home() / ".local/bin",
        share=share,
        units=share / "systemd/user",
        drop_ins=config.parent.parent / "systemd/user",
        manager_socket=session / "systemd/private",
    )


def scope_of(config_option: str | None) -> Scope | None:
    """The installation whose config and state are in force, if there is one."""
    if os.environ.get("HARNESSD_STATE_DIR") or os.environ.get("HARNESSD_RUNTIME_DIR"):
        return None
    path = places.find_config(config_option)
    scopes = (system_scope(), user_scope())
    return next((scope for scope in scopes if str(scope.config) == path and scope.is_installed), None)
