"""The commands of `harnessd`. Handlers are named rather than imported, so each loads only what it needs."""

import argparse
import functools

from harnessd import __version__

DAEMONS = {
    "events": "receive webhooks",
    "telegram-fake": "serve the fake Telegram Bot API",
    "conductor": "run turns and chats",
    "web": "serve the web page and the A2A endpoint",
}


@functools.cache  # so that forked daemons inherit it
def build_parser(only_daemons: bool = False) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="harnessd", description="Turns webhooks and chat into bounded, gated, sandboxed LLM turns."
    )
    parser.add_argument("--version", action="version", version=f"harnessd {__version__}")
    _add_shared_options(parser)
    parser.set_defaults(config=None, debug=False)
    commands = parser.add_subparsers(dest="name", metavar="COMMAND", required=True)

    def command(name: str, handler: str, summary: str) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=summary, description=summary[0].upper() + summary[1:] + ".")
        added.set_defaults(handler=f"harnessd.cli.{handler}")
        _add_shared_options(added)
        return added

    for name, summary in DAEMONS.items():
        command(name, "daemon:run", f"{summary}, in the foreground").add_argument(
            "--reload",
            type=int,
            metavar="PID",
            help="have that running daemon reload; fail if the config is bad",
        )
    if only_daemons:
        return parser

    up = command(
        "up", "up:run_up", "run all configured daemons without systemd, and restart any that crashes"
    )
    up.add_argument(
        "--detach", action="store_true", help="go on in the background, and return once all are ready"
    )
    command("down", "up:run_down", "stop what up has started, and wait for it")

    once = command("once", "once:run", "take in one task, run one bounded turn, write its report and exit")
    once.add_argument(
        "--dry-run", action="store_true", help="show the task, model and bounds; change nothing"
    )
    once.add_argument("--demo", action="store_true", help="run the [demo] prompt in place of intake")

    command("demo", "demo:run", "show the whole system on temporary state, with no account or key")

    gate = command("gate", "gate:run", "say whether a shell command is allowed, asked for or denied, and why")
    gate.add_argument("command", metavar="COMMAND", help="the command, as one argument")
    gate.add_argument("--mode", choices=("default", "plan", "edit", "auto"), help="default: [turn] mode")
    for each in (once, gate):
        each.add_argument(
            "--project", default="", metavar="NAME", help="with the settings of [projects.NAME]"
        )

    model = command(
        "fake-model", "fake_model:run", "serve a scripted model, in OpenAI's and Anthropic's APIs"
    )
    model.add_argument("script", metavar="SCRIPT", help="the replies to give")
    model.add_argument("--listen", default="127.0.0.1:4000", metavar="HOST:PORT", help="default: %(default)s")

    beside = command(
        "with-fake", "with_fake:run", "run a command beside a fresh fake Telegram, and exit with its code"
    )
    beside.add_argument(
        "command", nargs=argparse.REMAINDER, metavar="COMMAND", help="after --, with its arguments"
    )
    command("js-client", "with_fake:print_js_client", "print the folder of the fake's JavaScript client")

    _init_options(
        command("init", "init:run", "ask for a model, a bot and a forge, try each, and write a config")
    )
    install = command(
        "install", "install:run", "install the systemd units, or bring them in line with the config"
    )
    install.add_argument("--user", action="store_true", help="for your own user manager, not the system")
    install.add_argument("--uninstall", action="store_true", help="remove them; the config and the data stay")
    command("check", "check:run", "find what is wrong with the set-up, and say how to mend it")
    command("migrate", "upkeep:run_migrate", "create or upgrade the database, after a backup").add_argument(
        "--afresh", action="store_true", help="make an empty database in the place of a lost one"
    )
    backup = command("backup", "backup:run_backup", "copy all that cannot be made again, even while in use")
    backup.add_argument(
        "file",
        nargs="?",
        metavar="FILE",
        help="a new file, or an earlier backup to replace; default: a dated one in [backup] dir",
    )
    restore = command("restore", "backup:run_restore", "put a backup in place, with the daemons stopped")
    restore.add_argument("file", metavar="FILE", help="made by backup, or left by a migration")
    restore.add_argument(
        "--resume", action="store_true", help="nothing has run since the backup, so let unfinished work go on"
    )
    prune = command(
        "prune",
        "upkeep:run_prune",
        "remove old events, turns, reports, chats, audit entries and their folders",
    )
    prune.add_argument("--days", type=_days, required=True, metavar="N", help="keep the last N days")
    prune.add_argument("--dry-run", action="store_true", help="only count what would go")
    return parser


def _init_options(init: argparse.ArgumentParser) -> None:
    secret = "as env:NAME or file:PATH; it is copied to a file beside the config"
    init.add_argument("--base-url", metavar="URL", help="the model's API. With this, nothing is asked")
    init.add_argument("--key", metavar="SECRET", help=f"its key, {secret}")
    init.add_argument("--model", metavar="NAME", help="the model of the standard tier")
    init.add_argument("--telegram-token", metavar="SECRET", help="a bot's token, given as for --key")
    init.add_argument("--telegram-user", type=int, metavar="ID", help="your id; else you send the bot a code")
    init.add_argument("--telegram-api-url", metavar="URL", help="another Bot API server than Telegram's")
    init.add_argument("--forge", choices=("gitea", "github"), help="a forge to take work from")
    init.add_argument("--forge-url", metavar="URL", help="its address")
    init.add_argument("--forge-token", metavar="SECRET", help="the agent's token there, given as for --key")
    init.add_argument("--actors", metavar="LOGINS", help="who may give it work, with commas between")
    init.add_argument("--dir", metavar="DIRECTORY", help="where chats work; default: a folder of their own")


def _days(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 7):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of days")
    return int(text)


def _add_shared_options(parser: argparse.ArgumentParser) -> None:
    # Suppressed defaults let these stand before or after the command.
    parser.add_argument("--config", metavar="FILE", default=argparse.SUPPRESS, help="the harness.toml to use")
    parser.add_argument(
        "--debug", action="store_true", default=argparse.SUPPRESS, help="show the traceback of a failure"
    )
