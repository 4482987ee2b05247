"""Claude Code in the hardened conductor unit, under a real systemd that has only loopback."""

import json
import shutil

import pytest

from tests.real import images, installed
from tests.real.claude_code.program import LOGGED_IN, VERSION, assert_cut_off, install
from tests.real.installed import BOT, Installed
from tests.support import wait_until

LOGIN_DIR = "/var/lib/harnessd/claude/login"
AS_IN_THE_MANUAL = f"env -i HOME=/var/lib/harnessd CLAUDE_CONFIG_DIR={LOGIN_DIR} /usr/local/bin/claude"
SCRIPT = """\
[[on]]
match = "Take a note"
reply = [{ bash = "echo noted | tee -a note.txt" }, "The note says: {{result}}"]
[[on]]
reply = ["So far: {{history}}"]
"""


@pytest.fixture(scope="module")
def container(containers):
    """The shared one, with Claude Code and another script for the model."""

    def play(script):
        container.write("/etc/model.toml", script)
        container.run("systemctl restart model")

    container = containers(images.OLDEST)
    with container.threads() as inside:
        inside.submit(assert_cut_off).result()
    shutil.copy(install(), container.path("/usr/local/bin/claude"))
    play(SCRIPT)
    yield container
    play(installed.SCRIPT)


@pytest.fixture
def system(container):
    with Installed(container) as system:
        system.set_up(more=BOT + '[claude]\nbase_url = "http://127.0.0.1:4000"\n', start=False)
        system.run(f"sed -i '/^.turn.$/a runtime = \"claude\"' {system.config}")
        system.install()
        system.run(f"install -d -m 700 -o harnessd {LOGIN_DIR}")
        container.write(f"{LOGIN_DIR}/.credentials.json", LOGGED_IN, "600", "harnessd")
        system.systemctl("enable --now harnessd.target")
        yield system


def processes(system):
    return set(system.attempt("pgrep -u harnessd '^(tmux|bwrap|claude)'").stdout.split())


def test_claude_finds_the_login_where_the_manual_puts_it(system):
    def claude(words):
        return system.container.run(f"{AS_IN_THE_MANUAL} {words}", user="harnessd")

    assert claude("--version").startswith(VERSION)
    assert json.loads(claude("auth status"))["loggedIn"]


@pytest.mark.parametrize("action", ["restart", "reload", "kill --kill-who=main -s KILL"])
def test_a_restart_resumes_conversations_and_leaves_no_orphan(system, action):
    system.ctl("msg One")
    system.ctl("wait --timeout 60 'So far: One'")
    system.ctl("cmd 'session new'")
    system.ctl("msg 'Take a note'")
    (prompt,) = wait_until(lambda: system.ctl("approvals"), "the approval")
    assert "So far: One" in system.run("harnessctl screen 1")
    before = processes(system)
    assert len(before) >= 5  # the server, and a client and a Claude for each pane

    system.systemctl(f"{action} harnessd-conductor.service")
    wait_until(lambda: not before & processes(system), "the old panes to end")
    system.ctl(f"approve {prompt['id']}")
    system.ctl("wait --timeout 60 'The note says: noted'")
    assert system.run(f"cat '{system.site}/note.txt'") == "noted\n"
    system.ctl("cmd 'session 1'")
    system.ctl("msg Two")
    system.ctl("wait --timeout 60 'So far: One\nTwo'")

    system.systemctl("stop harnessd.target")
    wait_until(lambda: not processes(system), "every pane to end")


def test_a_delivery_becomes_a_report(system):
    assert "So far:" in system.report(system.deliver().json["id"])
