"""Starting and stopping, the generated token, and the fake's view with no conductor."""

import os
import signal
import socket
import stat
import subprocess
import sys
from urllib.parse import parse_qs, urlsplit

import httpx2

from tests.service.activation import Activated
from tests.support import wait_until
from tests.web.rig import TOKEN, running


def test_a_generated_token_is_private_lasts_and_is_in_the_printed_link(harness):
    harness.configure(web={"listen": harness.web_address})
    link = harness.run("harnessctl", "web").stdout.strip()
    harness.start("web")
    assert httpx2.get(link, trust_env=False).status_code == 200
    assert harness.run("harnessctl", "web").stdout.strip() == link
    (token,) = parse_qs(urlsplit(link).query)["token"]
    assert len(token) >= 40
    assert token not in harness.log("web")
    assert [str(path.relative_to(harness.state_dir)) for path in harness.state_dir.rglob("*")] == [
        "web",
        "web/token",
    ]
    assert stat.S_IMODE((harness.state_dir / "web/token").stat().st_mode) == 0o600


def test_without_a_usable_login_name_the_link_names_nobody(harness):
    command = [sys.executable, "-P", "-m", "harnessd.harnessctl", "web"]
    link = subprocess.check_output(command, env=harness.environment | {"LOGNAME": "zoë"}, text=True)
    assert list(parse_qs(urlsplit(link).query)) == ["token"]
    assert harness.run("harnessctl", "web", "--participant", "zoë").returncode == 2


def test_the_conductor_gives_the_link_to_operators_who_cannot_read_the_state(rig):
    assert rig.call("WebLink") == {"url": rig.harness.web_url, "token": TOKEN, "problem": ""}


def test_a_token_that_cannot_be_read_stops_the_daemon_and_is_left_out_of_the_link(harness):
    harness.configure(web={"listen": harness.web_address, "token": "env:NOT_SET"})
    printed, started = harness.run("harnessctl", "web"), harness.run("harnessd", "web")
    assert "token=" not in printed.stdout
    assert "NOT_SET" in printed.stderr
    assert started.returncode == 2
    assert "NOT_SET" in started.stderr


def test_behind_a_proxy_its_name_is_served_and_announced(harness):
    harness.configure(web={"listen": harness.web_address, "url": "https://agent.example.org/harness"})
    harness.start("web")
    headers = {"Host": "agent.example.org", "Origin": "https://agent.example.org"}
    headers["Authorization"] = f"Bearer {harness.ctl('web')[0]['token']}"
    card = httpx2.get(
        f"{harness.web_url}/.well-known/agent-card.json", headers=headers, trust_env=False
    ).json()
    assert card["supportedInterfaces"][0]["url"] == "https://agent.example.org/harness/a2a"
    assert harness.ctl("web")[0]["link"].startswith("https://agent.example.org/harness/?token=")


def test_the_fake_is_shown_and_driven_with_no_conductor_and_a_stop_ends_its_stream():
    with running("telegram-fake", "web") as rig:
        bot = f"{rig.harness.fake_url}/bot1:test"
        button = {"inline_keyboard": [[{"text": "Go", "callback_data": "go"}]]}
        with rig.watch("fake/WatchState") as states:
            next(states)
            httpx2.post(
                f"{bot}/sendMessage",
                json={"chat_id": 1000, "text": "Hi", "reply_markup": button},
                trust_env=False,
            )
            httpx2.post(f"{bot}/sendMessage", json={"chat_id": 1000, "text": ""}, trust_env=False)
            timeline = []
            while len(timeline) < 2:
                state = next(states)
                timeline = ([] if state["fresh"] else timeline) + state["timeline"]
            assert [call["status"] for call in timeline] == [200, 400]
            rig.api("fake/Tap", message_id=state["messages"][0]["message_id"], button="go").raise_for_status()
            (update,) = httpx2.get(f"{bot}/getUpdates", trust_env=False).json()["result"]
            assert update["callback_query"]["data"] == "go"
            assert "conductor is not running" in rig.api("conductor/WatchActivity").json()["error"]
            assert rig.harness.stop("web") == 0
            assert not any("error" in state for state in states)


def test_a_reset_clears_the_timeline_though_the_count_of_calls_is_never_seen_at_zero():
    with running("telegram-fake", "web") as rig, rig.watch("fake/WatchState") as states:
        bot, web, timeline = f"{rig.harness.fake_url}/bot1:test", rig.harness.daemons["web"], []

        def methods_up_to(last):
            while last not in timeline:
                state = next(states)
                timeline[0 if state["fresh"] else len(timeline) :] = [
                    call["method"] for call in state["timeline"]
                ]
            return timeline

        rig.http.get(f"{bot}/getMe")
        assert methods_up_to("getMe") == ["getMe"]
        os.kill(web.pid, signal.SIGSTOP)
        try:
            rig.harness.fake.call("Reset")
            rig.http.get(f"{bot}/getMyName")
            rig.harness.fake.call("Send", text="after")
        finally:
            os.kill(web.pid, signal.SIGCONT)
        assert methods_up_to("getMyName") == ["getMyName"]


def test_on_an_inherited_socket_it_exits_when_idle_and_the_next_run_answers(harness):
    harness.configure(idle_exit_seconds=0.3, web={"listen": harness.web_address, "token": f"literal:{TOKEN}"})
    request = f"GET /?token={TOKEN} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode()
    with Activated(harness, "web") as web:
        for _ in range(2):
            with socket.create_connection(web.sockets["http"].getsockname(), timeout=60) as visitor:
                visitor.sendall(request)
                process = web.start()
                assert visitor.recv(100).startswith(b"HTTP/1.1 200")
            assert process.wait(60) == 0


def test_a_visitor_who_leaves_leaves_no_stream_open(rig, who):
    def sockets():
        folder = f"/proc/{rig.harness.daemons['conductor'].pid}/fd"
        return len(os.listdir(folder))

    rig.finished(rig.say("Hello", who))
    before = sockets()
    for _ in range(10):
        with rig.watch("conductor/WatchChat", participant=who) as updates:
            next(updates)
    wait_until(lambda: sockets() <= before, "the streams to close")


def test_without_its_extra_each_command_says_what_to_install(harness):
    for hidden, module, command in (("a2a", "cli", "web"), ("textual", "harnessctl", "tui")):
        code = f"import sys; sys.modules[{hidden!r}] = None; from harnessd.{module}.main import main; sys.exit(main())"
        done = subprocess.run(
            [sys.executable, "-c", code, command], env=harness.environment, capture_output=True, text=True
        )
        assert done.returncode == 2
        assert f"pip install '.[{command}]'" in done.stderr
