"""A conductor with no MCP server, schedule, skill or transcription, beside two that have no code for them.

One is today's with the assistant's modules emptied, and one is the first release, which also lacks all else that came
since. They run on the same Python, libraries and config, from compiled files, and take turns.
"""

import compileall
import statistics
import time
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from bench import _without_assistant
from bench.processes import resident_mb
from bench.report import Row
from harnessd.testing.harness import TemporaryHarness
from harnessd.testing.model import ScriptedModel
from tests.real import programs
from tests.real.test_systemd_upkeep import RELEASE, build_release
from tests.service.activation import Activated

_SAMPLES = 15
_SAME = 1.02  # the tools and commands that every chat has are still loaded
_SETTLE_SECONDS = 0.1  # for what a conductor does just after its first answer
_FIGURES = (
    ("start to first answer", "ms"),
    ("resident, idle", "MB"),
    ("start to the end of a first turn", "ms"),
    ("resident, after that turn", "MB"),
)


def run() -> Iterator[Row]:
    with ExitStack() as stack:
        model = stack.enter_context(ScriptedModel(["Done."]))
        sides = [stack.enter_context(TemporaryHarness()) for _ in range(3)]
        codes = (
            _without_assistant.copy(sides[0].root / "code", whole=True),
            _without_assistant.copy(sides[1].root / "code", whole=False),
            _unpacked_release(sides[2].root / "code"),
        )
        for harness, code in zip(sides, codes, strict=True):
            harness.environment["PYTHONPATH"] = str(code)
            harness.configure(llm={"base_url": model.url}, models={"tiers": {"standard": "m"}})
            _first_turn(harness)  # makes the database
        rounds = [[(*_idle(each), *_first_turn(each)) for each in sides] for _ in range(_SAMPLES)]
    for index, (name, unit) in enumerate(_FIGURES):
        ours = statistics.median(each[0][index] for each in rounds)
        # By each round's own ratio, which a drift of the machine's speed does not move.
        without, released = (
            ours * statistics.median(each[side][index] / each[0][index] for each in rounds) for side in (1, 2)
        )
        yield Row(name, ours, unit, without, "without the assistant", at_most=_SAME)
        yield Row(name, ours, unit, released, f"release {RELEASE[:7]}")


def _unpacked_release(folder: Path) -> Path:
    for wheel in programs.cached(f"release-{RELEASE}", build_release).glob("*.whl"):
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(folder)
    compileall.compile_dir(folder, quiet=1)
    return folder


def _idle(harness: TemporaryHarness) -> tuple[float, float]:
    with Activated(harness, "conductor") as activated:
        began = time.perf_counter()
        process = activated.start()
        harness.conductor.call("Status")
        ms = (time.perf_counter() - began) * 1000
        time.sleep(_SETTLE_SECONDS)
        return ms, resident_mb(process.pid)


def _first_turn(harness: TemporaryHarness) -> tuple[float, float]:
    with Activated(harness, "conductor") as activated:
        began = time.perf_counter()
        process = activated.start()
        turn = harness.conductor.call("Say", text="Hello", participant="bench")["turn"]
        *_, last = harness.conductor.stream("WatchTurn", turn=turn, participant="bench")
        ms = (time.perf_counter() - began) * 1000
        assert last["state"] == "done", last
        time.sleep(_SETTLE_SECONDS)
        return ms, resident_mb(process.pid)
