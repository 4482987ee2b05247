"""bash: a shell command, judged by the gate and run in the sandbox."""

from functools import partial
from typing import Annotated

from msgspec import Meta, Struct

from harnessd.agent.tools import Tool, ToolError, ToolResult, Verdict
from harnessd.agent.workspace import Workspace
from harnessd.config.tools import Mode
from harnessd.gate.judge import judge_command
from harnessd.sandbox.command import run_command
from harnessd.tools.typed import TypedTool

_DESCRIPTION = (
    "Run a command in a fresh sandboxed shell in the working directory. Only that directory persists; "
    "background processes end with the command. $(...), backticks and (subshells) are denied."
)


class Bash(Struct, frozen=True):
    command: Annotated[str, Meta(min_length=1)]


def tool(workspace: Workspace) -> Tool:
    return TypedTool("bash", _DESCRIPTION, Bash, partial(_Command, workspace))


class _Command:
    def __init__(self, workspace: Workspace, arguments: Bash) -> None:
        self._workspace = workspace
        self.text = self.scope = arguments.command

    def judge(self, mode: Mode) -> Verdict:
        return judge_command(self.text, self._workspace.rules, mode)

    async def run(self, mode: Mode) -> ToolResult:
        if (verdict := self.judge(mode)).decision == "deny":
            raise ToolError(f"denied: {verdict.reason}")
        outcome = await run_command(self._workspace, self.text, read_only=mode == "plan")
        if outcome.exit_code == 0:
            return ToolResult(outcome.output or "[no output]")
        ending = f"exit code {outcome.exit_code}"
        if outcome.exit_code is None:
            ending = f"timed out after {self._workspace.rules.timeout_seconds:g} seconds, and was killed"
        return ToolResult(f"{outcome.output.rstrip()}\n[{ending}]".lstrip("\n"), ok=False)
