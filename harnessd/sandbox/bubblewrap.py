"""Starts a program inside bubblewrap, and explains why that fails."""

import os
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from harnessd.agent.sandbox import HOME
from harnessd.agent.workspace import Workspace
from harnessd.sandbox import seccomp
from harnessd.sandbox.bounds import SandboxUnavailable, within
from harnessd.sandbox.cgroup import Cgroup
from harnessd.sandbox.mounts import View, mount_arguments, pass_data
from harnessd.sandbox.toolchains import search_path
from harnessd.text import one_line

# When memory runs out, the kernel is to kill a command and not the conductor. /proc is read-only inside, so
# this is set from outside, as is the cgroup.
_BEFORE = 'echo 1000 > /proc/self/oom_score_adj; { [ -z "$0" ] || echo $$ > "$0"; } && exec "$@"'
_INSTALL = "Install the package bubblewrap (apt install bubblewrap, or dnf install bubblewrap)"
_APPARMOR_SWITCH = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")


def environment(view: View) -> dict[str, str]:
    """What a program of the agent's is given. Nothing is inherited from the conductor."""
    policy = view.bounds.workspace.sandbox
    fixed = {
        "PATH": search_path(policy),
        "HOME": HOME,
        "SHELL": "/bin/bash",
        "LANG": "C.UTF-8",
        "TERM": "dumb",
    }
    if not view.writable:
        fixed["TMPDIR"] = "/dev/shm"
    return {**fixed, **view.extras.env, **policy.env}


def launch(
    view: View,
    program: Sequence[str],
    env: Mapping[str, str],
    *,
    stdio: int = subprocess.DEVNULL,
    pass_fds: Sequence[int] = (),
    cgroup: Cgroup | None = None,
) -> subprocess.Popen[bytes]:
    """Run `program` as process 1, leading a process group. Standard error is a pipe, for `explain`.

    Call this on a thread that outlives the program: the parent-death signal goes by thread.
    """
    descriptors: list[int] = []
    try:
        bwrap = _find(view.bounds.workspace)
        options = ["--unshare-all", "--die-with-parent", "--as-pid-1", "--cap-drop", "ALL", "--clearenv"]
        options += ["--share-net"] * view.network
        options += [word for name, value in env.items() for word in ("--setenv", name, value)]
        options += ["--seccomp", pass_data(seccomp.program(), descriptors), "--chdir", view.bounds.root]
        options += mount_arguments(view, descriptors)
        # Through a descriptor, as any local user can read a command line.
        unlisted = pass_data(b"".join(os.fsencode(option) + b"\0" for option in options), descriptors)
        before = ["/bin/sh", "-c", _BEFORE, str(cgroup.members) if cgroup else ""]
        return subprocess.Popen(
            [*before, bwrap, "--args", unlisted, "--", *program],
            stdin=stdio,
            stdout=stdio,
            stderr=subprocess.PIPE,
            env={},
            pass_fds=(*descriptors, *pass_fds),
            start_new_session=True,  # which also takes the terminal away
        )
    except OSError as error:
        raise SandboxUnavailable(
            f"cannot set up the sandbox: {error}", "Check that path and its mode"
        ) from None
    finally:
        for descriptor in descriptors:
            os.close(descriptor)


def _find(workspace: Workspace) -> str:
    """Never one that the agent could have written, as when PATH has a project's .venv/bin in it."""
    policy = workspace.sandbox
    writable = [
        os.path.realpath(path) for path in (workspace.directory, policy.state_dir, *policy.agent_dirs)
    ]
    for entry in filter(os.path.isabs, os.get_exec_path()):
        if found := shutil.which("bwrap", path=entry):
            names = (entry, os.path.realpath(entry), os.path.realpath(found))
            if not any(within(name, root) for name in names for root in writable):
                return names[-1]
    raise SandboxUnavailable("the sandbox needs bubblewrap, and bwrap is not on PATH", _INSTALL)


def explain(complaint: str) -> SandboxUnavailable:
    said = one_line(complaint.strip().rstrip("."), 400) or "it exited without a word"
    return SandboxUnavailable(f"bubblewrap cannot start the sandbox: {said}", _mend(said.lower()))


def _mend(said: str) -> str:
    if "unknown option" in said:
        return (
            "Update the package bubblewrap: it needs --bind-fd, from 0.10 or a distribution's security update"
        )
    if "function not implemented" in said:
        return "In a systemd unit, take out RestrictSUIDSGID= and allow SystemCallFilter=@mount"
    if "mount proc" in said:
        return (
            "It needs a /proc with nothing mounted over it. In a systemd unit, take out ProtectKernelTunables=, "
            "ProtectKernelLogs=, ProtectHostname= and ProcSubset=. Start a Docker container with "
            "--security-opt systempaths=unconfined"
        )
    if any(sign in said for sign in ("source path", "can't mkdir", "can't create file", "can't chdir")):
        return "Let the user that runs harnessd reach that path"
    if _APPARMOR_SWITCH.exists() and _APPARMOR_SWITCH.read_text().strip() == "1" and os.geteuid() != 0:
        return (
            "AppArmor restricts user namespaces here (Ubuntu 24.04 and later). As root, write "
            "'abi <abi/4.0>, profile bwrap /usr/bin/bwrap flags=(unconfined) { userns, }' to "
            "/etc/apparmor.d/bwrap and run: apparmor_parser -r /etc/apparmor.d/bwrap"
        )
    return (
        "It needs user namespaces. On a host, set the sysctl user.max_user_namespaces above 0, and "
        "kernel.unprivileged_userns_clone to 1 where it exists. Start a Docker container with --security-opt "
        "seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined. "
        "Under systemd, keep the shipped unit's RestrictNamespaces= and SystemCallFilter="
    )
