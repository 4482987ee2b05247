"""`harnessctl`, but its guards read the time from the file named first, while there is such a file."""

import runpy
import sys
import time
from pathlib import Path
from types import SimpleNamespace

from harnessd.tui import widgets


def monotonic():
    try:
        return float(clock.read_text())
    except FileNotFoundError:
        return time.monotonic()


if __name__ == "__main__":
    clock = Path(sys.argv.pop(1))
    widgets.time = SimpleNamespace(monotonic=monotonic)
    runpy.run_module("harnessd.harnessctl", run_name="__main__")
