"""Hosts that are not listed. The conductor's own proxy, a local one, answers for every name."""

import time
from urllib.parse import urlsplit

import pytest

from harnessd.testing.model import Reply
from tests.downloads.site import Handler, Site
from tests.support import wait_until

FETCH = "curl -sS http://packages.example.org/file"


class ForwardProxy(Handler):
    def do_GET(self):  # noqa: N802
        self.answer(200, f"from {urlsplit(self.path).hostname}".encode())


@pytest.fixture
def outside(agent, tmp_path):
    with Site(tmp_path, handler=ForwardProxy) as proxy:
        agent.harness.environment |= {"http_proxy": proxy.url, "no_proxy": "127.0.0.1"}
        agent.harness.environment["RES_OPTIONS"] = "attempts:0"  # no name is asked of a DNS server
        yield proxy


def test_once_lasts_for_the_turn_and_the_wait_uses_none_of_the_commands_time(agent, outside):
    agent.harness.configure(tools={"bash": {"timeout_seconds": 3}})
    agent.start()
    turn = agent.begin(f"{FETCH} & {FETCH}; wait", FETCH)
    prompt = agent.prompt()
    (ask,) = agent.call("Asks")["asks"]
    assert ask["text"].endswith("Download from packages.example.org?")
    assert ask["grants"] == {"always": "Always for this project"} and outside.seen == []
    wait_until(lambda: time.time() > prompt["created_at"] + 3.2, "the command's time to have passed")
    agent.harness.ctl("approve", prompt["id"])
    assert agent.results(turn) == ["from packages.example.org" * 2, "from packages.example.org"]
    agent.begin(FETCH)
    assert agent.prompt()["text"] == "packages.example.org"


def test_always_holds_for_the_project_until_it_is_revoked(agent, outside, harness):
    (harness.root / "shop").mkdir()
    harness.configure(projects={"site": {"dir": "site"}, "shop": {"dir": "shop"}})
    agent.start()
    turn = agent.begin(FETCH)
    harness.ctl("approve", "--always", agent.prompt()["id"])
    agent.results(turn)
    harness.restart("conductor")
    assert agent.results(agent.begin(FETCH, participant="bob")) == ["from packages.example.org"]

    agent.say("/dir shop", "carol")
    turn = agent.begin(FETCH, participant="carol")
    harness.ctl("reject", agent.prompt()["id"])
    assert 'in [projects.shop.tools.sandbox], with hosts = ["packages.example.org"]' in agent.results(turn)[0]

    (grant,) = harness.ctl("hosts")
    assert (grant["project"], grant["text"]) == ("site", "packages.example.org")
    harness.ctl("revoke", grant["id"])
    agent.begin(FETCH)
    assert agent.prompt()["tool"] == "download" and len(outside.seen) == 2


def test_where_nobody_can_be_asked_the_model_and_the_report_name_the_line(agent, outside, harness):
    agent.replies(Reply(bash=f"{FETCH} -f -o /dev/null"), "Done.")
    assert harness.run("harnessd", "once", "--demo").returncode == 0
    line = 'in [tools.sandbox], with hosts = ["packages.example.org"]'
    assert line in agent.model.requests[-1].results[0] and line in agent.latest_report()
    assert outside.seen == []


def test_the_model_waits_for_the_answer_even_if_the_command_gave_up(agent, outside):
    agent.start()
    turn = agent.begin(f"{FETCH} & until [ -e asked ]; do sleep 0.02; done; kill $!; touch ended", FETCH)
    prompt = agent.prompt()
    (agent.directory / "asked").touch()
    wait_until((agent.directory / "ended").exists)
    assert (agent.turn(turn)["state"], len(agent.model.requests)) == ("waiting", 1)
    agent.harness.ctl("approve", prompt["id"])
    assert agent.results(turn)[1] == "from packages.example.org"


def test_stopping_the_turn_withdraws_the_question(agent, outside):
    agent.start()
    turn = agent.begin(FETCH)
    agent.prompt()
    agent.harness.ctl("stop", turn)
    assert agent.finished(turn)["state"] == "cancelled" and not agent.call("Approvals")["prompts"]
    assert agent.run("echo next")[-1] == "next\n"


def test_a_question_that_a_crash_left_open_does_not_outlive_its_command(agent, outside, harness):
    agent.start()
    turn = agent.begin(FETCH, "touch approved")
    agent.prompt()
    harness.kill("conductor")
    agent.start()
    assert "Interrupted" in agent.results(turn)[0] and not agent.call("Approvals")["prompts"]


def test_setup_runs_before_the_model_once_in_a_turn_and_may_download(agent, outside, harness):
    setup = f"{FETCH} > /tmp/got; echo ran >> runs; test ! -e broken"
    tools = {"sandbox": {"hosts": ["*.example.org"]}}
    harness.configure(projects={"site": {"dir": "site", "setup": setup, "tools": tools}})
    agent.start()
    assert agent.run("cat /tmp/got; touch broken") == ["from packages.example.org"]
    agent.replies(Reply(status=503, times=1), "Done.")
    assert agent.finished(agent.say("Again"))["state"] == "done"
    assert "setup command failed" in agent.model.requests[-1].prompt and agent.lines("runs") == ["ran"] * 2


def test_a_turn_that_waits_for_the_models_server_keeps_its_files_servers_and_downloads(agent, outside):
    agent.allow("*.example.org")
    first = Reply(bash="touch /tmp/a ~/b; sleep 600 & echo $! > /tmp/pid")
    second = Reply(bash=f"ls /tmp/a ~/b && kill $(cat /tmp/pid) && {FETCH}")
    agent.replies(first, Reply(status=503, times=1), second, "Done.")
    agent.start()
    assert agent.results(agent.say("Go"))[1] == "/tmp/a\n/tmp/home/b\nfrom packages.example.org"
    assert "turn.postponed" in [entry["action"] for entry in agent.harness.ctl("log")]


def test_a_turn_that_is_stopped_while_it_waits_ends_its_sandbox(agent, harness):
    agent.replies(Reply(bash="touch /tmp/mark"), Reply(status=503, retry_after=600))
    agent.start()
    agent.say("Go")
    wait_until(lambda: "turn.postponed" in [entry["action"] for entry in harness.ctl("log")])
    (mark,) = harness.state_dir.glob("scratch/*/tmp/mark")
    agent.say("/stop")
    wait_until(lambda: not mark.exists())


def test_after_a_restart_setup_runs_in_the_new_sandbox_and_the_model_is_told_once(agent, harness):
    harness.configure(projects={"site": {"dir": "site", "setup": "touch /tmp/s"}})
    first = Reply(bash="touch /tmp/a; echo x > begun; sleep 600")
    agent.replies(first, *(Reply(bash=f"touch /tmp/{name}; ls /tmp/?") for name in "bc"), "Done.")
    agent.start()
    turn = agent.say("Go")
    wait_until(lambda: agent.lines("begun"))
    harness.kill("conductor")
    agent.start()
    _, after, later = agent.results(turn)
    assert (
        after.startswith("/tmp/b\n/tmp/s\n[the turn had to pause") and "setup command has been run" in after
    )
    assert later == "/tmp/b\n/tmp/c\n/tmp/s\n"


def test_only_refusals_count_towards_the_most_hosts_that_a_turn_may_ask_for(agent, outside, harness):
    agent.start()
    for allowed, asked in ((True, 11), (False, 10)):
        turn = agent.begin("curl -sS 'http://host[1-11].example.org/file'")
        for _ in range(asked):
            agent.call("Decide", prompt=agent.prompt()["id"], approve=allowed, participant="alice")
        assert ("too many hosts" in agent.results(turn)[-1]) != allowed
    assert len(outside.seen) == 11


def test_http_and_https_at_once_are_one_decision(agent, outside, harness):
    agent.allow("*.example.org")
    agent.start()
    urls = "'http://host[1-9].example.org:{80,443}/file'"
    (result,) = agent.run(f"curl -sS -Z --parallel-immediate {urls}")
    assert "refused" not in result and len(outside.seen) == 18
