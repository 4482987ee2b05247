"""The test kit: play Telegram's users against a bot, and wait for what it does."""

from harnessd.testing.kit.fakes import FakeFactory
from harnessd.testing.kit.telegram import FakeTelegram
from harnessd.testing.kit.user import User
from harnessd.testing.kit.values import Answer, Button, Call, ExpectationFailed, Message, MiniApp

__all__ = [
    "Answer",
    "Button",
    "Call",
    "ExpectationFailed",
    "FakeFactory",
    "FakeTelegram",
    "Message",
    "MiniApp",
    "User",
]
