"""The commands by which a user of the fake Telegram acts."""

from __future__ import annotations

import argparse
import os

from harnessd.errors import HarnessError, UsageError
from harnessd.harnessctl.commands import Commands, show
from harnessd.harnessctl.fake_options import MESSAGE_ID, TIMEOUT, client, number, option, switch, taking, who
from harnessd.harnessctl.fake_text import sent_text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from harnessd.harnessctl.commands import Handler
    from harnessd.harnessctl.fake_options import Option

_MAX_FILE_BYTES = 50 << 20
_FILE_KINDS = ("document", "photo", "video", "audio", "voice", "video_note", "animation", "sticker")
_STATUSES = ("member", "administrator", "restricted", "left", "kicked")

_TEXT = option("text", "the text", metavar="TEXT", nargs="+")
_PARSE_MODE = option("--parse-mode", "format the text by HTML, MarkdownV2 or Markdown", metavar="MODE")
_PLACE = (number("--reply-to", "answer this message", "ID"), number("--thread", "the forum topic", "ID"))
_AWAIT = (switch("--wait", "print the bot's answer; exit 1 if none comes"), TIMEOUT)
_FILE = (
    option("paths", "the file; several make an album", metavar="FILE", nargs="+"),
    option("--kind", "how to send it (default document)", choices=_FILE_KINDS),
    option("--caption", "the caption", metavar="TEXT"),
    *_PLACE,
)
_PAY = (
    option("invoice", "the invoice's message id, or its link", metavar="MESSAGE_ID_OR_LINK"),
    option("--shipping-option", "the option's id (default: the first)", metavar="ID"),
    number("--tip", "in the currency's smallest unit"),
    *_AWAIT,
)
# Commands whose arguments are the parameters of their call: the call, the summary, the arguments.
_PLAIN: dict[str, tuple[str, str, tuple[Option, ...]]] = {
    "tap": (
        "Tap",
        "press a message's inline button",
        (
            MESSAGE_ID,
            option("button", "its callback data or its label", metavar="DATA_OR_LABEL"),
            switch("--stale", "send the data even if the button or the message has gone"),
            *_AWAIT,
        ),
    ),
    "press": (
        "Press",
        "press a button of the reply keyboard",
        (option("label", "its label", metavar="LABEL"), option("--value", "what the button asks for")),
    ),
    "edit": ("Edit", "the user edits a message", (MESSAGE_ID, _TEXT, _PARSE_MODE)),
    "delete": ("Delete", "the user deletes a message", (MESSAGE_ID,)),
    "forward": (
        "Forward",
        "the user forwards a message",
        (MESSAGE_ID, number("--from-chat", "where it is", "ID")),
    ),
    "pin": ("Pin", "the user pins a message", (MESSAGE_ID,)),
    "location": (
        "SendLocation",
        "the user sends a location",
        (option("latitude", "degrees north", type=float), option("longitude", "degrees east", type=float)),
    ),
    "contact": (
        "SendContact",
        "the user sends a contact",
        (option("phone_number", "its number"), option("first_name", "its name")),
    ),
    "dice": (
        "SendDice",
        "the user rolls a dice",
        (option("emoji", "which dice", nargs="?"), number("--value", "what it shows")),
    ),
    "react": (
        "React",
        "the user reacts to a message",
        (MESSAGE_ID, option("emoji", "none takes the reaction back", nargs="?")),
    ),
    "vote": (
        "Vote",
        "the user votes in a poll",
        (MESSAGE_ID, number("options", "counted from 0; none takes the vote back", "OPTION", nargs="*")),
    ),
    "inline": (
        "InlineQuery",
        "the user queries the bot inline",
        (option("query", "the words"), option("--offset", "the answer's next_offset"), *_AWAIT),
    ),
    "choose": (
        "ChooseResult",
        "the user sends an inline result",
        (option("query_id", "as `inline` printed it"), option("result_id", "the result")),
    ),
    "stop-draft": ("StopDraft", "the user stops the bot's draft", ()),
    "block": ("Block", "the user blocks the bot", ()),
    "create-chat": (
        "CreateChat",
        "the user makes a chat and adds the bot",
        (
            option("type", "its type", choices=("group", "supergroup", "channel", "forum")),
            option("title", "its title", nargs="?"),
            option("--username", "makes it public"),
            option("--bot-status", "default member; in a channel, administrator", choices=_STATUSES),
        ),
    ),
    "join": ("Join", "the user joins a group", (option("link", "an invite link or @username", nargs="?"),)),
    "leave": ("Leave", "the user leaves a group", ()),
    "member": (
        "SetMember",
        "the user adds, promotes, restricts or removes a member",
        (
            option("status", "the new status", choices=_STATUSES),
            number("member", "a user or a bot (default: the bot)", "ID", nargs="?"),
            option("--rights", "as the Bot API names them (default: all for an administrator)", nargs="*"),
        ),
    ),
    "upgrade": ("Upgrade", "the owner turns a group into a supergroup", ()),
    "topic": ("CreateTopic", "the user opens a forum topic", (option("title", "its name"),)),
}


def register(commands: Commands) -> None:
    writing = (_TEXT, _PARSE_MODE, *_PLACE)
    for name in ("inject", "msg"):
        commands.add(
            name, "the user writes; a leading / is a command", _plain("Send", writing), taking(*writing)
        )
    commands.add("cmd", "the user sends a command; the slash is added", _command, taking(*writing))
    commands.add("send-file", "the user sends a file or an album", _send_file, taking(*_FILE))
    commands.add("pay", "the user pays an invoice", _pay, taking(*_PAY))
    commands.add(
        "unblock", "the user unblocks the bot", lambda args: _act(args, "Block", blocked=False), taking()
    )
    for name, (method, summary, options) in _PLAIN.items():
        commands.add(name, summary, _plain(method, options), taking(*options))


def _plain(method: str, options: tuple[Option, ...]) -> Handler:
    def handle(args: argparse.Namespace) -> None:
        names = (entry[0].lstrip("-").replace("-", "_") for entry in options if entry not in _AWAIT)
        parameters = {name: getattr(args, name) for name in names}
        if "text" in parameters:
            parameters["text"] = " ".join(args.text)
        if method == "CreateTopic":
            parameters = {"name": args.title}  # `name` is the command's own
        _act(args, method, **parameters)

    return handle


def _command(args: argparse.Namespace) -> None:
    text = "/" + " ".join(args.text).lstrip().removeprefix("/")
    _act(args, "Send", text=text, parse_mode=args.parse_mode, reply_to=args.reply_to, thread=args.thread)


def _pay(args: argparse.Namespace) -> None:
    is_message = args.invoice.isascii() and args.invoice.isdigit()
    invoice = {"message_id": int(args.invoice)} if is_message else {"link": args.invoice}
    _act(args, "Pay", shipping_option=args.shipping_option, tip=args.tip, **invoice)


def _send_file(args: argparse.Namespace) -> None:
    album = str(int.from_bytes(os.urandom(7))) if len(args.paths) > 1 else None
    files = [(os.path.basename(path), _encoded(path)) for path in args.paths]
    place = {"reply_to": args.reply_to, "thread": args.thread}
    for index, (name, data) in enumerate(files):
        caption = None if index else args.caption
        _act(args, "SendFile", data=data, name=name, kind=args.kind, caption=caption, album=album, **place)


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


def _act(args: argparse.Namespace, method: str, /, **parameters: Any) -> None:
    fake = client(args)
    sent = fake.call(method, **parameters, **who(args))
    if getattr(args, "wait", False):
        sent["answer"] = fake.call("Answer", query_id=sent["query_id"], timeout=args.timeout).get("answer")
        if sent["answer"] is None:
            raise HarnessError(f"the bot did not answer query {sent['query_id']} within {args.timeout:g} s")
    show(args, [sent], sent_text)
