"""Runs one shell command inside bubblewrap."""

import asyncio
import contextlib
import fcntl
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import msgspec

from harnessd.agent.workspace import Workspace
from harnessd.config import Config
from harnessd.gate.judge import names_git, only_reads
from harnessd.sandbox import seccomp
from harnessd.sandbox.bounds import Bounds, SandboxUnavailable, within
from harnessd.sandbox.mounts import HOME, mount_arguments, pass_data
from harnessd.sandbox.output import Output, read_pipe
from harnessd.text import one_line

MAX_PROCESSES = 1024
_PIPE_BYTES = 1 << 20
_DYING_SECONDS = 5
_ENVIRONMENT = {
    "PATH": "/usr/local/bin:/usr/bin:/bin:/usr/local/sbin:/usr/sbin:/sbin",
    "HOME": HOME,
    "LANG": "C.UTF-8",
    "TERM": "dumb",
}
# The project may belong to another user, in whose repository git would refuse to work.
_GIT_SETTINGS = "'safe.directory=*'"
# Git runs programs that a repository's config names, and takes any folder with the right files for a repository.
_WARY_GIT_SETTINGS = f"{_GIT_SETTINGS} 'safe.bareRepository=explicit' 'core.fsmonitor=false'"
# Process 1 of the sandbox: when it ends, the kernel ends the rest. Its first byte says that the set-up
# worked. That write follows the arming of the parent-death signal, and fails if the harness died earlier.
# The limit on processes is -p to dash and -u to bash.
_INIT = f"""printf . || exit
exec 2>&1
{{ ulimit -c 0; ulimit -p {MAX_PROCESSES} || ulimit -u {MAX_PROCESSES}; }} 2>/dev/null
umask "$1"
/bin/bash -c -- "$2" bash
exit"""
_INSTALL = "Install the package bubblewrap (apt install bubblewrap, or dnf install bubblewrap)"
_APPARMOR_SWITCH = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")


class Outcome(msgspec.Struct, frozen=True):
    output: str
    exit_code: int | None  # None after a timeout


async def run_command(workspace: Workspace, command: str, *, read_only: bool = False) -> Outcome:
    """Standard output and error come as one. Nothing of the command outlives this call, however it ends."""
    return await _run(workspace, command, read_only, workspace.rules.timeout_seconds)


async def probe(config: Config) -> None:
    """Raises SandboxUnavailable unless commands can run here."""
    with tempfile.TemporaryDirectory(prefix="harnessd-probe-") as directory:
        outcome = await _run(Workspace.of(config, Path(directory)), "true", read_only=False, timeout=30)
    if outcome.exit_code != 0:
        said = one_line(outcome.output.strip(), 300) or "it timed out"
        raise SandboxUnavailable(f"a trial command failed in the sandbox: {said}", "Check [tools.sandbox]")


async def _run(workspace: Workspace, command: str, read_only: bool, timeout: float) -> Outcome:
    output = Output(workspace.max_output_bytes)
    # Leaving this block reaps bubblewrap, which by then has exited or been killed.
    with _start(workspace, command, read_only) as process:
        assert process.stdout and process.stderr
        pipe = process.stdout.fileno()
        started = b""
        try:
            async with asyncio.timeout(timeout):
                started = await read_pipe(pipe, 1)
                await output.collect(pipe)
        except BaseException as error:
            await _kill(process, pipe, output, started)
            if not isinstance(error, TimeoutError):
                raise
            return Outcome(output.text(), None)
        if not started:
            raise _explain(process.stderr.read().decode(errors="replace"))
    code = process.returncode
    return Outcome(output.text(), code if code >= 0 else 128 - code)


async def _kill(process: subprocess.Popen[bytes], pipe: int, output: Output, started: bytes) -> None:
    # The group holds bubblewrap and process 1. The pipe closes once their descendants are gone too.
    os.killpg(process.pid, signal.SIGKILL)
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_DYING_SECONDS):
            if started or await read_pipe(pipe, 1):
                await output.collect(pipe)


def _start(workspace: Workspace, command: str, read_only: bool) -> subprocess.Popen[bytes]:
    """Call this on a thread that outlives the command: the parent-death signal goes by thread."""
    descriptors: list[int] = []
    try:
        bounds = Bounds(workspace)
        program = _bubblewrap(workspace)
        options = _options(workspace, bounds, descriptors, command, read_only)
        process = subprocess.Popen(
            [program, *options, "--", "/bin/sh", "-c", _INIT, "sandbox", f"{bounds.umask:03o}", command],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env={},
            pass_fds=descriptors,
            start_new_session=True,  # which also takes the terminal away
        )
    except OSError as error:
        raise SandboxUnavailable(
            f"cannot set up the sandbox: {error}", "Check that path and its mode"
        ) from None
    finally:
        for descriptor in descriptors:
            os.close(descriptor)
    assert process.stdout
    with contextlib.suppress(PermissionError):  # past the user's quota, floods merely drain more slowly
        fcntl.fcntl(process.stdout, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
    return process


def _bubblewrap(workspace: Workspace) -> str:
    """Never one that the agent could have written, as when PATH has a project's .venv/bin in it."""
    writable = [
        os.path.realpath(path)
        for path in (workspace.directory, workspace.sandbox.state_dir, *workspace.sandbox.agent_dirs)
    ]
    for entry in filter(os.path.isabs, os.get_exec_path()):
        if found := shutil.which("bwrap", path=entry):
            names = (entry, os.path.realpath(entry), os.path.realpath(found))
            if not any(within(name, root) for name in names for root in writable):
                return names[-1]
    raise SandboxUnavailable("the sandbox needs bubblewrap, and bwrap is not on PATH", _INSTALL)


def _options(
    workspace: Workspace, bounds: Bounds, descriptors: list[int], command: str, read_only: bool
) -> list[str]:
    settings, uses_git = workspace.sandbox, names_git(command)
    # No setting turns off a repository's filters and diff drivers, so they are left nothing to change or reach.
    read_only = read_only or (uses_git and only_reads(command))
    git = {"GIT_CONFIG_PARAMETERS": _WARY_GIT_SETTINGS if uses_git else _GIT_SETTINGS}
    network = settings.network and not read_only
    options = ["--unshare-all", "--die-with-parent", "--as-pid-1", "--cap-drop", "ALL"]
    if network:
        options.append("--share-net")
    for name, value in (_ENVIRONMENT | git | settings.env).items():
        options += ["--setenv", name, value]
    options += ["--seccomp", pass_data(seccomp.program(), descriptors), "--chdir", bounds.root]
    return options + mount_arguments(
        bounds, descriptors, writable=not read_only, network=network, extra=settings.read_only
    )


def _explain(complaint: str) -> SandboxUnavailable:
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
