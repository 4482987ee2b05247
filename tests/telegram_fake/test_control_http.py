"""The control calls over HTTP, and `harnessd with-fake`."""

import json
import signal
import subprocess
import sys
from contextlib import closing
from http.client import HTTPConnection

import pytest

from harnessd.errors import HarnessError
from tests.support import wait_until
from tests.telegram_fake.driver import Bot

SECRET = "a-made-up-control-token"


class Port:
    def __init__(self, harness):
        self.address = harness.fake.call("Info")["control_url"].removeprefix("http://")
        self.connection = HTTPConnection(self.address, timeout=60)

    def open(self, path, body=b"", token=SECRET, method="POST"):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.connection.request(method, path, body, {"Authorization": f"Bearer {token}"} if token else {})
        return self.connection.getresponse()

    def ask(self, *arguments, **options):
        response = self.open(*arguments, **options)
        return response.status, json.load(response)


@pytest.fixture
def port(harness):
    harness.configure(telegram_fake={"control_listen": "127.0.0.1:0", "control_token": f"literal:{SECRET}"})
    harness.start("telegram-fake")
    port = Port(harness)
    with closing(port.connection):
        yield port
    assert "Traceback" not in harness.log("telegram-fake")


def test_a_call_needs_the_token_and_the_health_path_does_not(harness, port):
    assert port.ask("/health", token=None, method="GET") == (200, {"ok": True})
    for token in (None, "wrong", SECRET[:-1], "é"):
        assert (
            port.ask("/Send", {"text": "no"}, token=token)[0] == port.ask("/Nothing", token=token)[0] == 401
        )
    status, sent = port.ask("/Send", {"text": "yes", "reply_to": None})
    (update,) = Bot(harness).heard()
    assert (status, sent["update_id"], update["message"]["text"]) == (200, update["update_id"], "yes")
    assert SECRET not in harness.log("telegram-fake")


@pytest.mark.parametrize("path", ["/SendFile", "/health"])
def test_a_large_body_without_the_token_is_refused_before_it_is_whole(port, path):
    port.connection.timeout = 10
    port.connection.request("POST", path, b"x" * 100_000, {"Content-Length": str(50 << 20)})
    response = port.connection.getresponse()
    assert (response.status, json.load(response)["error"]) == (401, "Unauthorized")


def test_a_large_body_with_the_token_is_read(port):
    assert port.ask("/SendFile", {"data": "AAAA" * 500_000, "name": "zeros"})[0] == 200


def test_a_bad_call_is_told_why(port):
    for path, body, status, words in [
        ("/Nothing", b"", 404, "no control call 'Nothing'"),
        ("/world", b"", 404, "no control call"),
        ("/Send", b"[1]", 400, "not a JSON object"),
        ("/Send", b'{"text": "\xff"}', 400, "not a JSON object"),
        ("/Send", b'{"text":' + b"[" * 100_000, 400, "not a JSON object"),
        ("/Send", {"text": 5}, 400, "'text'"),
        ("/Send", {}, 400, "text"),
        ("/Send", {"text": "a", "txet": 1}, 400, "txet"),
        ("/Tap", {"message_id": 9, "button": "a"}, 400, "has no message 9"),
        ("/WatchState", {"limit": -1}, 400, "the limit must be"),
    ]:
        got, reply = port.ask(path, body)
        assert (got, words in reply["message"]) == (status, True), (path, reply)
    assert port.ask("/Reset", method="GET")[0] == 405


def test_a_stream_is_one_line_for_each_reply_and_does_not_hold_up_a_stop(harness, port):
    states = port.open("/WatchState")
    assert json.loads(states.readline())["messages"] == []
    Bot(harness).say("hello")
    assert json.loads(states.readline())["messages"][0]["text"] == "hello"
    assert harness.stop("telegram-fake") == 0
    assert all(map(json.loads, states.readlines()))


def test_the_port_is_not_opened_without_a_token(harness):
    harness.configure(telegram_fake={"control_listen": "127.0.0.1:0"})
    with pytest.raises(HarnessError, match="not served without a token"):
        harness.start("telegram-fake")


def test_the_ready_line_names_the_addresses_that_are_bound(harness):
    settings = {"listen": "0.0.0.0:0", "control_listen": "127.0.0.2:0", "control_token": "literal:made-up"}
    harness.configure(telegram_fake=settings)
    harness.start("telegram-fake")
    info = harness.fake.call("Info")
    bound = info["url"].replace("127.0.0.1", "0.0.0.0")
    assert f"ready: Bot API at {bound}; control calls at {info['control_url']}" in harness.log(
        "telegram-fake"
    )


def test_with_fake_gives_a_command_all_it_needs_and_exits_with_its_code(harness):
    harness.environment["PATH"] = "/usr/bin:/bin"
    (harness.root / "own.toml").write_text("telegram_fake.throttle = true")
    script = """
import json, os, subprocess, sys
from urllib.request import Request, urlopen
subprocess.run(["harnessctl", "inject", "hi"], check=True, stdout=sys.stderr)
(update,) = json.load(urlopen("{TELEGRAM_API_URL}/bot{TELEGRAM_TOKEN}/getUpdates".format(**os.environ)))["result"]
headers = {"Authorization": "Bearer " + os.environ["HARNESSD_CONTROL_TOKEN"]}
info = json.load(urlopen(Request(os.environ["HARNESSD_CONTROL_URL"] + "/Info", b"", headers)))
print(update["message"]["text"], info["throttle"], sys.argv[1:], os.environ["HARNESSD_RUNTIME_DIR"])
sys.exit(7)
"""
    done = harness.run(
        "harnessd", "with-fake", "--config", "own.toml", "--", sys.executable, "-c", script, "--debug"
    )
    *seen, runtime_dir = done.stdout.split()
    assert (done.returncode, seen) == (7, ["hi", "True", "['--debug']"]), done.stderr
    assert not (harness.root / runtime_dir).parent.exists()


def test_with_fake_names_a_command_that_is_missing(harness):
    done = harness.run("harnessd", "with-fake", "--", "no-such-program")
    assert (done.returncode, "cannot run no-such-program" in done.stderr) == (127, True)
    assert harness.run("harnessd", "with-fake").returncode == 2


def test_with_fake_passes_a_stop_on_to_its_command(harness):
    marker = harness.root / "started"
    command = [
        sys.executable,
        "-m",
        "harnessd",
        "with-fake",
        "--",
        "sh",
        "-c",
        f": > {marker}; exec sleep 60",
    ]
    with subprocess.Popen(command, env=harness.environment) as run:
        wait_until(marker.exists, "the command to start")
        run.terminate()
        assert run.wait() == 128 + signal.SIGTERM
