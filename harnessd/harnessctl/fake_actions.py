"""The commands that act on the fake Telegram.

They come from actions.json, which `python -m scripts.actions` writes from the fake's definitions, as importing
the fake would be slow. Only aliases, and commands that do more than make one call, are written here.
"""

from __future__ import annotations

import argparse
import json
import os
import sys

from harnessd.errors import HarnessError, UsageError
from harnessd.harnessctl.commands import Commands, show
from harnessd.harnessctl.fake_options import TIMEOUT, client, option, switch, taking, who
from harnessd.harnessctl.fake_text import fields_text, sent_text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from harnessd.harnessctl.fake_options import Option

TABLE = os.path.join(os.path.dirname(__file__), "actions.json")
_MAX_FILE_BYTES = 50 << 20
_WAITING = (switch("--wait", "print the bot's answer; exit 1 if none comes"), TIMEOUT)


def _json(text: str) -> Any:
    try:
        return json.loads((sys.stdin.read() if text == "-" else text).removeprefix("\ufeff"))
    except (ValueError, RecursionError) as error:
        raise argparse.ArgumentTypeError(f"not JSON: {error}") from None


def _encoded(path: str) -> str:
    import base64

    try:
        with open(path, "rb") as file:
            data = file.read(_MAX_FILE_BYTES + 1)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    if len(data) > _MAX_FILE_BYTES:
        raise UsageError(f"{path} is over 50 MB")
    return base64.b64encode(data).decode()


_TYPES: dict[str | None, Callable[[str], Any]] = {"int": int, "float": float, "json": _json, "file": str}


class _Action:
    def __init__(self, row: dict[str, Any]) -> None:
        self.row = row

    def options(self) -> list[Option]:
        options = [
            (name, settings | {"type": _TYPES[settings["type"]]} if "type" in settings else settings)
            for name, settings in self.row["arguments"].items()
        ]
        return [*options, *_WAITING] if self.row["is_answered"] else options

    def __call__(self, args: argparse.Namespace, /, **overrides: Any) -> None:
        fake, given = client(args), who(args)
        # To an action that takes only a chat or only a user, either option names the private chat's owner.
        if len({"chat", "user"} & {*self.row["who"]}) == 1:
            given |= {"chat": args.chat or args.user, "user": args.user or args.chat}
        parameters = {name: given[name] for name in self.row["who"]}
        for name, settings in self.row["arguments"].items():
            key = settings.get("dest", name)
            value = getattr(args, key)
            if settings.get("nargs") == "+":
                value = " ".join(value)
            elif value and settings.get("type") == "file":
                value = _encoded(value)
            parameters[key] = value == "on" if value and settings.get("choices") == ["on", "off"] else value
        reply = fake.call(self.row["method"], **parameters | overrides)
        if getattr(args, "wait", False):
            reply["answer"] = fake.call("Answer", query_id=reply["query_id"], timeout=args.timeout)["answer"]
            if reply["answer"] is None:
                raise HarnessError(
                    f"the bot did not answer query {reply['query_id']} within {args.timeout:g} s"
                )
        if "update_id" in reply:
            show(args, [reply], sent_text)
        else:
            show(args, [value for value in reply.values() if isinstance(value, dict)], fields_text)


_GROUPS = {
    "write": "msg cmd inject tap press edit delete forward react send-file",
    "scene": "advance bot clear-faults fault game map-webhook register-file reset throttle update user",
}


def register(commands: Commands) -> None:
    with open(TABLE, "rb") as file:
        actions = {name: _Action(row) for name, row in json.load(file).items()}

    def add(name: str, base: str, run: Callable[..., None], summary: str = "", *own: Option) -> None:
        """A command with the arguments of the action `base`. Its `own` come first, and replace their namesakes."""
        action = actions[base]

        def arguments(parser: argparse.ArgumentParser) -> None:
            taking(*own, *(each for each in action.options() if each[0] not in dict(own)))(parser)

        commands.group(next((job for job, names in _GROUPS.items() if name in names.split()), "other"))
        commands.add(name, summary or action.row["summary"], lambda args: run(action, args), arguments)

    for name in actions:
        add(name, name, _Action.__call__)
    add("msg", "inject", _Action.__call__)
    add("cmd", "inject", _command, "the user sends a command; the slash is added")
    add("unblock", "block", lambda block, args: block(args, blocked=False), "the user unblocks the bot")
    add(
        "send-file",
        "send-file",
        _send_files,
        "",
        option("paths", "the file; several make an album", metavar="FILE", nargs="+"),
    )
    add(
        "pay",
        "pay",
        _pay,
        "",
        option("invoice", "the invoice's message id, or its link", metavar="MESSAGE_ID_OR_LINK"),
    )
    method = option(
        "method",
        "a Bot API method, or * for all but getUpdates; none lists the faults",
        nargs="?",
        metavar="METHOD",
    )
    add("fault", "fault", _fault, "", method, switch("--clear", "end the method's faults, or all"))


def _command(send: _Action, args: argparse.Namespace) -> None:
    send(args, text="/" + " ".join(args.text).lstrip().removeprefix("/"))


def _pay(pay: _Action, args: argparse.Namespace) -> None:
    is_message = args.invoice.isascii() and args.invoice.isdigit()
    pay(args, **{"message_id": int(args.invoice)} if is_message else {"link": args.invoice})


def _fault(fault: _Action, args: argparse.Namespace) -> None:
    if args.clear:
        client(args).call("ClearFaults", method=args.method)
    elif args.method:
        fault(args)
    elif any(getattr(args, settings.get("dest", name)) for name, settings in fault.options()):
        raise UsageError("a fault needs a METHOD", "Name one, or '*' for all")
    else:
        show(args, client(args).call("Faults")["faults"], fields_text)


def _send_files(send_file: _Action, args: argparse.Namespace) -> None:
    album = str(int.from_bytes(os.urandom(7))) if len(args.paths) > 1 else None
    files = [(os.path.basename(path), _encoded(path)) for path in args.paths]
    for index, (name, data) in enumerate(files):
        send_file(args, data=data, name=name, caption=None if index else args.caption, album=album)
