"""Who the agent is: to programs in the sandbox, to git, and to the group that shares its directory."""

import contextlib
import json
import os
import pwd
import stat

from harnessd.agent.sandbox import HOME, Extras
from harnessd.agent.workspace import SandboxPolicy
from harnessd.sandbox.bounds import Bounds


def files(policy: SandboxPolicy) -> Extras:
    """Java and ssh take the home from /etc/passwd, not from HOME. A repository's own identity outranks this."""
    try:
        login = pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:
        login = "harnessd"
    passwd = f"{login}:x:{os.geteuid()}:{os.getegid()}::{HOME}:/bin/bash\n"
    passwd += "nobody:x:65534:65534::/nonexistent:/usr/sbin/nologin\n"
    name, email = (_quoted(text) for text in (policy.git.name, policy.git.email))
    # The project may belong to another user, in whose repository git would refuse to work.
    git = f"[user]\nname = {name}\nemail = {email}\n[safe]\ndirectory = *\n"
    git += (
        "[core]\neditor = true\n"  # there is no terminal, so `git merge --continue` keeps git's own message
    )
    generated = {"/etc/passwd": passwd.encode(), "/etc/gitconfig": git.encode(errors="replace")}
    return Extras({"USER": login, "GIT_CONFIG_SYSTEM": "/etc/gitconfig"}, generated)


def _quoted(text: str) -> str:
    """Git quotes printable text as JSON does."""
    return json.dumps("".join(filter(str.isprintable, text)), ensure_ascii=False)


def give_to_group(bounds: Bounds) -> None:
    """Hand what commands made to the directory's group, which they cannot name in their user namespace."""
    mine = (os.geteuid(), os.getegid())
    with contextlib.suppress(OSError, RecursionError):
        for parent, folders, names, descriptor in os.fwalk(bounds.root):
            folders[:] = [name for name in folders if not bounds.hides(os.path.join(parent, name))]
            for name in (*folders, *names):
                with contextlib.suppress(OSError):
                    found = os.lstat(name, dir_fd=descriptor)
                    is_new = (found.st_uid, found.st_gid) == mine and found.st_ctime >= bounds.time - 1
                    if (
                        is_new
                        and found.st_mode & stat.S_IWGRP
                        and not bounds.hides(os.path.join(parent, name))
                    ):
                        os.chown(name, -1, bounds.group, dir_fd=descriptor, follow_symlinks=False)
