"""The little that is read from the screen: dialogs and the draft, which no hook reports."""

import re

from harnessd.runtimes.claude.tmux import DOWN, ENTER, UP

_CURSOR = re.compile(r"^[ │]*[❯>] ")
_INPUT_BOX = re.compile(r"^[─╭]─{20}.*\n│? ?[❯>]", re.MULTILINE)
_KEY_HINT = re.compile(
    r"(enter|esc) to (confirm|continue|select|cancel|exit|go back)|press (enter|any key)|\by/n\b|❯ \d\.",
    re.IGNORECASE,
)
_TRUST_QUESTION = re.compile(r"trust (this folder|the files in this folder)", re.IGNORECASE)
_TRUST_ROW = re.compile(r"Yes, (I trust this folder|proceed|continue)")
_EXCERPT_LINES = 15
_DRAFT_END = 40


def is_dialog(screen: str) -> bool:
    """A dialog takes the place of the input box, so no text in the conversation can pass for one."""
    return not _INPUT_BOX.search(screen) and bool(_KEY_HINT.search("\n".join(_lines(screen)[-8:])))


def holds_draft(screen: str, message: str) -> bool:
    """Whether the input box, which lies above the last rule, ends as the message does."""
    above, _, _ = screen.rpartition("\n" + "─" * 20)
    ending = "".join(message[-_DRAFT_END:].split())
    return bool(ending) and "".join(above.split()).endswith(ending) and not is_dialog(screen)


def key_towards_yes(screen: str) -> str | None:
    """The next key for the trust dialog. Enter comes only once the cursor is seen on the right row."""
    lines = _lines(screen)
    wanted = [number for number, line in enumerate(lines) if _TRUST_ROW.search(line)]
    cursor = [number for number, line in enumerate(lines) if _CURSOR.match(line)]
    if _INPUT_BOX.search(screen) or not (_TRUST_QUESTION.search(screen) and wanted and cursor):
        return None
    return ENTER if cursor[-1] == wanted[-1] else DOWN if cursor[-1] < wanted[-1] else UP


def excerpt(screen: str) -> str:
    return "\n".join(line for line in _lines(screen)[-_EXCERPT_LINES:] if line.strip("─╌ "))


def _lines(screen: str) -> list[str]:
    return [line for line in screen.splitlines() if line.strip()]
