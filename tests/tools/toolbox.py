"""The common tools of one directory, used without a turn."""

from types import SimpleNamespace

from harnessd.agent.tools import ToolResult
from harnessd.agent.workspace import Workspace
from harnessd.conductor.wiring import common_tools
from harnessd.config import clean
from harnessd.errors import HarnessError


class Toolbox:
    def __init__(self, config, directory):
        self.workspace = Workspace.of(config, directory)
        self.tools = {
            tool.spec.name: tool for tool in common_tools(SimpleNamespace(workspace=self.workspace))
        }

    def action(self, arguments):
        return next(tool for tool in self.tools.values() if tool.arguments is type(arguments)).act(arguments)

    def judge(self, arguments, mode):
        return self.action(arguments).judge(mode)

    async def run(self, arguments, mode):
        try:
            result = await self.action(arguments).run(mode)
        except HarnessError as error:
            result = ToolResult(f"Error: {error}", ok=False)
        return ToolResult(clean(result.text), result.ok)
