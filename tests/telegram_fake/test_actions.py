"""Each action is defined once, and reaches the control socket, harnessctl and the kit from there."""

import pytest

from harnessd.ctl.client import Refused
from harnessd.harnessctl.main import build_parser
from harnessd.telegram_fake.control import TelegramFakeInterface
from harnessd.telegram_fake.user.actions import all_actions
from harnessd.testing.kit import FakeTelegram
from scripts import actions


def test_the_generated_files_are_current():
    stale = [path.name for path, text in actions.files().items() if path.read_text() != text]
    assert stale == [], "run: python -m scripts.actions"


def test_every_action_is_a_call_a_command_and_a_method():
    calls, commands = TelegramFakeInterface.render_interface_description(), build_parser().format_help()
    for action in all_actions():
        assert f"method {action.method}(" in calls
        assert f"\n  {action.command} " in commands
        assert callable(getattr(FakeTelegram, action.function.__name__))


def test_a_wrong_choice_is_refused_with_the_right_ones(user):
    with pytest.raises(Refused, match=r"'club' is no type.*group, supergroup, channel, forum"):
        user.CreateChat(type="club")


def test_switches_and_renamed_options_reach_their_parameters(fake, bot):
    assert fake.ctl("bot", "--privacy", "off", "--inline", "on")[0]["privacy"] is False
    (changed,) = fake.ctl("user", "--chat", 7, "--language", "de")
    assert (changed["id"], changed["language_code"]) == (7, "de")
    fake.ctl("throttle", "on")
    assert fake.fake.call("Info")["throttle"]
    fake.ctl("block")
    fake.ctl("unblock")
    assert [event["new_chat_member"]["status"] for event in bot.heard("my_chat_member")] == [
        "kicked",
        "member",
    ]
