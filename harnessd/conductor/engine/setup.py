"""A project's `setup` command, which runs in the turn's sandbox before the model starts."""

from harnessd.agent.runtime import RunningTurn
from harnessd.agent.tools import ToolResult, Verdict
from harnessd.config.tools import Mode
from harnessd.text import without_middle

_SHOWN_CHARACTERS = 2000


async def set_up(turn: RunningTurn) -> str:
    """What to tell the model of it. A failure does not end the turn, since mending it may be the task."""
    command = turn.workspace.setup
    if not command.strip() or turn.mode == "plan":
        return ""
    # Recorded as a call, so that it is in the report and does not run again when the turn resumes.
    result = await turn.tools.perform("setup", "setup", _Setup(turn))
    if result.ok:
        return f"The project's setup command has been run for you: {command}"
    return f"The project's setup command failed: {command}\n{without_middle(result.text, _SHOWN_CHARACTERS)}"


class _Setup:
    def __init__(self, turn: RunningTurn) -> None:
        self._turn = turn
        self.text = self.scope = turn.workspace.setup

    def judge(self, mode: Mode) -> Verdict:
        return Verdict("allow", "the config names it")

    async def run(self, mode: Mode) -> ToolResult:
        outcome = await self._turn.sandbox.run(self.text, timeout=self._turn.workspace.limits.max_seconds)
        ending = f"[exit code {outcome.exit_code}]" if outcome.exit_code else ""
        text = "\n".join(filter(None, (outcome.output.rstrip(), outcome.note, ending)))
        return ToolResult(text, ok=outcome.exit_code == 0)
