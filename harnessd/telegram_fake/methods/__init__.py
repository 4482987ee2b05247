"""The Bot API's methods. Importing a module here registers those that it emulates."""

from harnessd.telegram_fake.methods import (  # noqa: F401
    chats,
    editing,
    forwarding,
    inline,
    invites,
    media,
    members,
    messages,
    payments,
    polls,
    profile,
    topics,
    updates,
)
from harnessd.telegram_fake.methods.call import METHODS, Call, Method, register
from harnessd.telegram_fake.methods.unemulated import UNEMULATED

for _name in UNEMULATED:
    register(_name, None)

__all__ = ["METHODS", "Call", "Method"]
