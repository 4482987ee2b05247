"""What the fake's commands share: who is meant, and how a command becomes a call."""

from __future__ import annotations

import argparse

from harnessd.ctl.client import FAKE, Client, find

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from harnessd.harnessctl.commands import Arguments

    Option = tuple[str, dict[str, Any]]

WAIT_SECONDS = 10.0


def option(name: str, summary: str, **settings: Any) -> Option:
    return name, {"help": summary, **settings}


def switch(name: str, summary: str) -> Option:
    return option(name, summary, action="store_true")


def number(name: str, summary: str, metavar: str = "N", **settings: Any) -> Option:
    return option(name, summary, type=int, metavar=metavar, **settings)


def taking(*options: Option) -> Arguments:
    """A command's own arguments, and those that all the fake's commands have."""

    def add(parser: argparse.ArgumentParser) -> None:
        for name, settings in (*options, *_WHO):
            parser.add_argument(name, **settings)

    return add


def client(args: argparse.Namespace) -> Client:
    return find(FAKE, args.config)


def who(args: argparse.Namespace) -> dict[str, Any]:
    return {"chat": args.chat, "user": args.user, "bot": args.bot}


def _bot_id(text: str) -> int:
    """A whole token will do, and no error repeats it."""
    digits = text.strip().partition(":")[0]
    if not (digits.isascii() and digits.isdigit()):
        raise argparse.ArgumentTypeError(
            "give the bot's id, which is the number before the colon of its token"
        )
    return int(digits)


MESSAGE_ID = number("message_id", "the message", "MESSAGE_ID")
TIMEOUT = option("--timeout", "seconds to wait (default 10)", type=float, default=WAIT_SECONDS, metavar="S")
_WHO = (
    number("--chat", "the chat; negative for a group (default: the user's private chat)", "ID"),
    number("--user", "the user (default 1000)", "ID"),
    option("--bot", "the bot's id (default: the bot that called last)", type=_bot_id, metavar="ID"),
)
