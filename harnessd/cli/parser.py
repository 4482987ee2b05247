"""The commands of `harnessd`. Handlers are named rather than imported, so each loads only what it needs."""

import argparse

from harnessd import __version__

DAEMONS = {
    "events": "receive webhooks",
    "telegram-fake": "serve the fake Telegram Bot API",
    "conductor": "run turns and chats",
    "web": "serve the web page and the A2A endpoint",
}


def build_parser() -> argparse.ArgumentParser:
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
        command(name, "daemon:run", f"{summary}, in the foreground")

    once = command("once", "once:run", "take in one task, run one bounded turn, write its report and exit")
    once.add_argument(
        "--dry-run", action="store_true", help="show the task, model and bounds; change nothing"
    )
    once.add_argument("--demo", action="store_true", help="run the [demo] prompt in place of intake")

    command("demo", "demo:run", "show the whole system on temporary state, with no account or key")

    gate = command("gate", "gate:run", "say whether a shell command is allowed, asked for or denied, and why")
    gate.add_argument("command", metavar="COMMAND", help="the command, as one argument")
    gate.add_argument("--mode", choices=("default", "plan", "edit", "auto"), help="default: [turn] mode")

    model = command("fake-model", "fake_model:run", "serve a scripted OpenAI-compatible model")
    model.add_argument("script", metavar="SCRIPT", help="the replies to give")
    model.add_argument("--listen", default="127.0.0.1:4000", metavar="HOST:PORT", help="default: %(default)s")
    return parser


def _add_shared_options(parser: argparse.ArgumentParser) -> None:
    # Suppressed defaults let these stand before or after the command.
    parser.add_argument("--config", metavar="FILE", default=argparse.SUPPRESS, help="the harness.toml to use")
    parser.add_argument(
        "--debug", action="store_true", default=argparse.SUPPRESS, help="show the traceback of a failure"
    )
