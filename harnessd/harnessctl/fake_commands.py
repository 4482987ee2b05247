"""The commands that look at the fake Telegram and set it up."""

from __future__ import annotations

import argparse
import sys

from harnessd.errors import HarnessError, UsageError
from harnessd.harnessctl import fake_text, fake_user_commands
from harnessd.harnessctl.commands import Commands, show
from harnessd.harnessctl.fake_options import MESSAGE_ID, TIMEOUT, client, number, option, switch, taking, who

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

_ON_OFF = {"on": True, "off": False}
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
_FAULT = (
    option(
        "method",
        "a Bot API method, or * for all but getUpdates; none lists the faults",
        nargs="?",
        metavar="METHOD",
    ),
    number("--delay-ms", "wait this long before the call takes effect"),
    number("--status", "fail with this HTTP status"),
    number("--retry-after", "fail with 429 and this many seconds", "S"),
    option("--description", "the failure's text", metavar="TEXT"),
    option(
        "--drop", "drop the connection before or after the call takes effect", choices=("before", "after")
    ),
    option("--result", "answer with this instead of running the method", metavar="JSON"),
    number("--times", "end the fault after this many calls"),
    switch("--clear", "end the method's faults, or all"),
)
_BOT = (
    option("--username", "its @name"),
    option("--first-name", "its name"),
    option("--privacy", "privacy mode in groups", choices=_ON_OFF),
    option("--inline", "inline mode", choices=_ON_OFF),
    option("--token", "its only token: any other gets 401"),
)
_USER = (
    *(
        option(f"--{name}", f"their {name.replace('-', ' ')}")
        for name in ("first-name", "last-name", "username")
    ),
    option("--language", "their language code"),
    option("--deactivated", "whether the account is deleted", choices=_ON_OFF),
)


def register(commands: Commands) -> None:
    fake_user_commands.register(commands)
    add = commands.add
    add("calls", "the timeline of the bot's calls to the fake", _calls, taking(*_TIMELINE))
    add("watch", "follow the timeline", _watch, taking(_TIMELINE[0], _TIMELINE[3]))
    add("errors", "the calls that the fake refused", _errors, taking(*_TIMELINE))
    add("state", "counts, and the chat as its user sees it", _state, taking(*_STATE))
    add("buttons", "a message's inline buttons", _buttons, taking(MESSAGE_ID))
    add("wait", "block until a bot message shows TEXT", _wait, taking(*_WAIT))
    add("bots", "the bots that the fake knows", _bots, taking())
    add("chats", "the bot's chats", _chats, taking())
    add(
        "download",
        "write a file's bytes to standard output",
        _download,
        taking(option("file_id", "the file")),
    )
    add("fault", "make Telegram slow or fail", _fault, taking(*_FAULT))
    add("bot", "set what BotFather would", _bot, taking(*_BOT))
    add("user", "create or change a user", _user, taking(*_USER))
    add(
        "throttle", "switch flood limits", _throttle, taking(option("position", "on or off", choices=_ON_OFF))
    )
    add("advance", "move the fake's clock", _advance, taking(option("seconds", "how far", type=float)))
    add("reset", "empty the fake, and only the fake", _reset, taking())


def _calls(args: argparse.Namespace, errors: bool = False) -> None:
    show(args, _timeline(args, errors), fake_text.Timeline())


def _errors(args: argparse.Namespace) -> None:
    _calls(args, errors=True)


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
        # A bot that goes on calling must not keep the listing from ending.
        page = fake.call("Calls", since=since, **wanted)
        end = page["seq"]
        yield from page["calls"]
        while page["more"] and page["calls"][-1]["seq"] < end:
            wanted["bot"] = page["bot"]  # another bot may have called since
            page = fake.call("Calls", since=page["calls"][-1]["seq"], **wanted)
            yield from page["calls"]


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


def _download(args: argparse.Namespace) -> None:
    import base64

    if sys.stdout.isatty():
        raise UsageError(
            "a file's bytes are not for a terminal", "Redirect them: harnessctl download ID > FILE"
        )
    sys.stdout.buffer.write(base64.b64decode(client(args).call("Download", file_id=args.file_id)["data"]))


def _fault(args: argparse.Namespace) -> None:
    fake = client(args)
    names = ("delay_ms", "status", "retry_after", "description", "drop", "result", "times")
    settings = {name: getattr(args, name) for name in names}
    if args.clear:
        fake.call("ClearFaults", method=args.method)
    elif args.method:
        reply = fake.call("Fault", method=args.method, chat=args.chat or args.user, bot=args.bot, **settings)
        show(args, [reply["fault"]], fake_text.fields_text)
    elif any(settings.values()):
        raise UsageError("a fault needs a METHOD", "Name one, or '*' for all")
    else:
        show(args, fake.call("Faults")["faults"], fake_text.fields_text)


def _bot(args: argparse.Namespace) -> None:
    modes = {"privacy": _ON_OFF.get(args.privacy), "inline": _ON_OFF.get(args.inline)}
    names = {"username": args.username, "first_name": args.first_name}
    reply = client(args).call("SetBot", bot=args.bot, token=args.token, **names, **modes)
    show(args, [reply["bot"]], fake_text.fields_text)


def _user(args: argparse.Namespace) -> None:
    names = {name: getattr(args, name) for name in ("first_name", "last_name", "username")}
    names |= {"language_code": args.language, "deactivated": _ON_OFF.get(args.deactivated)}
    show(
        args,
        [client(args).call("SetUser", user=args.user or args.chat, **names)["user"]],
        fake_text.fields_text,
    )


def _throttle(args: argparse.Namespace) -> None:
    client(args).call("Throttle", enabled=_ON_OFF[args.position])


def _advance(args: argparse.Namespace) -> None:
    client(args).call("Advance", seconds=args.seconds)


def _reset(args: argparse.Namespace) -> None:
    client(args).call("Reset")
