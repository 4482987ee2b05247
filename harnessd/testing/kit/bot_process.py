"""A bot under test, run as a program of its own."""

import os
import signal
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress

from harnessd.errors import HarnessError
from harnessd.text import printable

_OUTPUT_SHOWN_BYTES = 4000


class BotProcess:
    def __init__(self, command: Sequence[str | os.PathLike[str]], environment: Mapping[str, str]) -> None:
        self._output = tempfile.TemporaryFile()  # noqa: SIM115 - `stop` closes it
        try:
            self.process = subprocess.Popen(
                command,
                env={**os.environ, "PYTHONUNBUFFERED": "1", **environment},
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=self._output,
                process_group=0,
            )
        except OSError as error:
            self._output.close()
            raise HarnessError(f"cannot run {command[0]}: {error.strerror}") from None

    def output(self) -> str:
        """The end of what it has printed."""
        descriptor = self._output.fileno()
        start = max(0, os.fstat(descriptor).st_size - _OUTPUT_SHOWN_BYTES)
        return printable(os.pread(descriptor, _OUTPUT_SHOWN_BYTES, start).decode(errors="replace")).strip()

    def stop(self) -> None:
        """Kill it and its children. Its Telegram is about to vanish, so it has nothing to finish."""
        if not self._output.closed:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
            self._output.close()

    def __str__(self) -> str:
        if self._output.closed:
            return "The bot was stopped."
        code = self.process.poll()
        state = "is running" if code is None else f"exited with {code}"
        return f"The bot {state}. Its output:\n{self.output() or '(none)'}"
