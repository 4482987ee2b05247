"""The test kit: tests a second through the pytest fixture, and the cost of markup."""

import re
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

from bench.report import Row
from harnessd.telegram_fake.markup import format_text

_TESTS = 200
_SUITE = f"""
import pytest
from tests.kit.support import Api

@pytest.mark.parametrize("number", range({_TESTS}))
def test_round_trip(telegram_fake, number):
    bot = Api(telegram_fake.url)
    telegram_fake.send("ping")
    (update,) = bot.getUpdates()
    bot.say(update["message"]["text"], "Again")
    telegram_fake.expect("ping")
    telegram_fake.tap("Again")
"""
_PLAIN = "The build finished, and all 42 tests passed. "
_HTML = '<b>Done!</b> See <a href="https://example.com/r">the report</a> &amp; run <code>make test</code> '
_MARKDOWN = "*Done\\!* See [the report](https://example.com/r) & run `make test` "


def _tests_per_second() -> float:
    """For a whole pytest run, its start included."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "test_round_trip.py")
        path.write_text(_SUITE)
        command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", str(path)]
        started = time.perf_counter()
        done = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parent.parent)
        seconds = time.perf_counter() - started
    if not re.search(rf"\b{_TESTS} passed", done.stdout):
        raise RuntimeError(done.stdout[-2000:])
    return _TESTS / seconds


def _microseconds(text: str, parse_mode: str) -> float:
    runs = timeit.repeat(lambda: format_text(text, parse_mode), number=100, repeat=7, timer=time.thread_time)
    return min(runs) * 1e4


def run() -> list[Row]:
    rows = [Row("pytest fixture: tests, each on a fresh fake", _tests_per_second(), "tests/s", at_least=40)]
    for mode, line in (("", _PLAIN), ("HTML", _HTML), ("MarkdownV2", _MARKDOWN)):
        for text in (line, line * 90):
            name = f"markup: {mode or 'plain text'}, {len(text):,} characters"
            rows.append(Row(name, _microseconds(text, mode), "µs"))
    return rows
