"""Finding turns and events through the control socket, among a million of each and among ten thousand."""

import statistics
import time
from collections.abc import Iterator
from typing import Any

from bench.report import Row
from harnessd.store.migrate import migrate
from harnessd.testing.harness import TemporaryHarness
from tests.conductor.history import fill

_MANY, _FEW = 1_000_000, 10_000
_SAMPLES = 15
_QUERIES: dict[str, tuple[str, dict[str, Any]]] = {
    "the newest turns": ("Turns", {}),
    "a page of the oldest turns": ("Turns", {"before": 100}),
    "the turns of one old issue": ("Turns", {"subject": "acme/site#17"}),
    "the events of one old issue": ("Events", {"subject": "acme/site#17"}),
    "a repository's oldest events": ("Events", {"subject": "acme/site", "before": 1000}),
    "failed turns with a common word": ("Turns", {"subject": "exporter", "states": ["failed"]}),
    "unfinished turns": ("Turns", {"states": ["queued", "running", "waiting"]}),
    "worst case: two common words that never meet": ("Turns", {"subject": "importer exporter"}),
    "the figures above the lists": ("Status", {}),
}


def run() -> Iterator[Row]:
    with TemporaryHarness() as many, TemporaryHarness() as few:
        for harness, count in ((many, _MANY), (few, _FEW)):
            migrate(harness.database_path)
            fill(harness.database_path, count)
            harness.start("conductor")
        for name, (method, parameters) in _QUERIES.items():
            ours, peer = (_milliseconds(harness, method, parameters) for harness in (many, few))
            yield Row(name, ours, "ms", peer, "among 10,000", at_most=None if "worst" in name else 2)


def _milliseconds(harness: TemporaryHarness, method: str, parameters: dict[str, Any]) -> float:
    times = []
    for _ in range(_SAMPLES):
        began = time.perf_counter()
        harness.conductor.call(method, **parameters)
        times.append(time.perf_counter() - began)
    return 1000 * statistics.median(times)
