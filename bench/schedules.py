"""What schedules cost a conductor that has none, and how late their runs are queued."""

import statistics
import subprocess
import sys
import time
from collections.abc import Iterator

from bench.report import Row
from harnessd.testing.harness import TemporaryHarness
from harnessd.testing.model import ScriptedModel

_SAMPLES = 3
_OTHERS = 200
# Prints a figure for the whole start, and its share for the schedules' modules and their first look at the store.
_START = """
import sys, time, tracemalloc
from importlib.machinery import SourceFileLoader
if sys.argv[1] == "memory":
    tracemalloc.start()
figure = (lambda: tracemalloc.get_traced_memory()[0] / 2**20) if tracemalloc.is_tracing() else (
    lambda: time.process_time() * 1000)
load, inner, own = SourceFileLoader.exec_module, [0], []
def measured(loader, module):
    inner.append(0)
    began = figure()
    load(loader, module)
    whole = figure() - began
    itself = whole - inner.pop()
    inner[-1] += whole
    if "schedules" in module.__name__:
        own.append(itself)
SourceFileLoader.exec_module = measured
import asyncio
from harnessd.conductor import daemon, wiring
from harnessd.config import load_config
from harnessd.store import Database
async def start():
    conductor = wiring.conductor(config := load_config(), Database(config.database_path))
    conductor.interface.Status()
    began = figure()
    await conductor.parts[-1].look(time.time())
    print(figure(), sum(own) + figure() - began)
asyncio.run(start())
"""


def run() -> Iterator[Row]:
    with ScriptedModel(["Done."]) as model, TemporaryHarness() as harness:
        harness.configure(llm={"base_url": model.url}, models={"tiers": {"standard": "m"}})
        harness.start("conductor")
        harness.stop("conductor")
        for name, unit, samples in (("time", "ms", _SAMPLES), ("memory", "MB", 1)):
            whole, own = map(
                statistics.median, zip(*(_start(harness, name) for _ in range(samples)), strict=True)
            )
            yield Row(
                f"a start with none, {name}", whole, unit, whole - own, "without their code", at_most=1.02
            )
        others = {f"n{n}": {"when": "2190-*-* 08:00 Europe/Berlin", "prompt": "Go"} for n in range(_OTHERS)}
        harness.configure(schedules=others | {"tick": {"when": "*:*:*", "prompt": "Go"}})
        harness.start("conductor")
        time.sleep(8)
        late = [turn["time"] % 1 * 1000 for turn in harness.conductor.call("Turns")["turns"][1:]]
        yield Row(f"from due to queued, beside {_OTHERS} others", statistics.median(late), "ms")


def _start(harness: TemporaryHarness, name: str) -> tuple[float, float]:
    whole, own = subprocess.check_output(
        [sys.executable, "-c", _START, name], env=harness.environment
    ).split()
    return float(whole), float(own)
