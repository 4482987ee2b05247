import sys

import pytest

from tests.kit.support import BOTS, assert_bot_holds_the_conversation


@pytest.mark.parametrize("transport", ["polling", "webhook"])
@pytest.mark.parametrize("library", ["ptb", "aiogram", "telebot"])
def test_a_librarys_bot_needs_only_the_base_url(telegram_fake, harness, library, transport):
    address = harness.reserve_address() if transport == "webhook" else None
    assert_bot_holds_the_conversation(telegram_fake, [sys.executable, BOTS / f"with_{library}.py"], address)
