"""Folders of the state directory, as the compressed tar stream in a backup.

GNU tar does the walking and the unpacking, since agents write in these folders: it follows none of their links.
"""

import errno
import os
import pwd
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from harnessd.errors import HarnessError
from harnessd.removal import remove_tree

# A checkout comes before the store whose objects it borrows, so that the store has all that it needs.
FOLDERS = ("work", "git", "mcp", "claude/sessions", "telegram-files")
_PIECE_BYTES = 1 << 20
_QUIET = ("file-changed", "file-removed", "file-shrank", "file-ignored")
_CHANGED_MEANWHILE, _FAILED = 1, 2
_FOLDERS_AT_ONCE = 500
# tar packs a path of any length, but unpacks none over 4,095 bytes. The rest is for the state directory's own path.
_LONGEST_PATH_BYTES = 3800
_TOO_LONG = "?" * (_LONGEST_PATH_BYTES + 1) + "*"
# Each takes room on tar's command line. Any more are packed, and `unpack` leaves them out.
_MOST_DEVICES = 100
_SHOWN_AT_EACH_END = 120
_SUMMARY = "tar: Exiting with failure status due to previous errors"
# These cost one member. Any other, such as a full disk or a damaged stream, may cost them all.
_FAULTS_OF_A_MEMBER = tuple(
    f": {os.strerror(getattr(errno, name))}"
    for name in (
        "ENAMETOOLONG",
        "EPERM",
        "EACCES",
        "ENOENT",
        "ENOTDIR",
        "EEXIST",
        "EMLINK",
        "EINVAL",
        "EFBIG",
    )
)


def pack(
    state_dir: Path, members: Sequence[Path], user: pwd.struct_passwd | None, left_out: list[str]
) -> Iterator[bytes]:
    """Reads them as `user`. What cannot be read, or could not be unpacked again, is added to `left_out`."""
    account = {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []} if user else {}
    relative = [str(path.relative_to(state_dir)) for path in members]
    too_long, devices = _survey(state_dir, relative, account)
    options = ["--create", "--sparse", "--ignore-failed-read", *(f"--warning=no-{kind}" for kind in _QUIET)]
    options += ["--anchored", "--wildcards", f"--exclude={_TOO_LONG}", "--no-wildcards"]
    options += [*(f"--exclude={name}" for name in devices), "--null", "--files-from=-"]
    with tempfile.TemporaryFile() as names, tempfile.TemporaryFile() as errors:
        names.write(b"".join(os.fsencode(name) + b"\0" for name in relative))
        names.seek(0)
        with _tar(state_dir, options, stdin=names, stdout=subprocess.PIPE, stderr=errors, **account) as tar:
            assert tar.stdout
            while piece := tar.stdout.read(_PIECE_BYTES):
                yield piece
        errors.seek(0)
        said = [line for line in map(_shortened, errors) if not line.endswith(os.strerror(errno.ENOENT))]
    unreadable = [line for line in said if line.endswith(os.strerror(errno.EIO))]
    if unreadable or tar.returncode not in (0, _CHANGED_MEANWHILE):
        raise HarnessError(f"cannot read the folders of {state_dir}: {' '.join((unreadable or said)[-3:])}")
    left_out += (_shortened(f"{name}: its path is too long to be restored") for name in too_long)
    left_out += (_shortened(f"{name}: a device cannot be restored") for name in devices)
    left_out += (line.removeprefix("tar: ") for line in said)


def _survey(state_dir: Path, members: Sequence[str], account: dict[str, Any]) -> tuple[list[str], list[str]]:
    """The paths that are too long, and the devices. It also gives the owner back the right to read what is locked."""
    too_long = ["-path", _TOO_LONG, "-prune", "-printf", r"L%p\0"]
    devices = ["-type", "b,c", "-printf", r"D%p\0"]
    folders = ["-type", "d", "!", "-perm", "-u+rx", "-exec", "chmod", "u+rx", "{}", ";"]
    files = ["-type", "f", "!", "-perm", "-u+r", "-exec", "chmod", "u+r", "{}", "+"]
    tests = [*too_long, "-o", *devices, "-o", *folders, "-o", *files]
    found: list[str] = []
    for start in range(0, len(members), _FOLDERS_AT_ONCE):
        # find follows no link, and tar reports what stays unreadable.
        done = _run("find", *members[start : start + _FOLDERS_AT_ONCE], *tests, cwd=state_dir, **account)
        found += os.fsdecode(done.stdout).split("\0")
    return (
        [each[1:] for each in found if each.startswith("L")],
        [each[1:] for each in found if each.startswith("D")][:_MOST_DEVICES],
    )


def unpack(pieces: Iterable[bytes], into: Path) -> list[str]:
    """Returns a line for each member that cannot be made here. Any other fault is raised."""
    options = ["--extract", "--preserve-permissions", "--no-same-owner", "--warning=no-timestamp"]
    options.append("--delay-directory-restore")  # or a locked folder would refuse a later link
    with tempfile.TemporaryFile() as errors:
        with suppress(BrokenPipeError), _tar(into, options, stdin=subprocess.PIPE, stderr=errors) as tar:
            assert tar.stdin
            tar.stdin.writelines(pieces)
        errors.seek(0)
        said = [line for line in map(_shortened, errors) if line not in ("", _SUMMARY)]
    faults = [line for line in said if not (line.startswith("tar: ") and line.endswith(_FAULTS_OF_A_MEMBER))]
    if tar.returncode and (faults or not said or tar.returncode != _FAILED):
        cause = " ".join(faults[:3]) or f"tar ended with {tar.returncode}"
        raise HarnessError(f"cannot unpack the backup's folders: {cause}", "Nothing was changed")
    return list(dict.fromkeys(line.removeprefix("tar: ") for line in said))


@contextmanager
def room_to_unpack(state_dir: Path) -> Iterator[Path]:
    """Python's own removal of a temporary folder fails on a deep tree."""
    path = Path(tempfile.mkdtemp(prefix=".restoring-", dir=state_dir))
    try:
        yield path
    finally:
        remove_tree(path)


def swap(state_dir: Path, unpacked: Path, aside: Path) -> None:
    """The folders themselves stay where they are, since one may be a mount point or a link."""
    for name in FOLDERS:
        for path in list((state_dir / name).glob("*")):
            if not path.match(".*.replaced-*") and _move(path, aside / name):
                # A path that is too long cannot be copied to another disk, so the folder is hidden on its own.
                path.rename(path.with_name(f".{path.name.lstrip('.')}{aside.suffix}"))
        for path in list((unpacked / name).glob("*")):
            if cause := _move(path, state_dir / name):
                raise HarnessError(
                    f"cannot restore {name}/{path.name}: {cause}", "The database was not changed"
                )
    os.sync()


def _move(path: Path, into: Path) -> str:
    """Returns why it could not, or nothing."""
    for folder in (into.parent, into):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if path.is_dir() and not path.is_symlink():
        path.chmod(0o700)  # a locked folder cannot be moved
    try:
        path.rename(into / path.name)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        # shutil would fail on a named pipe or a deep tree.
        if (copied := _run("cp", "--archive", "-T", "--", path, into / path.name)).returncode:
            remove_tree(into / path.name)
            return _shortened(copied.stderr) or "cp failed"
        remove_tree(path)
    return ""


def _shortened(line: str | bytes) -> str:
    """Cut in the middle, since the folder is named first and the cause last."""
    text = os.fsencode(line).decode(errors="replace").strip()
    if len(text) <= 2 * _SHOWN_AT_EACH_END:
        return text
    return f"{text[:_SHOWN_AT_EACH_END]}...{text[-_SHOWN_AT_EACH_END:]}"


def _run(*command: str | Path, cwd: Path = Path("/"), **more: Any) -> subprocess.CompletedProcess[bytes]:
    return subprocess.run(command, cwd=cwd, env=_environment(), capture_output=True, **more)


def _tar(directory: Path, options: list[str], **more: Any) -> subprocess.Popen[bytes]:
    command = ["tar", "--gzip", "--file=-", f"--directory={directory}", *options]
    try:
        return subprocess.Popen(command, cwd="/", env=_environment(), **more)
    except FileNotFoundError:
        raise HarnessError("backups need GNU tar and gzip", "Install them") from None


def _environment() -> dict[str, str]:
    return {"PATH": os.getenv("PATH", os.defpath)}
