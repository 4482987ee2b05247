"""Reads, writes and edits files, held to the working directory.

A path is resolved and checked, and then opened without following any symlink, so that a command running
meanwhile cannot redirect it.
"""

import codecs
import contextlib
import io
import itertools
import os
import secrets
import stat

from harnessd.config import redact
from harnessd.sandbox.bounds import Bounds, open_beneath, within
from harnessd.tools.actions import EditFile, ReadFile, ToolError, WriteFile

MAX_FILE_BYTES = 16 * 1024 * 1024
_ACCESS_LIST = "system.posix_acl_access"
_EDIT_ROUND_IT = "Use edit_file on the text before or after that"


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
    if os.path.basename(path).lower() == "config" and path.lower() in map(str.lower, bounds.censored()):
        raise ToolError(f"{name} holds a login", "Commands see it without that")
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
    path, content = locate(bounds, action.path, writing=True), action.content.encode()
    try:
        before = load(bounds, action.path)
    except (ToolError, OSError):
        before = b""  # the model has not seen it either
    # What read_file does not show as it is must not get lost when the model writes back what it saw.
    if unseen := _stand_ins(before, action.content):
        raise ToolError(f"{action.path} has {unseen}", _EDIT_ROUND_IT)
    if before.startswith(codecs.BOM_UTF8) and not content.startswith((codecs.BOM_UTF8, b"#!")):
        content = codecs.BOM_UTF8 + content
    _store(bounds, action.path, path, content)
    return f"Wrote {len(content)} bytes to {action.path}"


def edit_file(bounds: Bounds, action: EditFile) -> str:
    path = locate(bounds, action.path, writing=True)
    content = load(bounds, action.path)
    old, new = action.old.encode(), action.new.encode()
    crlf_old, crlf_new = (text.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n") for text in (old, new))
    if content.count(b"\r\n") == content.count(b"\n") > 0 or old not in content:
        old, new = crlf_old, crlf_new
    count = content.count(old)
    if count == 0:
        if unseen := _stand_ins(content, action.old):
            raise ToolError(f"{action.path} has {unseen}", _EDIT_ROUND_IT)
        raise ToolError(f"the old text is not in {action.path}", "Read the file and copy it exactly")
    if content.find(old) != content.rfind(old) and not action.replace_all:  # they may overlap
        raise ToolError(
            f"the old text is in {action.path} {max(count, 2)} times", "Give more of it, or set replace_all"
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


def _stand_ins(content: bytes, text: str) -> str:
    """Which of read_file's stand-ins for parts of `content` the model has copied into `text`."""
    exact = content.decode(errors="surrogateescape")
    if text.count("***") > exact.count("***") and redact(exact) != exact:
        return "a secret, which you see as ***"
    if "\ufffd" in text and content.decode(errors="replace") != exact:
        return "bytes that are not UTF-8, which you see as \ufffd"
    return ""


def _store(bounds: Bounds, name: str, path: str, content: bytes) -> None:
    """Replace the file by rename: a failure loses nothing, and other hard links keep what they had."""
    if path == bounds.root or name.endswith("/"):
        raise ToolError(f"{name} is a directory")
    parent, base = os.path.split(path)
    draft = f".harnessd-{secrets.token_hex(8)}"
    with contextlib.ExitStack() as stack:
        directory = open_beneath(
            bounds.root, parent, os.O_RDONLY | os.O_DIRECTORY, make=0o777 & ~bounds.umask
        )
        stack.callback(os.close, directory)
        stack.callback(_discard, draft, directory)
        old = _open_for_writing(name, base, directory)
        if old is not None:
            stack.callback(os.close, old)
        new = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=directory)
        stack.callback(os.close, new)
        if old is None:
            os.fchmod(new, 0o666 & ~bounds.umask)
        changes_owner = old is not None and not _copy_access(old, new)
        _fill(new, content)
        if old is not None and changes_owner and os.fstat(old).st_nlink == 1:
            # A rename would take the file from its owner. If this fails midway, the draft has it all.
            with contextlib.suppress(OSError):
                _fill(old, content)
                return
        os.rename(draft, base, src_dir_fd=directory, dst_dir_fd=directory)
        os.fsync(directory)


def _fill(descriptor: int, content: bytes) -> None:
    with open(descriptor, "wb", closefd=False) as file:
        file.write(content)
        file.truncate()
    os.fsync(descriptor)


def _copy_access(old: int, new: int) -> bool:
    """Mode, access list and owner. False if the owner cannot be kept, as only root may give a file away."""
    found = os.fstat(old)
    os.fchmod(new, found.st_mode & 0o777)
    with contextlib.suppress(OSError):  # most files have none
        os.setxattr(new, _ACCESS_LIST, os.getxattr(old, _ACCESS_LIST))
    try:
        os.fchown(new, found.st_uid, found.st_gid)
    except OSError:
        return False
    return True


def _discard(name: str, directory: int) -> None:
    with contextlib.suppress(OSError):
        os.unlink(name, dir_fd=directory)


def _open_for_writing(name: str, base: str, directory: int) -> int | None:
    try:
        _require_regular(name, os.stat(base, dir_fd=directory, follow_symlinks=False))
        return os.open(base, os.O_WRONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=directory)
    except FileNotFoundError:
        return None
    except PermissionError:
        raise ToolError(f"{name} is read-only") from None


def _require_regular(name: str, found: os.stat_result) -> None:
    if not stat.S_ISREG(found.st_mode):
        raise ToolError(f"{name} is {'a directory' if stat.S_ISDIR(found.st_mode) else 'not a regular file'}")
