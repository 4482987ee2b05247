import gzip
import os
import re
import socket
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from http.client import HTTPException
from pathlib import Path

import pytest

from tests.support import wait_until
from tests.telegram_fake.driver import CHAT, Bot, Control, keyboard, unwritable_timeline


def test_everything_survives_a_crash(harness, start):
    bot, user = start()
    message = bot.say("<b>kept</b>", parse_mode="HTML", reply_markup=keyboard("a"))
    file_id = bot.sendDocument(chat_id=CHAT, document=("a", b"data"))["document"]["file_id"]
    query_id = user.Tap(message_id=message["message_id"], button="a")["query_id"]
    user.Fault(method="getMe", status=500)
    before = (user.State(), user.Calls(), bot.getUpdates())
    harness.kill("telegram-fake")
    harness.start("telegram-fake")
    assert (user.State(), user.Calls(), bot.getUpdates()) == before
    assert bot.say()["message_id"] == 3
    assert bot.answerCallbackQuery(callback_query_id=query_id)
    assert bot.getFile(file_id=file_id)["file_size"] == 4
    assert bot.call("getMe").status == 500


def test_no_acknowledged_message_is_lost_to_a_kill_under_load(harness, start):
    bot, user = start()
    acknowledged = []

    def send_until_refused():
        with suppress(OSError, HTTPException):
            while len(acknowledged) < 20_000:
                acknowledged.append(bot.say()["message_id"])

    with ThreadPoolExecutor(4) as pool:
        for _ in range(4):
            pool.submit(send_until_refused)
        wait_until(lambda: len(acknowledged) > 700)  # more than the cache holds
        harness.kill("telegram-fake")
    harness.start("telegram-fake")
    assert set(acknowledged) <= {message["message_id"] for message in user.State(limit=30_000)["messages"]}


def test_a_stop_answers_parked_polls_and_slow_calls(harness, start):
    bot, user = start()
    poll = bot.park()
    user.Fault(method="getMe", delay_ms=3_600_000, times=1)
    slow = bot.in_background("getMe")
    wait_until(lambda: not user.Faults()["faults"])
    assert bot.getMe() and not slow.done()
    assert harness.stop("telegram-fake") == 0
    assert (poll.result().json["result"], slow.result().status) == ([], 200)


def test_a_call_that_cannot_be_stored_is_refused_and_leaves_no_trace(harness, start):
    bot, user = start()
    bot.say("before")
    with unwritable_timeline(harness):
        assert bot.call("sendMessage", chat_id=CHAT, text="lost").status == 500
    assert bot.say("after")["message_id"] == 2
    assert (user.texts(), user.State()["calls"]) == (["before", "after"], 2)


def test_retention_keeps_the_newest(harness, start):
    bot, user = start(keep_calls=5, keep_messages=3, keep_megabytes=1)
    files = [bot.sendDocument(chat_id=CHAT, document=("a", bytes(400_000)))["document"] for _ in range(4)]
    assert [bot.call("getFile", file_id=file["file_id"]).status for file in files] == [400, 400, 200, 200]
    assert len(list((harness.state_dir / "telegram-files").iterdir())) == 2
    for number in range(10):
        bot.say(number)
    assert (len(user.Calls()["calls"]), user.texts()) == (5, ["7", "8", "9"])
    for _ in range(3):
        bot.getMe(padding="x" * 400_000)
    assert len(user.Calls()["calls"]) == 2


def test_large_requests_do_not_fill_the_memory(harness, start):
    def peak_megabytes():
        status = Path(f"/proc/{harness.daemons['telegram-fake'].pid}/status").read_text()
        return int(re.findall(r"VmHWM:\s+(\d+)", status)[0]) / 1024

    bot, _ = start()
    before = peak_megabytes()
    bot.sendDocument(chat_id=CHAT, document=("a", bytes(45 << 20)))
    for _ in range(80):
        bot.sendContact(chat_id=CHAT, phone_number="1", first_name="x", vcard="x" * 500_000)
    assert bot.post("getMe", gzip.compress(bytes(45 << 20), 1), content_encoding="gzip").status == 413
    assert peak_megabytes() < before + 25


def test_reset_empties_the_fake_and_only_the_fake(harness, start):
    bot, user = start()
    bot.sendDocument(chat_id=CHAT, document=("a", b"x"))
    user.Send(text="pending")
    with closing(sqlite3.connect(harness.database_path, isolation_level=None)) as database:
        database.execute("INSERT INTO audit (time, action, fields) VALUES (0, 'kept', '{}')")
        harness.ctl("reset")
        assert database.execute("SELECT count(*) FROM audit WHERE action = 'kept'").fetchone() == (1,)
    assert (user.texts(), user.Calls(all_bots=True)["calls"], bot.getUpdates()) == ([], [], [])
    assert not (harness.state_dir / "telegram-files").exists()


@pytest.fixture
def activated(harness):
    """Starts the fake on inherited sockets, as systemd does, and gives its process. Nothing starts it again."""
    harness.configure(idle_exit_seconds=0.5)
    harness.runtime_dir.mkdir()
    host, port = harness.fake_address.split(":")
    http = socket.create_server((host, int(port)))
    control = socket.create_server(os.fspath(harness.fake.path), family=socket.AF_UNIX)
    descriptors = (http.fileno(), control.fileno())
    launcher = (
        "import os, sys; moved = [os.dup2(int(fd), 100 + n) for n, fd in enumerate(sys.argv[1:])];"
        "[os.dup2(fd, 3 + n) for n, fd in enumerate(moved)]; os.environ['LISTEN_PID'] = str(os.getpid());"
        "os.execv(sys.executable, [sys.executable, '-m', 'harnessd', 'telegram-fake'])"
    )
    environment = harness.environment | {"LISTEN_FDS": "2", "LISTEN_FDNAMES": "http:control"}
    command = [sys.executable, "-c", launcher, *map(str, descriptors)]
    with http, control, subprocess.Popen(command, env=environment, pass_fds=descriptors) as process:
        yield process
        process.kill()


def test_an_idle_fake_exits_but_never_under_a_parked_poll(harness, activated):
    with harness.fake.connect():  # keeps it awake until the poll is parked
        poll = Bot(harness).park()
    with pytest.raises(TimeoutError):
        poll.result(1.5)
    Control(harness).Send(text="wake up")
    assert len(poll.result(60).json["result"]) == 1
    assert activated.wait(60) == 0


def test_an_idle_fake_stays_for_a_pending_webhook(harness, activated):
    bot = Bot(harness)
    with harness.fake.connect():  # keeps it awake while the scene is set
        bot.setWebhook(url=f"http://{harness.reserve_address()}/")
        Control(harness).Send(text="pending")
    with pytest.raises(subprocess.TimeoutExpired):
        activated.wait(1.5)
    bot.deleteWebhook()
    assert activated.wait(60) == 0


def test_the_log_of_a_busy_fake_is_reused(harness, start):
    bot, user = start()
    for _ in range(80):
        bot.getMe(padding="x" * 900_000)
    assert user.State(limit=0)["calls"] == 80
    assert harness.database_path.with_name("harnessd.db-wal").stat().st_size < 40 << 20
