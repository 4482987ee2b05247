"""The commands that look at the fake Telegram and set it up."""

from __future__ import annotations

import argparse
import sys

from harnessd.ctl.client import calls_since
from harnessd.errors import HarnessError, UsageError
from harnessd.harnessctl import fake_actions, fake_text
from harnessd.harnessctl.commands import Commands, show
from harnessd.harnessctl.fake_options import MESSAGE_ID, TIMEOUT, client, number, option, switch, taking, who

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

_TIMELINE = (
    number("since", "show calls after this sequence number", "SINCE", nargs="?"),
    switch("--follow", "go on printing calls as they come"),
    number("--limit", "show only the newest N"),
    switch("--all-bots", "show every bot's calls"),
)
_STATE = (number("--limit", "show the newest N messages (default 1000)"),)
_WAIT = (
    option("text", "a part of the text", metavar="TEXT"),
    TIMEOUT,
    number("--after", "only later messages", "ID"),
)


def register(commands: Commands) -> None:
    fake_actions.register(commands)
    commands.group("see")
    add = commands.add
    add("calls", "the timeline of the bot's calls to the fake", _calls, taking(*_TIMELINE))
    add("watch", "follow the timeline", _watch, taking(_TIMELINE[0], _TIMELINE[3]))
    add("errors", "the calls that the fake refused", lambda args: _calls(args, True), taking(*_TIMELINE))
    add("state", "counts, and the chat as its user sees it", _state, taking(*_STATE))
    add("buttons", "a message's inline buttons", _buttons, taking(MESSAGE_ID))
    add("wait", "block until a bot message shows TEXT", _wait, taking(*_WAIT))
    add("bots", "the bots that the fake knows", _bots, taking())
    add("chats", "the bot's chats", _chats, taking())
    add("profile", "a user's bio, gifts, music and stories", _profile, taking())
    add("download", "print a file's bytes", _download, taking(option("file_id", "the file")))


def _calls(args: argparse.Namespace, errors: bool = False) -> None:
    show(args, _timeline(args, errors), fake_text.Timeline())


def _watch(args: argparse.Namespace) -> None:
    args.follow, args.limit = True, 20 if args.since is None else None
    _calls(args)


def _timeline(args: argparse.Namespace, errors: bool) -> Iterator[dict[str, Any]]:
    fake, since = client(args), args.since or 0
    wanted = {"errors": errors, "all_bots": args.all_bots, "chat": args.chat or args.user, "bot": args.bot}
    if args.limit is not None:
        page = fake.call("Calls", since=since, limit=args.limit, newest=True, **wanted)
        yield from page["calls"]
        since = page["seq"]
    if args.follow:
        for page in fake.stream("Follow", since=since, **wanted):
            yield from page["calls"]
    elif args.limit is None:
        yield from calls_since(fake, since, **wanted)


def _state(args: argparse.Namespace) -> None:
    show(args, [client(args).call("State", limit=args.limit, **who(args))], fake_text.state_text)


def _buttons(args: argparse.Namespace) -> None:
    buttons = client(args).call("Buttons", message_id=args.message_id, **who(args))["buttons"]
    show(args, buttons, fake_text.button_text)


def _wait(args: argparse.Namespace) -> None:
    timeout = min(args.timeout, 1e9) if args.timeout >= 0 else 0
    reply = client(args).call("Wait", text=args.text, timeout=timeout, after=args.after, **who(args))
    if not reply.get("message"):
        raise HarnessError(
            f"no bot message showed {args.text!r} within {timeout:g} s", "See: harnessctl state"
        )
    show(args, [reply["message"]], fake_text.message_text)


def _bots(args: argparse.Namespace) -> None:
    show(args, client(args).call("Info")["bots"], fake_text.fields_text)


def _chats(args: argparse.Namespace) -> None:
    show(args, client(args).call("Chats", bot=args.bot)["chats"], fake_text.fields_text)


def _profile(args: argparse.Namespace) -> None:
    show(args, [client(args).call("Profile", user=args.user)["profile"]], fake_text.fields_text)


def _download(args: argparse.Namespace) -> None:
    import base64

    if sys.stdout.isatty():
        raise UsageError(
            "a file's bytes are not for a terminal", "Redirect them: harnessctl download ID > FILE"
        )
    sys.stdout.buffer.write(base64.b64decode(client(args).call("Download", file_id=args.file_id)["data"]))
