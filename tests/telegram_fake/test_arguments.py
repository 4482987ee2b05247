"""Compares the fake's methods, and the arguments that they read, with the Bot API's as aiogram lists them."""

import json
import subprocess
import sys
from contextlib import closing
from http.client import HTTPConnection

import pytest
from aiogram import Bot, methods

from harnessd.telegram_fake.methods import METHODS
from harnessd.telegram_fake.state.objects import FILE_KINDS
from harnessd.testing.kit import FakeTelegram
from tests.kit.test_result_types import TOURS
from tests.support import REPOSITORY, wait_until
from tests.telegram_fake.touring import CheckingSession, newest

REFERENCE = {
    kind.__api_method__: {field.alias or name for name, field in kind.model_fields.items()}
    for kind in map(vars(methods).get, methods.__all__)
    if isinstance(getattr(kind, "__api_method__", None), str)
}


def test_every_method_is_answered():
    assert len(REFERENCE) >= 185
    assert REFERENCE.keys() - {method.name for method in METHODS.values()} == set()


def try_direct_messages(fake):
    """A topic of a channel's direct messages is read only there, so each method that takes one is aimed at them."""
    chat = fake.group(kind="channel").direct_chat()["chat_id"]
    calls = {call.method: call.params for call in fake.calls() if call.status == 200}
    for method in (method for method, names in REFERENCE.items() if "direct_messages_topic_id" in names):
        again = {name: value for name, value in calls[method].items() if name != "business_connection_id"}
        files = {name: "https://example.org/a.png" for name in FILE_KINDS if name in REFERENCE[method]}
        album = {"media": [{"type": "photo", "media": "https://example.org/a.png"}]}
        body = json.dumps(again | files | (album if "Media" in method else {}) | {"chat_id": chat})
        with closing(HTTPConnection(fake.url.removeprefix("http://"))) as bot:
            bot.request("POST", f"/bot{fake.token}/{method}", body, {"Content-Type": "application/json"})
            assert b"direct messages topic must be specified" in bot.getresponse().read(), method


@pytest.mark.asyncio
async def test_every_argument_is_read(harness):
    log, names = harness.root / "read", set().union(*REFERENCE.values())
    command = [sys.executable, "-m", "tests.telegram_fake.traced", log, *names]
    with subprocess.Popen(command, cwd=REPOSITORY, env=harness.environment) as daemon:  # noqa: ASYNC220
        try:
            wait_until(lambda: harness.run("harnessctl", "bots").returncode == 0, "the fake to start")
            fake = FakeTelegram(harness.runtime_dir / "telegram-fake.sock")
            async with Bot(fake.token, session=CheckingSession(fake.url)) as bot:
                for tour in TOURS:
                    await tour(bot, fake)
                    await newest(bot, "")
                try_direct_messages(fake)
        finally:
            daemon.terminate()
    read = set(log.read_text().splitlines())
    wanted = {f"{method} {name}" for method, names in REFERENCE.items() for name in names}
    assert sorted(wanted - read) == []
