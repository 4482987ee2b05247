"""An MCP call beside the SDK's own, on the reference server, and what MCP costs a harness that has none."""

import asyncio
import io
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import closing, redirect_stderr
from functools import partial
from typing import Any, cast

import uvloop
from mcp import Client, StdioServerParameters

from bench.report import Row
from bench.timing import in_turns
from harnessd.agent.runtime import RunningTurn, Runtime
from harnessd.agent.tools import Action
from harnessd.conductor import turn_wiring
from harnessd.conductor.engine.engine import Engine
from harnessd.conductor.engine.origin import Audience, Origin
from harnessd.config import load_config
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
# The conductor's imports and its config. Of all the code for MCP, they must load only that section's module.
_START = """
import resource, sys, time, tracemalloc
began = time.process_time()
from harnessd.conductor import daemon, turn_wiring
from harnessd.config import load_config
turn_wiring.tool_sources(load_config())
spent = time.process_time() - began
loaded = [name for name in sys.modules if "mcp" in name]
assert loaded == ["harnessd.config.mcp"], loaded
resident = int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize()
def load_again():
    del sys.modules[loaded[0]]
    began = time.process_time()
    import harnessd.config.mcp
    return time.process_time() - began
seconds = load_again()
tracemalloc.start()
load_again()
print(100 * seconds / spent, 100 * tracemalloc.get_traced_memory()[1] / resident)
"""


def run() -> Iterator[Row]:
    program = mcp_servers.install("everything")
    with only_loopback(), mcp_servers.over_http("everything", _PORT):
        url = f"http://127.0.0.1:{_PORT}/mcp"
        local = StdioServerParameters(command=str(program))
        yield from uvloop.run(_calls("stdio", {"command": [program]}, local))
        yield from uvloop.run(_calls("HTTP", {"url": url}, url))
    with TemporaryHarness() as harness:
        slower, larger = in_turns(5, partial(_start, harness, 0), partial(_start, harness, 1))
    yield Row("no [mcp]: its share of the conductor's imports", slower, "%", at_most=1)
    yield Row("no [mcp]: its share of their memory", larger, "%", at_most=1)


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

        async def called() -> None:
            assert tool
            action = cast("Action", tool.parse(text))
            assert action.judge("auto").decision == "allow" and (await action.run("auto")).ok

        async def recorded() -> None:
            assert (await turn.tools.call(str(time.monotonic_ns()), public, text)).ok

        async def beside_sdk(way: Callable[[], Awaitable[object]]) -> tuple[float, float]:
            """In pairs, so that both servers get the same calls and the same rest between them."""
            peer = partial(self._sdk.call_tool, name, arguments)
            ours, sdk = zip(*[(await _ms(way), await _ms(peer)) for _ in range(samples)], strict=True)
            return statistics.median(ours), statistics.median(sdk)

        (ours, sdk), (stored, sdk_then) = await beside_sdk(called), await beside_sdk(recorded)
        self.rows += [
            Row(f"{self._transport}, {label}", ours, "ms", sdk, "the SDK", at_most=1.2),
            Row(
                f"{self._transport}, {label}, with its two synced records", stored, "ms", sdk_then, "the SDK"
            ),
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


async def _ms(work: Callable[[], Awaitable[object]]) -> float:
    began = time.perf_counter()
    await work()
    return (time.perf_counter() - began) * 1000


def _start(harness: TemporaryHarness, figure: int) -> float:
    printed = subprocess.check_output([sys.executable, "-c", _START], env=harness.environment)
    return float(printed.split()[figure])
