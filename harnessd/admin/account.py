"""The service's user: creating it, and acting as it, so that root leaves no file that it cannot use."""

import grp
import os
import pwd
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from harnessd import places
from harnessd.errors import HarnessError

SYSUSERS_FILE = Path("/etc/sysusers.d/harnessd.conf")
SYSUSERS_TEXT = f'u {places.SERVICE_USER} - "harnessd agent harness" {places.SYSTEM_STATE_DIR}\n'


def find() -> pwd.struct_passwd | None:
    with suppress(KeyError):
        return pwd.getpwnam(places.SERVICE_USER)
    return None


def group_id() -> int:
    return grp.getgrnam(places.SERVICE_USER).gr_gid


def create() -> None:
    """Make the user and the group that SYSUSERS_FILE names, unless they exist."""
    done = subprocess.run(["systemd-sysusers", SYSUSERS_FILE], capture_output=True, text=True)
    if done.returncode:
        raise HarnessError(f"cannot create the user {places.SERVICE_USER}: {done.stderr.strip()}")


def owner_for_root(config_option: str | None) -> pwd.struct_passwd | None:
    """The service's user, if root is running a command on the system's own config and state."""
    if os.getuid() != 0 or os.environ.get("HARNESSD_STATE_DIR"):
        return None
    return find() if places.find_config(config_option) == places.SYSTEM_CONFIG else None


def make_directory(path: Path, user: pwd.struct_passwd, mode: int = 0o700) -> None:
    """One that exists already is left as it is."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with suppress(FileExistsError):
        path.mkdir(mode)
        os.chown(path, user.pw_uid, user.pw_gid, follow_symlinks=False)


def become(user: pwd.struct_passwd) -> None:
    """Switch to this user, with no way back."""
    os.initgroups(user.pw_name, user.pw_gid)
    os.setgid(user.pw_gid)
    os.setuid(user.pw_uid)
    os.environ.update(HOME=user.pw_dir, USER=user.pw_name, LOGNAME=user.pw_name)
    os.chdir("/")


@contextmanager
def acting_as(user: pwd.struct_passwd | None) -> Iterator[None]:
    """Act as this user for a while, in a command that also needs root for another file. None changes nothing."""
    if user is None:
        yield
        return
    groups = os.getgroups()
    os.initgroups(user.pw_name, user.pw_gid)
    os.setegid(user.pw_gid)
    os.seteuid(user.pw_uid)
    try:
        yield
    finally:
        os.seteuid(os.getuid())
        os.setegid(os.getgid())
        os.setgroups(groups)
