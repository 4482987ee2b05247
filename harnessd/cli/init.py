"""`harnessd init`: asks for a model, a bot and a forge, tries each, and writes the first config."""

import argparse
import asyncio
import getpass
import os
import secrets
import sys
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

from harnessd import places
from harnessd.admin import check_services
from harnessd.admin.draft import Draft
from harnessd.admin.findings import Finding, ok
from harnessd.admin.first_message import Sender, first_sender
from harnessd.config import SecretRef, redact
from harnessd.config.values import BadValue
from harnessd.errors import HarnessError, UsageError
from harnessd.text import one_line


def run(args: argparse.Namespace) -> int:
    destination = Path(places.find_config(args.config) or places.user_config())
    with tempfile.TemporaryDirectory(prefix="harnessd-init-") as folder:
        draft = Draft(Path(folder), destination)
        steps = _Steps(draft, args)
        for step in (steps.model, steps.bot, steps.forge, steps.directory):
            steps.until_it_works(step)
        written = draft.save()
    print("", *(f"Wrote {path}" for path in written), sep="\n")
    if kind := steps.forge_kind:
        secret = destination.with_name(f"{kind}.secret")
        print(f"Add a webhook there to http://THIS-HOST:4100/hooks/{kind}, with the secret in {secret}")
    print("Next: harnessd check, then harnessd up --detach or harnessd install")
    return 0


class _Steps:
    """With --base-url the flags are the answers, and nothing is asked."""

    def __init__(self, draft: Draft, args: argparse.Namespace) -> None:
        self._draft = draft
        self._args = args
        self._asks = args.base_url is None
        self.forge_kind = ""

    def until_it_works(self, step: Callable[[], None]) -> None:
        while True:
            try:
                return step()
            except _NoAnswer:
                raise
            except HarnessError as error:
                if not self._asks:
                    raise
                print(f"{one_line(redact(str(error)))}\nOnce more, or Ctrl-C to stop.\n")

    def model(self) -> None:
        url = self._answer("base_url", "The address of the model's API, such as http://127.0.0.1:11434")
        self._draft.put("llm", base_url=url)
        key = self._secret("key", "Its key, if it needs one")
        self._draft.put("llm", base_url=url, key=self._draft.secret("model.key", key))
        config = self._draft.put("models.tiers", standard=self._answer("model", "The model's name"))
        _show(asyncio.run(check_services.check_model(config)))

    def bot(self) -> None:
        self._draft.drop("telegram", "telegram.token")
        if not (
            token := self._secret(
                "telegram_token", "A Telegram bot's token from @BotFather, or Enter for none"
            )
        ):
            return
        keys = {"token": self._draft.secret("telegram.token", token), "api_url": self._args.telegram_api_url}
        settings = self._draft.put("telegram", **keys).telegram
        assert settings
        print(ok("telegram", asyncio.run(check_services.check_bot(settings))))
        user = self._args.telegram_user
        if not user:
            code = secrets.token_hex(4)
            print(
                "Now write to the bot." if self._asks else f"Now send the bot this code: {code}", flush=True
            )
            user = asyncio.run(
                first_sender(settings, lambda sender, text: self._is_you(sender, code in text))
            )
        self._draft.put("telegram", **keys, users=[user])

    def forge(self) -> None:
        self._draft.drop(f"events.{self.forge_kind}", f"{self.forge_kind}.token", f"{self.forge_kind}.secret")
        kind = self.forge_kind = self._answer(
            "forge", "A forge: gitea, github, or Enter for none", optional=True
        ).lower()
        if not kind:
            return
        if kind not in ("gitea", "github"):
            raise UsageError(f"{kind} is no forge", "Forgejo counts as gitea")
        url = self._answer("forge_url", "Its address, such as https://git.example.org")
        if not (token := self._secret("forge_token", "The token of an account of the agent's own")):
            raise UsageError("the forge needs a token", "" if self._asks else "Give --forge-token")
        actors = self._answer("actors", "The logins of those who may give it work").replace(",", " ").split()
        config = self._draft.put(
            f"events.{kind}",
            url=url,
            token=self._draft.secret(f"{kind}.token", token),
            secret=self._draft.secret(f"{kind}.secret", secrets.token_hex(24)),
            actors=actors,
        )
        _show(asyncio.run(check_services.check_trackers(config)))

    def directory(self) -> None:
        question = "A directory for chats to work in, or Enter for a folder of their own"
        if answer := self._answer("dir", question, optional=True):
            if not os.path.isdir(path := os.path.abspath(os.path.expanduser(answer))):
                raise UsageError(f"{path} is no directory")
            self._draft.put("turn", dirs=[path])

    def _is_you(self, sender: Sender, has_code: bool) -> bool:
        if not self._asks:
            return has_code
        who = one_line(f"{sender.first_name} (@{sender.username or '-'}, id {sender.id})", 120)
        return _read(input, f"{who} wrote. Is that you? [y/N]").lower() in ("y", "yes")

    def _answer(self, flag: str, question: str, optional: bool = False) -> str:
        answer = _read(input, question) if self._asks else (getattr(self._args, flag) or "").strip()
        if not (answer or optional):
            raise UsageError(
                "an answer is needed" if self._asks else f"--{flag.replace('_', '-')} is needed too"
            )
        return answer

    def _secret(self, flag: str, question: str) -> str:
        if self._asks:
            return _read(getpass.getpass if sys.stdin.isatty() else input, question)
        option = f"--{flag.replace('_', '-')}"
        try:
            return SecretRef(given, option, None).resolve() if (given := getattr(self._args, flag)) else ""
        except BadValue as bad:
            raise UsageError(f"{option}: {bad.problem}", bad.mend) from None


class _NoAnswer(UsageError):
    pass


def _read(reader: Callable[[str], str], question: str) -> str:
    try:
        return reader(f"{question}: ").strip()
    except EOFError:
        mend = "In a script, give --base-url and --model; see harnessd init --help"
        raise _NoAnswer("the input ended, so nothing was written", mend) from None


def _show(findings: Iterable[Finding]) -> None:
    for finding in findings:
        if finding.exit_code:
            raise HarnessError(f"{finding.subject}: {finding.text}")
        print(finding)
