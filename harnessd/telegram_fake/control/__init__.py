"""The Varlink interface io.harnessd.TelegramFake."""

from asyncvarlink import VarlinkInterface

from harnessd.telegram_fake.control.acting import Acting
from harnessd.telegram_fake.control.arranging import Arranging
from harnessd.telegram_fake.control.looking import Looking


class TelegramFakeInterface(Looking, Acting, Arranging, VarlinkInterface, name="io.harnessd.TelegramFake"):
    """The user's side of the fake Telegram, its timeline and its faults."""
