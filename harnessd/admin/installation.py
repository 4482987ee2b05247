"""Places and removes the files of an installation. The config, the data and the user are never removed."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from harnessd import places
from harnessd.admin import account, drop_ins, manager, units
from harnessd.admin.scope import TARGET, Scope
from harnessd.config import Config
from harnessd.shipped import SHIPPED

PROGRAMS = ("harnessd", "harnessctl")
_COMPLETIONS = {
    "bash": "bash-completion/completions/{}",
    "zsh": "zsh/site-functions/_{}",
    "fish": "fish/vendor_completions.d/{}.fish",
}


def place_config(scope: Scope) -> bool:
    """Write the example config. False if there is a config already."""
    if os.path.lexists(scope.config):
        return False
    scope.config.parent.mkdir(0o755 if scope.is_system else 0o700, parents=True, exist_ok=True)
    _write(scope.config, (SHIPPED / "etc/harness.toml.example").read_text(), 0o600)
    return True


def prepare_service_user(scope: Scope, config: Config) -> None:
    """Create the user and its directories, and let it read the config."""
    _write(account.SYSUSERS_FILE, account.SYSUSERS_TEXT)
    account.create()
    user = account.find()
    assert user
    account.make_directory(config.state_dir, user)
    if config.backup.dir:
        account.make_directory(config.backup.dir, user)
    with account.acting_as(user), suppress(PermissionError):  # which `harnessd check` explains
        for folder in drop_ins.STATE_FOLDERS:
            (config.state_dir / folder).mkdir(0o700, exist_ok=True)
    for path, needed in ((scope.config.parent, 0o5), (scope.config, 0o4)):
        with account.acting_as(user):
            readable = os.access(path, needed, effective_ids=True)
        if not readable:
            os.chown(path, -1, account.group_id())
            path.chmod(path.stat().st_mode & 0o7707 | needed << 3)


def place_files(files: Mapping[Path, str]) -> list[Path]:
    """Write those that are not as they should be, and name them."""
    changed = [path for path, text in files.items() if units.differs(path, text)]
    for path in changed:
        _write(path, files[path])
    return changed


def manual(scope: Scope) -> dict[Path, str]:
    pages = (SHIPPED / "man").glob("*.[1-8]")
    return {scope.share / "man" / f"man{page.suffix[1:]}" / page.name: page.read_text() for page in pages}


def completion_files(scope: Scope) -> dict[Path, tuple[str, str]]:
    """Each file, with the program and the shell that it is for."""
    return {
        scope.share / pattern.format(name): (name, shell)
        for name in PROGRAMS
        for shell, pattern in _COMPLETIONS.items()
    }


def link_programs(scope: Scope, program: Path) -> None:
    """Put both commands on PATH. A link is renewed, but a file that someone else put there stays."""
    scope.programs.mkdir(parents=True, exist_ok=True)
    for name in PROGRAMS:
        link, target = scope.programs / name, program.with_name(name)
        if link.is_symlink() and link.resolve() != target:
            link.unlink()
        if not os.path.lexists(link):
            link.symlink_to(_link_text(link, program))


def _link_text(link: Path, program: Path) -> str:
    """A relative path. pipx and its like make absolute links, so an uninstall can tell ours from theirs."""
    return os.path.relpath(program.with_name(link.name), link.parent.resolve())


def remove(scope: Scope, program: Path) -> None:
    installed = [name for name in units.names() if (scope.units / name).exists()]
    if installed and scope.is_managed:
        # The target first, which takes the daemons and their sockets down together.
        running = [name for name in units.without_templates() if name in installed]
        manager.stop(scope, *sorted(running, key=lambda name: name != TARGET))
    enabling = [link for name in units.names() for link in scope.drop_ins.glob(f"*.wants/{name}")]
    generated = [scope.drop_in(name) for name in units.names()]
    links = [scope.programs / name for name in PROGRAMS]
    for path in (
        *(*enabling, *generated, *manual(scope), *completion_files(scope)),
        *(scope.units / name for name in installed),
        *(link for link in links if link.is_symlink() and os.readlink(link) == _link_text(link, program)),
        *([account.SYSUSERS_FILE] if scope.is_system else []),
        *_socket_files(scope),
    ):
        path.unlink(missing_ok=True)
    for folder in (*(path.parent for path in generated), scope.drop_ins / f"{TARGET}.wants"):
        with suppress(OSError):  # it holds something of the administrator's
            folder.rmdir()
    if scope.is_managed:
        manager.systemctl(scope, "daemon-reload")
        manager.systemctl(scope, "reset-failed", "harnessd*")


def _socket_files(scope: Scope) -> list[Path]:
    """systemd leaves these when it stops listening."""
    directory = scope.manager_socket.parent.parent / "harnessd"
    names = (places.CONDUCTOR_SOCKET, places.FAKE_SOCKET)
    return [directory / name for name in names if scope.is_installed and scope.is_managed]


def _write(path: Path, text: str, mode: int = 0o644) -> None:
    """The file appears whole or not at all."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    partial.write_text(text)
    partial.chmod(mode)
    partial.replace(path)
