"""An MCP call beside the SDK's own, on the reference server.

A turn makes both, through the real gate and database: ours, and one of a tool that only hands it to the SDK's client.
So both meet a server that has rested as long. The time within each tool is set apart from that around it.
"""

import asyncio
import io
import json
import statistics
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import closing, contextmanager, redirect_stderr
from functools import partial
from typing import Any, cast

import uvloop
from mcp import Client, StdioServerParameters

from bench.report import Row
from harnessd.agent.runtime import RunningTurn, Runtime
from harnessd.agent.tools import Action, Tool, ToolResult, ToolSpec, Verdict
from harnessd.conductor import turn_wiring
from harnessd.conductor.engine.engine import Engine
from harnessd.conductor.engine.origin import Audience, Origin
from harnessd.config import load_config
from harnessd.config.tools import Mode
from harnessd.downloads.shell import SandboxWithDownloads
from harnessd.errors import HarnessError
from harnessd.mcp_servers.tools import Servers
from harnessd.store import conversations, open_database
from harnessd.testing.harness import TemporaryHarness
from tests.real import mcp_servers
from tests.real.claude_code.program import only_loopback

_PORT = 3001  # in a network namespace of its own
_WORK: dict[str, tuple[str, dict[str, Any], int]] = {
    "echo": ("echo", {"message": "hello"}, 300),
    "echo of 200 KB": ("echo", {"message": "some words " * 18_000}, 150),
    "50 ms of work": ("trigger-long-running-operation", {"duration": 0.05, "steps": 1}, 20),
}


def run() -> Iterator[Row]:
    program = mcp_servers.install("everything")
    with only_loopback(), mcp_servers.over_http("everything", _PORT):
        url = f"http://127.0.0.1:{_PORT}/mcp"
        local = StdioServerParameters(command=str(program))
        yield from uvloop.run(_calls("stdio", {"command": [program]}, local))
        yield from uvloop.run(_calls("HTTP", {"url": url}, url))


class _Timed:
    """A tool and its action, which add up the time that they take."""

    def __init__(self, tool: Tool) -> None:
        self._tool, self.spec, self.ms = tool, tool.spec, 0.0

    def parse(self, arguments: str) -> "_Timed":
        with self._counted():
            self._action = cast("Action", self._tool.parse(arguments))
            self.text, self.scope = self._action.text, self._action.scope
        return self

    def judge(self, mode: Mode) -> Verdict:
        with self._counted():
            return self._action.judge(mode)

    async def run(self, mode: Mode) -> ToolResult:
        with self._counted():
            return await self._action.run(mode)

    @contextmanager
    def _counted(self) -> Iterator[None]:
        began = time.perf_counter()
        yield
        self.ms += (time.perf_counter() - began) * 1000


class _ThroughSdk:
    """Does nothing but the SDK's call, and leaves records of the same size as ours."""

    spec = ToolSpec("sdk", "", {})

    def __init__(self, call: Callable[[], Awaitable[object]], result: ToolResult) -> None:
        self._call, self._result = call, result

    def parse(self, arguments: str) -> "_ThroughSdk":
        self.text = self.scope = arguments
        return self

    def judge(self, mode: Mode) -> Verdict:
        return Verdict("allow", "it is the peer")

    async def run(self, mode: Mode) -> ToolResult:
        await self._call()
        return self._result


class _Timing(Runtime):
    """Takes a turn in place of a model, so that calls pass the real gate and database."""

    label = "timing"

    def __init__(self, transport: str, sdk: Client) -> None:
        self._transport = transport
        self._sdk = sdk
        self.rows: list[Row] = []
        self.servers: Servers

    async def check(self) -> list[str | HarnessError]:
        return []

    async def close(self) -> None:
        return

    async def run(self, turn: RunningTurn) -> str:
        for label in _WORK:
            await self._measure(turn, label)
        return "Done."

    async def _measure(self, turn: RunningTurn, label: str) -> None:
        name, arguments, samples = _WORK[label]
        public, text = f"everything__{name}", json.dumps(arguments)
        tool = await (await self.servers.tools_for(turn)).find(public)
        assert tool
        result = await turn.tools.call(label, public, text)
        sdk = _ThroughSdk(partial(self._sdk.call_tool, name, arguments), result)
        timed = {public: _Timed(tool), "sdk": _Timed(sdk)}
        turn.tools.offered = timed

        async def call(name: str) -> tuple[float, float]:
            timed[name].ms, began = 0, time.perf_counter()
            assert (await turn.tools.call(str(began), name, text)).ok
            return timed[name].ms, (time.perf_counter() - began) * 1000

        rounds = [(*await call(public), *await call("sdk")) for _ in range(samples)]
        ours, whole, peer, peers_whole = map(statistics.median, zip(*rounds, strict=True))
        label = f"{self._transport}, {label}"
        self.rows += [
            Row(label, ours, "ms", peer, "the SDK", at_most=1.2),
            Row(f"{label}, the whole call", whole, "ms", peers_whole, "the SDK as a tool", at_most=1.2),
            Row(f"{label}, what any tool's call costs", peers_whole - peer, "ms"),
        ]


async def _calls(transport: str, settings: dict[str, object], peer: str | StdioServerParameters) -> list[Row]:
    with TemporaryHarness() as harness, redirect_stderr(io.StringIO()):
        harness.configure(
            state_dir="state",
            runtime_dir="run",
            models={"tiers": {"standard": "none"}},
            mcp={"everything": settings | {"allow": ["*"]}},
        )
        config = load_config(harness.config_path)
        with closing(open_database(config.database_path)) as db:
            async with Client(peer) as sdk:
                runtime = _Timing(transport, sdk)
                runtime.servers = Servers(config)
                origins = {"once": Origin(config, db)}
                engine = Engine(
                    config,
                    db,
                    runtime,
                    SandboxWithDownloads,
                    turn_wiring.common_tools,
                    origins,
                    Audience(),
                    [runtime.servers],
                )
                async with db.write() as connection:
                    conversation = conversations.ensure(connection, "bench", "auto")
                    turn = engine.queue.add(
                        connection, conversation, origin="once", participant="bench", mode="auto", prompt="Go"
                    )
                    attempt = engine.claim(connection, turn.id)
                assert attempt
                await asyncio.wait([engine.start(attempt)])
                await engine.stop(0)
                assert not attempt.error, attempt.error
    return runtime.rows
