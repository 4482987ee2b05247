import pytest

from tests.kit.support import BOTS, assert_bot_holds_the_conversation
from tests.real.programs import npm


@pytest.mark.parametrize("transport", ["polling", "webhook"])
def test_a_grammy_bot_needs_only_the_base_url(telegram_fake, harness, transport):
    modules = npm("grammy", "grammy@1") / "node_modules"
    address = harness.reserve_address() if transport == "webhook" else None
    command = ["node", BOTS / "with_grammy.cjs"]
    assert_bot_holds_the_conversation(telegram_fake, command, address, {"NODE_PATH": str(modules)})
