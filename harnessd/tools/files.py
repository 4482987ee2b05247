"""Reads, writes and edits files, held to the working directory.

A path is resolved and checked, and then opened without following any symlink, so that a command running
meanwhile cannot redirect it.
"""

import contextlib
import io
import itertools
import os
import secrets
import stat

from harnessd.tools.actions import EditFile, ReadFile, ToolError, WriteFile
from harnessd.tools.bounds import Bounds, open_beneath, within

MAX_FILE_BYTES = 16 * 1024 * 1024


def locate(bounds: Bounds, name: str, *, writing: bool) -> str:
    """The real path of a file that the agent may read, or write."""
    try:
        path = os.path.realpath(os.path.join(bounds.root, name))
    except (ValueError, RecursionError, OSError):
        raise ToolError(f"{name} cannot be resolved") from None
    if not within(path, bounds.root):
        raise ToolError(f"{name} is outside the working directory {bounds.root}")
    if bounds.hides(path):
        raise ToolError(f"{name} is hidden from the agent")
    if writing and bounds.protects(path):
        raise ToolError(f"{name} is protected: programs outside the sandbox act on it")
    return path


def read_file(bounds: Bounds, action: ReadFile, limit_bytes: int) -> str:
    content = load(bounds, action.path)
    if b"\0" in content[:8192]:
        raise ToolError(f"{action.path} is not text: it has {len(content)} bytes of binary data")
    first = max(action.offset, 1)
    total = content.count(b"\n") + (not content.endswith(b"\n"))
    if not content:
        return "[empty file]"
    if first > total:
        raise ToolError(f"{action.path} has only {total} lines")
    shown = b"".join(itertools.islice(io.BytesIO(content), first - 1, first - 1 + action.limit))
    note = ""
    if len(shown) > limit_bytes:
        whole_lines = shown.rfind(b"\n", 0, limit_bytes) + 1
        shown = shown[: whole_lines or limit_bytes]
        note = "" if whole_lines else f"\n[line {first} is cut at {limit_bytes} bytes]\n"
    last = first + shown.count(b"\n", 0, len(shown) - 1)
    if last < total:
        note += f"[lines {first}-{last} of {total}; read on with offset {last + 1}]"
    return shown.decode("utf-8-sig", errors="replace") + note


def write_file(bounds: Bounds, action: WriteFile) -> str:
    content = action.content.encode()
    _store(bounds, action.path, locate(bounds, action.path, writing=True), content)
    return f"Wrote {len(content)} bytes to {action.path}"


def edit_file(bounds: Bounds, action: EditFile) -> str:
    path = locate(bounds, action.path, writing=True)
    content = load(bounds, action.path)
    old, new = action.old.encode(), action.new.encode()
    if content.count(b"\r\n") == content.count(b"\n") > 0:
        old, new = (text.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n") for text in (old, new))
    count = content.count(old)
    if count == 0:
        raise ToolError(f"the old text is not in {action.path}", "Read the file and copy it exactly")
    if count > 1 and not action.replace_all:
        raise ToolError(
            f"the old text is in {action.path} {count} times", "Give more of it, or set replace_all"
        )
    if len(content) + count * (len(new) - len(old)) > MAX_FILE_BYTES:
        raise ToolError(f"{action.path} would grow past {MAX_FILE_BYTES} bytes")
    _store(bounds, action.path, path, content.replace(old, new))
    return f"Replaced {count} occurrence{'s' * (count > 1)} in {action.path}"


def load(bounds: Bounds, name: str) -> bytes:
    path = locate(bounds, name, writing=False)
    # Without O_NONBLOCK, opening a FIFO would wait for a writer.
    descriptor = open_beneath(bounds.root, path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
    try:
        found = os.fstat(descriptor)
        _require_regular(name, found)
        if found.st_nlink > 1:
            raise ToolError(f"{name} is a hard link, and may belong to a place outside the working directory")
        if found.st_size > MAX_FILE_BYTES:
            raise ToolError(f"{name} is over {MAX_FILE_BYTES} bytes", "Use head, tail or grep")
        with open(descriptor, "rb", closefd=False) as file:
            return file.read(found.st_size)
    finally:
        os.close(descriptor)


def _store(bounds: Bounds, name: str, path: str, content: bytes) -> None:
    """Replace the file by rename: a failure loses nothing, and other hard links keep what they had."""
    if path == bounds.root or name.endswith("/"):
        raise ToolError(f"{name} is a directory")
    parent, base = os.path.split(path)
    directory = open_beneath(bounds.root, parent, os.O_RDONLY | os.O_DIRECTORY, make=0o777 & ~bounds.umask)
    draft = f".harnessd-{secrets.token_hex(8)}"
    try:
        before = _replaceable(name, base, directory)
        with open(
            os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=directory), "wb"
        ) as file:
            file.write(content)
            file.flush()
            if before and (before.st_uid, before.st_gid) != (os.geteuid(), os.getegid()):
                with contextlib.suppress(OSError):  # only root may give a file away
                    os.fchown(file.fileno(), before.st_uid, before.st_gid)
            os.fchmod(file.fileno(), before.st_mode & 0o777 if before else 0o666 & ~bounds.umask)
            os.fsync(file.fileno())
        os.rename(draft, base, src_dir_fd=directory, dst_dir_fd=directory)
        os.fsync(directory)
    finally:
        with contextlib.suppress(OSError):
            os.unlink(draft, dir_fd=directory)
        os.close(directory)


def _replaceable(name: str, base: str, directory: int) -> os.stat_result | None:
    try:
        found = os.stat(base, dir_fd=directory, follow_symlinks=False)
    except FileNotFoundError:
        return None
    _require_regular(name, found)
    if not os.access(base, os.W_OK, dir_fd=directory):
        raise ToolError(f"{name} is read-only")
    return found


def _require_regular(name: str, found: os.stat_result) -> None:
    if not stat.S_ISREG(found.st_mode):
        raise ToolError(f"{name} is {'a directory' if stat.S_ISDIR(found.st_mode) else 'not a regular file'}")
