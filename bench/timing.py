"""Medians of repeated measurements."""

import statistics
import time
from collections.abc import Callable


def elapsed_ms(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return (time.perf_counter() - began) * 1000


def median_ms(work: Callable[[], object], samples: int) -> float:
    return statistics.median(elapsed_ms(work) for _ in range(samples))


def in_turns(rounds: int, *measures: Callable[[], float]) -> list[float]:
    """The median of each. They take turns, so that a change in the machine's load meets all alike."""
    results = [[measure() for measure in measures] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*results, strict=True)]
