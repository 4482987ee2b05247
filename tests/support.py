"""Helpers for all tests."""

import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

REPOSITORY = Path(__file__).resolve().parent.parent
SHARED = REPOSITORY.parent / "shared"


def wait_until(condition: Callable[[], Any], what: str = "the condition", timeout: float = 60) -> Any:
    """The first true value of `condition()`."""
    deadline = time.monotonic() + timeout
    pause = 0.002
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(pause)
        pause = min(pause * 1.5, 0.1)
    return value


def shared_cases(name: str) -> list[Any]:
    """The cases of a reference file beside the checkout, or none where there is no such file."""
    path = SHARED / name
    return [json.loads(line) for line in path.read_bytes().splitlines() if line] if path.exists() else []
