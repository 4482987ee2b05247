"""How late a schedule's runs are queued."""

import statistics
import time
from collections.abc import Iterator

from bench.report import Row
from harnessd.testing.harness import TemporaryHarness
from harnessd.testing.model import ScriptedModel

_OTHERS = 200


def run() -> Iterator[Row]:
    with ScriptedModel(["Done."]) as model, TemporaryHarness() as harness:
        harness.configure(llm={"base_url": model.url}, models={"tiers": {"standard": "m"}})
        others = {f"n{n}": {"when": "2190-*-* 08:00 Europe/Berlin", "prompt": "Go"} for n in range(_OTHERS)}
        harness.configure(schedules=others | {"tick": {"when": "*:*:*", "prompt": "Go"}})
        harness.start("conductor")
        time.sleep(8)
        late = [turn["time"] % 1 * 1000 for turn in harness.conductor.call("Turns")["turns"][1:]]
        yield Row(f"from due to queued, beside {_OTHERS} others", statistics.median(late), "ms")
