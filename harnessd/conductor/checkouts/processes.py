"""Runs git and other tools on the host, with none of the conductor's secrets or the user's settings."""

import asyncio
import os
import re
import resource
import signal
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen
from typing import IO

from harnessd.config import redact
from harnessd.errors import HarnessError
from harnessd.sandbox.output import readable
from harnessd.service.http import git_trust
from harnessd.text import one_line

COMMAND_SECONDS = 900
_MOST_OUTPUT_BYTES = 64 * 1024 * 1024
_KEPT_VARIABLES = r"(?i)PATH|TMPDIR|GIT_SSL_CA(INFO|PATH)|(https?|all|no)_proxy"
_PASSING = (
    r"(?i)error: (5\d\d|429)|connect|resolve host|timed out|too slow|reset|hung up|EOF|empty reply|no space"
)
# After a refusal, git goes on to say that the remote end hung up.
_REFUSED = r"error: 4(?!08|29)\d\d|rejected\]"
_MISSING = r"(?i)not found|couldn't find remote ref|error: 404|is this a git repository"


class GitError(HarnessError):
    @property
    def passing(self) -> bool:
        return bool(re.search(_PASSING, self.message)) and not re.search(_REFUSED, self.message)

    @property
    def missing(self) -> bool:
        return bool(re.search(_MISSING, self.message))


async def run(
    *command: str | Path,
    stdin: bytes | IO[bytes] | None = None,
    variables: Mapping[str, str] | None = None,
    fine: int = 0,
    most_memory: int = 0,
) -> bytes:
    environment = {name: value for name, value in os.environ.items() if re.fullmatch(_KEPT_VARIABLES, name)}
    environment |= {"GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_GLOBAL": os.devnull, "GIT_TERMINAL_PROMPT": "0"}
    environment |= {"GIT_ALLOW_PROTOCOL": "http:https", "LC_ALL": "C", **git_trust(), **(variables or {})}
    with _started(command, stdin, environment) as process:
        with suppress(ProcessLookupError):
            if most_memory:
                resource.prlimit(process.pid, resource.RLIMIT_DATA, (most_memory, most_memory))
        try:
            async with asyncio.timeout(COMMAND_SECONDS):
                output, errors = await _outputs(process)
        except TimeoutError:
            raise GitError(f"{command[0]} {command[1]} timed out") from None
    if process.returncode not in (0, fine):
        said = " ".join(redact(errors.decode(errors="replace")).split())
        raise GitError(f"{command[0]} {command[1]} failed: {one_line(said, 400)}")
    return output


@contextmanager
def _started(
    command: Sequence[str | Path], stdin: bytes | IO[bytes] | None, environment: Mapping[str, str]
) -> Iterator[Popen[bytes]]:
    """The event loop's own way would copy the whole conductor first, which costs more than most commands."""
    with ExitStack() as stack:
        try:
            if isinstance(stdin, bytes):
                data, stdin = stdin, stack.enter_context(open(os.memfd_create("input"), "w+b"))
                stdin.write(data)
                stdin.seek(0)
            source = stdin or DEVNULL
            process = Popen(
                command,
                env=environment,
                cwd="/",
                stdin=source,
                stdout=PIPE,
                stderr=PIPE,
                start_new_session=True,
            )
        except OSError as error:
            raise GitError(f"cannot run {command[0]}: {error.strerror}", "Install it") from None
        stack.enter_context(process)
        stack.callback(_end, process)
        yield process


async def _outputs(process: Popen[bytes]) -> tuple[bytes, bytes]:
    """Once it has ended."""
    assert process.stdout and process.stderr
    errors = asyncio.ensure_future(_drain(process.stderr.fileno()))
    ended = os.pidfd_open(process.pid)
    try:
        found = await _drain(process.stdout.fileno()), await errors
        await readable(ended)
        process.wait()
        return found
    finally:
        os.close(ended)
        errors.cancel()
        await asyncio.gather(
            errors, return_exceptions=True
        )  # it must let go of its pipe before that is closed


async def _drain(pipe: int) -> bytes:
    output = bytearray()
    while True:
        await readable(pipe)
        if not (chunk := os.read(pipe, 1 << 16)):
            return bytes(output)
        output += chunk
        if len(output) > _MOST_OUTPUT_BYTES:
            raise GitError("the changes are too large to examine")


def _end(process: Popen[bytes]) -> None:
    if process.returncode is None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
