"""What `harnessd check` has to say about one thing."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from harnessd.config import redact
from harnessd.errors import HarnessError
from harnessd.text import one_line


class Finding(NamedTuple):
    level: Literal["ok", "note", "FAIL"]
    subject: str
    text: str
    exit_code: int = 0

    def __str__(self) -> str:
        return f"{self.level:<5} {self.subject:<17} {one_line(redact(self.text))}"


def ok(subject: str, text: str) -> Finding:
    return Finding("ok", subject, text)


def note(subject: str, text: str) -> Finding:
    """Worth knowing, but perhaps as intended."""
    return Finding("note", subject, text)


def failure(subject: str, problem: HarnessError | str) -> Finding:
    return Finding("FAIL", subject, str(problem), getattr(problem, "exit_code", 1))


def attempt(subject: str, check: Callable[[], str]) -> Finding:
    try:
        return ok(subject, check())
    except HarnessError as error:
        return failure(subject, error)
