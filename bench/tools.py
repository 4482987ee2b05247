"""The gate, the sandbox and the file tools, on small and large inputs."""

import asyncio
import statistics
import subprocess
import time
from dataclasses import replace
from pathlib import Path

from bench.report import Row
from bench.timing import median_ms
from harnessd.config import load_config
from harnessd.config.tools import Bash as Policy
from harnessd.gate.judge import judge_command
from harnessd.testing.harness import TemporaryHarness
from harnessd.tools.bash import Bash
from harnessd.tools.files import ReadFile, WriteFile
from tests.tools.toolbox import Toolbox

_ORDINARY = "git log --oneline -n 20 | grep -v 'wip; later' | head -5 2>&1"
_CLOCK = "echo $EPOCHREALTIME"
_BARE_BWRAP = ("bwrap", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--unshare-all")
_SAMPLES = 40


def run() -> list[Row]:
    with TemporaryHarness() as harness:
        harness.configure(state_dir="state", runtime_dir="run", tools={"bash": {"timeout_seconds": 1}})
        directory = harness.root / "project"
        (directory / ".git").mkdir(parents=True)
        toolbox = Toolbox(load_config(harness.config_path), directory)
        return [
            *_gate(),
            *asyncio.run(_start(toolbox)),
            *asyncio.run(_flood(toolbox)),
            *_files(toolbox, directory),
            *asyncio.run(_crowded(toolbox, directory)),
        ]


def _gate() -> list[Row]:
    policy = Policy()

    def judge_ms(command: str, samples: int) -> float:
        # Each is new to the gate, which remembers the last few that it has parsed.
        variants = (f"# {number}\n{command}" for number in range(samples))
        return median_ms(lambda: judge_command(next(variants), policy, "default"), samples)

    script = "cat > module.py <<'END'\n" + "value = compute(first, second)\n" * 2000 + "END"
    short, long = (judge_ms("ls -l src; " * count, 7) / count for count in (200, 2000))
    parse = median_ms(lambda: subprocess.run(["bash", "-nc", _ORDINARY], check=True), _SAMPLES)
    return [
        Row("gate, a pipeline of three", judge_ms(_ORDINARY, 200), "ms", parse, "bash -n"),
        Row("gate, a 62 KB here-document", judge_ms(script, 7), "ms"),
        Row("gate, per command in a list of 2,000", long, "ms", short, "in a list of 200", at_most=1.5),
    ]


async def _start(toolbox: Toolbox) -> list[Row]:
    """The command prints the time at which it began. The three ways take turns, to share any noise."""
    samples = []
    async with toolbox:
        for _ in range(_SAMPLES):
            began = time.time()
            result = await toolbox.run(Bash(_CLOCK), "auto")
            samples.append(((float(result.text) - began) * 1000, _start_ms(*_BARE_BWRAP), _start_ms()))
    ours, bwrap, bash = map(statistics.median, zip(*samples, strict=True))
    name = "approved command to its start"
    return [Row(name, ours, "ms", bwrap, "bare bwrap"), Row(name, ours, "ms", bash, "bash -c")]


def _start_ms(*wrapper: str) -> float:
    began = time.time()
    return (float(subprocess.check_output([*wrapper, "/bin/bash", "-c", _CLOCK], env={})) - began) * 1000


async def _flood(toolbox: Toolbox) -> list[Row]:
    began, cpu = time.perf_counter(), time.process_time()
    await toolbox.run(Bash("yes"), "auto")
    share = (time.process_time() - cpu) / (time.perf_counter() - began)

    task = asyncio.create_task(toolbox.run(Bash("yes"), "auto"))
    delays = []
    while not task.done():
        began = time.perf_counter()
        await asyncio.sleep(0.002)
        delays.append((time.perf_counter() - began - 0.002) * 1000)
    return [
        Row("harness CPU while a command runs yes", share * 100, "%"),
        Row("event loop delay meanwhile, 99th percentile", statistics.quantiles(delays, n=100)[-1], "ms"),
    ]


def _files(toolbox: Toolbox, directory: Path) -> list[Row]:
    (directory / "small").write_text("a line of text\n" * 100)
    (directory / "large").write_text("a line of text\n" * 1_000_000)
    with asyncio.Runner() as runner:

        def run_ms(action: object) -> float:
            return median_ms(lambda: runner.run(toolbox.run(action, "auto")), 15)

        return [
            Row("read_file, 100 lines", run_ms(ReadFile("small")), "ms"),
            Row("read_file, the end of 1,000,000 lines", run_ms(ReadFile("large", offset=999_000)), "ms"),
            Row("write_file, 1 KB, synced", run_ms(WriteFile("new", "x" * 1000)), "ms"),
        ]


async def _crowded(toolbox: Toolbox, directory: Path) -> list[Row]:
    for number in range(20_000):
        (directory / f"file-{number}").touch()
    row = (await _start(toolbox))[0]
    return [replace(row, name=f"{row.name}, among 20,000 files")]
