"""Claude's tool calls, carried out by our own tools behind our own gate.

What Claude then runs in its pane only shows it the result: it prints a command's output, or works on a copy.
"""

import asyncio
import json
import os
from typing import Any

import msgspec
from msgspec import Struct

from harnessd.conductor.engine.context import TurnContext
from harnessd.conductor.engine.tool_use import ToolUses
from harnessd.config import redact
from harnessd.errors import HarnessError
from harnessd.runtimes.claude.folders import PANE_BOX, Folders
from harnessd.runtimes.claude.hooks import Call
from harnessd.runtimes.claude.launch import write_private
from harnessd.sandbox.bounds import Bounds, open_beneath, within
from harnessd.sandbox.output import Output
from harnessd.store import history
from harnessd.tools import files
from harnessd.tools.actions import ToolError, parse_action
from harnessd.tools.toolbox import ToolResult

FILE_TOOLS = {"Read": "read_file", "Write": "write_file", "Edit": "edit_file"}
_OUR_TOOLS = {"Bash": "bash", **FILE_TOOLS}
_OUR_ARGUMENTS = {"file_path": "path", "old_string": "old", "new_string": "new"}
# Past 30,000 characters, Claude shows its model only the start, and a file that it may not read.
_MAX_RESULT_BYTES = 29_900


class Refused(Exception):
    """Claude does not make the call, and its model is told this instead."""


class _Option(Struct):
    label: str
    description: str = ""


class _Question(Struct):
    question: str
    options: list[_Option] = []


class Calls:
    def __init__(self, context: TurnContext, tools: ToolUses, folders: Folders) -> None:
        self._context = context
        self._tools = tools
        self._folders = folders
        self._unfinished: list[str] = []

    async def prepare(self, call: Call) -> dict[str, Any]:
        """The arguments with which Claude may make the call. Raises Refused."""
        match call.tool:
            case "Bash":
                return self._printing(call, await self._run(call, tolerated="failed"))
            case "Read":
                await self._copy_in(call)
            case "Write" | "Edit":
                await self._run(call)
            case "AskUserQuestion":
                return {**call.arguments, "answers": await self._answers(call)}
            case "ExitPlanMode":
                raise Refused("Give the plan as your reply instead.")
            case _:
                text = json.dumps(call.arguments, ensure_ascii=False)
                if refusal := await self._tools.authorize_unknown(call.id, call.tool, text):
                    raise Refused(refusal)
                self._unfinished.append(call.id)
        return call.arguments

    async def carry_out(self, call: Call) -> str:
        """The result of a call that Claude itself will not make. One that has begun is never repeated."""
        if call.tool in _OUR_TOOLS:
            return await self._tools.call(call.id, *_ours(call))
        try:
            if call.tool == "AskUserQuestion":
                return "\n".join(f"{asked} {answer}" for asked, answer in (await self._answers(call)).items())
            await self.prepare(call)
        except Refused as refusal:
            return str(refusal)
        return "It was approved, but not run. Call it again."

    def end_batch(self) -> None:
        while self._unfinished:
            self._tools.finish(self._unfinished.pop(), ToolResult("Run by Claude Code", ok=True))
        for result in self._folders.box.glob("result-*"):
            result.unlink()

    async def _run(self, call: Call, tolerated: str = "done") -> str:
        result = await self.carry_out(call)
        with self._context.around.db.read() as connection:
            use = history.tool_use(connection, self._context.turn.id, call.id)
        if use is None or use.state not in ("done", tolerated):
            raise Refused(result)
        return result

    def _printing(self, call: Call, result: str) -> dict[str, Any]:
        shown = Output(_MAX_RESULT_BYTES)
        shown.add(result.encode())
        name = write_private(self._folders.box / f"result-{os.urandom(8).hex()}", shown.text()).name
        return {
            "command": f"cat {PANE_BOX}/{name}",
            "description": str(call.arguments.get("description", "")),
        }

    async def _copy_in(self, call: Call) -> None:
        path = call.arguments.get("file_path")
        try:
            action = parse_action("read_file", json.dumps({"path": path}))
        except ToolError as error:
            raise Refused(str(error)) from None
        if refusal := await self._tools.authorize(call.id, "read_file", action):
            raise Refused(refusal)
        try:
            size = await asyncio.to_thread(self._copy, str(path))
        except (HarnessError, OSError) as error:
            problem = f"{path}: {error.strerror}" if isinstance(error, OSError) else error
            raise Refused(self._tools.finish(call.id, ToolResult(f"Error: {problem}", ok=False))) from None
        self._tools.finish(call.id, ToolResult(f"Read {size} bytes", ok=True))

    def _copy(self, name: str) -> int:
        bounds = Bounds(self._context.around.config, self._context.directory)
        content = redact(files.load(bounds, name).decode(errors="surrogateescape")).encode(
            errors="surrogateescape"
        )
        root = str(self._folders.copies)
        path = os.path.normpath(
            os.path.join(root, os.path.relpath(os.path.join(bounds.root, name), bounds.root))
        )
        if not within(path, root):
            raise ToolError(f"name the file by its path under {bounds.root}")
        os.close(open_beneath(root, os.path.dirname(path), os.O_PATH, make=0o700))
        with open(open_beneath(root, path, os.O_RDWR | os.O_CREAT), "r+b") as copy:
            if copy.read() != content:  # Claude goes by the time stamp
                copy.seek(0)
                copy.truncate()
                copy.write(content)
        return len(content)

    async def _answers(self, call: Call) -> dict[str, str]:
        try:
            questions = msgspec.convert(call.arguments.get("questions"), list[_Question])
        except msgspec.ValidationError as error:
            raise Refused(f"The questions cannot be read: {error}") from None
        answers = {}
        for number, asked in enumerate(questions):
            notes = [
                f"{option.label}: {option.description}" for option in asked.options if option.description
            ]
            text, labels = "\n".join([asked.question, *notes]), [option.label for option in asked.options]
            answers[asked.question] = await self._tools.ask(f"{call.id}.{number}", text, labels)
        return answers


def _ours(call: Call) -> tuple[str, str]:
    arguments = {_OUR_ARGUMENTS.get(name, name): value for name, value in call.arguments.items()}
    return _OUR_TOOLS[call.tool], json.dumps(arguments)
