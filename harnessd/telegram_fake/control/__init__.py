"""The Varlink interface io.harnessd.TelegramFake."""

from asyncvarlink import VarlinkInterface

from harnessd.telegram_fake.control.acting import serve
from harnessd.telegram_fake.control.looking import Looking
from harnessd.telegram_fake.user.actions import all_actions


class TelegramFakeInterface(Looking, VarlinkInterface, name="io.harnessd.TelegramFake"):
    """The user's side of the fake Telegram, its timeline and its faults."""


for _action in all_actions():
    assert not hasattr(TelegramFakeInterface, _action.method), f"{_action.method} is defined twice"
    setattr(TelegramFakeInterface, _action.method, serve(_action))
