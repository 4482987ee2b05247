import pytest

from harnessd.runtimes.claude.screen import holds_draft, is_dialog, key_towards_yes
from harnessd.runtimes.claude.tmux import DOWN, ENTER, UP

RULE = "─" * 60
NEWER = f"{RULE}\n Trust this folder?\n /srv/site\n {{}} No, exit\n {{}} Yes, I trust this folder\n enter to confirm"
OLDER = (
    "│ Do you trust the files in this folder? │\n│ {} 1. Yes, proceed │\n│ {} 2. No, exit │\nEnter to confirm"
)
SAFETY = "Quick safety check: Is this a project you trust?\n {} 1. Yes, I trust this folder\n {} 2. No, exit"


@pytest.mark.parametrize(
    ("dialog", "on_first_row", "on_second_row"),
    [(NEWER, DOWN, ENTER), (OLDER, ENTER, UP), (SAFETY, ENTER, UP)],
)
def test_enter_is_pressed_only_on_the_row_that_says_yes(dialog, on_first_row, on_second_row):
    assert key_towards_yes(dialog.format("❯", " ")) == on_first_row
    assert key_towards_yes(dialog.format(" ", "❯")) == on_second_row
    assert key_towards_yes(dialog.format(" ", " ")) is None


def test_an_unknown_dialog_gets_no_key():
    dialog = "Share your transcripts?\n ❯ 1. Yes, proceed\n   2. No\nEnter to confirm"
    assert is_dialog(dialog)
    assert key_towards_yes(dialog) is None


def test_a_conversation_that_quotes_a_dialog_is_not_one():
    shown = f"{NEWER.format('❯', ' ')}\n{RULE}\n❯\n{RULE}\n  esc to interrupt"
    assert not is_dialog(shown)
    assert key_towards_yes(shown) is None


@pytest.mark.parametrize(
    ("box", "is_held"),
    [
        ("❯ Привет, fix the\n  flaky test", True),
        ("❯ Привет, fix the", False),
        ("❯", False),
        ("Save and close editor to continue...", False),
    ],
)
def test_a_draft_counts_only_when_its_end_is_in_the_input_box(box, is_held):
    message = "Привет, fix the flaky test "
    assert holds_draft(f"❯ {message}\n{RULE}\n{box}\n{RULE}\n  ? for shortcuts", message) == is_held


def test_a_dialog_below_the_same_words_is_no_draft():
    assert not holds_draft(f"❯ Hello\n{NEWER.format('❯', ' ')}", "Hello ")
