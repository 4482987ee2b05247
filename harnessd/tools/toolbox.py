"""The agent's tools in one directory: whether an action may run, and running it."""

import asyncio
import os
from pathlib import Path

import msgspec

from harnessd.config import Config, redact
from harnessd.config.tools import Mode
from harnessd.errors import HarnessError
from harnessd.gate.judge import Verdict, judge_command
from harnessd.sandbox.bounds import Bounds
from harnessd.sandbox.command import run_command
from harnessd.tools import files
from harnessd.tools.actions import Action, AskUser, Bash, EditFile, ReadFile, ToolError, WriteFile

MAX_INSTRUCTION_BYTES = 16_000


class ToolResult(msgspec.Struct, frozen=True):
    text: str
    ok: bool


class Toolbox:
    def __init__(self, config: Config, directory: Path) -> None:
        self._config = config
        self._directory = directory

    def judge(self, action: Action, mode: Mode) -> Verdict:
        if isinstance(action, Bash):
            return judge_command(action.command, self._config.tools.bash, mode)
        if isinstance(action, AskUser):
            return Verdict("allow", "a question changes nothing")
        writing = not isinstance(action, ReadFile)
        try:
            bounds = self._bounds()
            path = files.locate(bounds, action.path, writing=writing)
        except (HarnessError, OSError) as error:
            return Verdict("deny", str(error))
        if not writing:
            return Verdict("allow", "it reads a file in the working directory")
        if mode == "plan":
            return Verdict("deny", "plan mode only reads")
        if mode == "default":
            # Not as the model named it, which may be a symlink to another file.
            return Verdict("ask", f"it changes {os.path.relpath(path, bounds.root)}")
        return Verdict("allow", f"{mode} mode changes files in the working directory")

    async def run(self, action: Action, mode: Mode) -> ToolResult:
        """Carry out an action that was allowed or approved. Cancelling this kills the command."""
        try:
            if isinstance(action, Bash):
                result = await self._bash(action, mode)
            else:
                result = ToolResult(await asyncio.to_thread(self._use_file, action, mode), ok=True)
        except HarnessError as error:
            result = ToolResult(f"Error: {error}", ok=False)
        return ToolResult(redact(result.text), result.ok)

    def instructions(self) -> str:
        """The start of the directory's AGENTS.md, if it has one that the agent may read."""
        try:
            content = files.load(self._bounds(), "AGENTS.md")
        except (HarnessError, OSError):
            return ""
        text = content[:MAX_INSTRUCTION_BYTES].decode("utf-8-sig", errors="replace").replace("\r\n", "\n")
        cut = (
            "\n[AGENTS.md goes on; read_file shows the rest]" if len(content) > MAX_INSTRUCTION_BYTES else ""
        )
        return redact(text.strip() + cut)

    def _bounds(self) -> Bounds:
        return Bounds(self._config, self._directory)

    async def _bash(self, action: Bash, mode: Mode) -> ToolResult:
        # The rules or the mode may have changed while a person was being asked.
        if (verdict := self.judge(action, mode)).decision == "deny":
            raise ToolError(f"denied: {verdict.reason}")
        outcome = await run_command(self._config, self._directory, action.command, read_only=mode == "plan")
        if outcome.exit_code == 0:
            return ToolResult(outcome.output or "[no output]", ok=True)
        ending = f"exit code {outcome.exit_code}"
        if outcome.exit_code is None:
            ending = f"timed out after {self._config.tools.bash.timeout_seconds:g} seconds, and was killed"
        return ToolResult(f"{outcome.output.rstrip()}\n[{ending}]".lstrip("\n"), ok=False)

    def _use_file(self, action: ReadFile | WriteFile | EditFile | AskUser, mode: Mode) -> str:
        if isinstance(action, AskUser):
            raise ToolError("nobody can be asked here")
        try:
            if isinstance(action, ReadFile):
                return files.read_file(self._bounds(), action, self._config.tools.max_output_bytes)
            if mode == "plan":
                raise ToolError("plan mode only reads")
            if isinstance(action, WriteFile):
                return files.write_file(self._bounds(), action)
            return files.edit_file(self._bounds(), action)
        except OSError as error:
            raise ToolError(f"{action.path}: {error.strerror}") from None
