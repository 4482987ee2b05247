"""Restarts, idleness, a stuck loop and a full disk, under a real systemd."""

import itertools
import threading
from contextlib import contextmanager

from harnessd.ctl.client import CONDUCTOR, FAKE, Client
from tests.real.installed import BOT, new_issue, post, send_message
from tests.support import wait_until

DAEMONS = ("events", "telegram-fake", "conductor")
MOST_CALLS = 3000


def clients(system):
    sockets = {CONDUCTOR: "conductor.sock", FAKE: "telegram-fake.sock"}
    return [
        Client(name, system.container.path(f"/run/harnessd/{file}"), 120) for name, file in sockets.items()
    ]


@contextmanager
def load(system, pauses, *calls):
    """Repeats each call with a new number until the block ends, and gives their results. An error fails it."""
    ended, numbers, results = threading.Event(), itertools.count(), [[] for _ in calls]

    def repeat(call, found):
        for pause in itertools.islice(itertools.cycle(pauses), MOST_CALLS):
            found.append(call(next(numbers)))
            if ended.wait(pause):
                return
        raise AssertionError("the load ended before the test did")

    with system.container.threads(len(calls)) as pool:
        running = [pool.submit(repeat, *each) for each in zip(calls, results, strict=True)]
        try:
            yield results
        finally:
            ended.set()
        for each in running:
            each.result()


def deliver(number, by="stranger"):
    return post(new_issue(title=f"Delivery {number}", by=by)).json["id"]


def send(number):
    return send_message(f"Message {number}").json["result"]["text"]


def stored_events(system):
    return [event["id"] for event in system.ctl("events --limit 10000")]


def sent_messages(system):
    calls = system.ctl("calls --bot 5")
    return [call["params"]["text"] for call in calls if call["status"] == 200]


def test_restarting_each_daemon_under_load_refuses_no_connection_and_loses_nothing(system):
    system.set_up()
    conductor, fake = clients(system)
    quick = (deliver, deliver, send, lambda _: conductor.call("Status"), lambda _: fake.call("State"))
    with (
        load(system, [0.05], *quick) as (some, others, sent, *_),
        load(system, [0.3], lambda number: deliver(number, by="alice")) as (with_turns,),
    ):
        for name, verb in itertools.product(DAEMONS, ("restart", "reload", "restart")):
            before = len(some), len(sent)
            wait_until(lambda before=before: len(some) > before[0] + 2 and len(sent) > before[1] + 2, "load")
            system.systemctl(f"{verb} harnessd-{name}.service")
    assert stored_events(system) == sorted(some + others + with_turns)
    assert sent_messages(system) == sent

    def reported():
        return sorted(turn["event"] for turn in system.ctl("turns --limit 10000") if turn["state"] == "done")

    wait_until(lambda: reported() == with_turns, "one finished turn for each delivery")
    assert len(system.run(f"ls {system.state}/reports").split()) == len(with_turns) + 1
    assert system.journal("-p err -u 'harnessd*'") == []


def test_idle_daemons_exit_and_no_request_is_lost_to_that(system):
    system.set_up(top="idle_exit_seconds = 0.2", more="[web]\n")
    conductor, _ = clients(system)
    calls = (lambda number: deliver(number, by="alice"), send, lambda _: conductor.call("Status"))
    with load(system, [0.15, 0.2, 0.25, 0.3, 0.35, 2], *calls) as (delivered, sent, _):
        for name in DAEMONS:
            wait_until(
                lambda name=name: len(system.journal(f"-t harnessd-{name} -g 'nothing to do' || true")) >= 3
            )
    system.run("curl -s http://127.0.0.1:8092/")
    wait_until(lambda: not system.attempt("pgrep -u harnessd").stdout, "no process to be left")
    # Counted on disk, as asking would wake the conductor to what it had missed.
    assert len(system.run(f"ls {system.state}/reports").split()) == len(delivered) + 1
    assert (stored_events(system), sent_messages(system)) == (delivered, sent)

    system.write_config(top="idle_exit_seconds = 0.2", more=BOT)
    system.install()
    system.ctl("msg Hello")
    system.ctl("wait --timeout 60 'Hello from the model'")
    pids = [system.show(name, "MainPID") for name in DAEMONS[1:]]
    system.run("sleep 1.5")  # to see that a bot keeps the conductor, and its poll the fake
    assert [system.show(name, "MainPID") for name in DAEMONS[1:]] == pids and "0" not in pids


def test_the_watchdog_restarts_a_stuck_daemon_and_leaves_a_quiet_one(system):
    watchdog = "[Service]\nWatchdogSec=5\n"
    for name in DAEMONS:
        system.container.write(f"/run/systemd/system/harnessd-{name}.service.d/quick.conf", watchdog)
    system.set_up()
    system.systemctl("start harnessd-events harnessd-telegram-fake")
    for stuck in (DAEMONS[:1], DAEMONS[1:]):
        before = {name: system.show(name, "MainPID") for name in DAEMONS}
        for name in stuck:
            system.run(f"kill -STOP {before[name]}")
        for name in stuck:
            wait_until(
                lambda name=name, old=before[name]: system.show(name, "MainPID") not in ("0", old), name
            )
        assert [name for name in DAEMONS if system.show(name, "MainPID") != before[name]] == list(stuck)
    assert "Linux" in system.report(system.deliver().json["id"])
    assert "most recent call first" in system.run("journalctl -u harnessd-events")
    system.run("rm -r /run/systemd/system/harnessd-*")


def test_a_killed_conductor_leaves_no_command_behind_and_its_turn_resumes(system):
    system.set_up()
    system.ctl("msg 'Now take your time'")
    wait_until(lambda: system.attempt("pgrep -x tail").stdout, "the command")
    system.run(f"kill -KILL {system.show('conductor', 'MainPID')}")
    system.ctl("wait --timeout 60 Then:")
    assert not system.attempt("pgrep -x tail").stdout
    wait_until(
        lambda: not system.attempt("pgrep -x bwrap").stdout, "the new conductor's trial sandbox to end"
    )


def test_with_the_disk_full_nothing_is_acknowledged_unstored_and_service_resumes_by_itself(system):
    system.run(f"mkdir {system.state}; mount -t tmpfs -o size=16m,mode=700 none {system.state}")
    try:
        system.run(f"systemd-sysusers --inline 'u harnessd -'; chown harnessd: {system.state}")
        system.set_up()
        first = system.deliver().json["id"]
        system.report(first)
        system.ctl("state")
        assert system.attempt(f"cat /dev/zero > {system.state}/filler").returncode

        deliveries = [new_issue(title=f"Full {number}") for number in range(60)]
        with system.container.threads(4) as pool:
            answers = list(pool.map(post, deliveries))
            messages = list(pool.map(send_message, [f"Full {number}" for number in range(60)]))
        assert {answer.status for answer in answers} in ({503}, {200, 503})
        assert {answer.status for answer in messages} - {200}
        assert "MB free" in system.attempt("harnessd check").stdout
        for name in DAEMONS:  # so that what was acknowledged is known to be on disk, not in memory
            system.systemctl(f"kill --signal=KILL harnessd-{name}.service")
        system.run(f"sleep 4; rm {system.state}/filler")  # their first restart meets the full disk too

        acknowledged = [answer.json["id"] for answer in answers if answer.status == 200]
        assert stored_events(system) == sorted([first, *acknowledged])
        assert sorted(sent_messages(system)) == sorted(
            m.json["result"]["text"] for m in messages if m.status == 200
        )
        assert system.deliver(deliveries[-1]).json["status"] == "stored"

        # Once more, with no restart at all.
        system.report(len(acknowledged) + 2)
        pids = [system.show(name, "MainPID") for name in DAEMONS]
        system.attempt(f"cat /dev/zero > {system.state}/filler")
        wait_until(lambda: system.deliver(new_issue(by="stranger")).status == 503, "the disk to be full")
        system.attempt("harnessctl msg Anyone?")
        system.run(f"rm {system.state}/filler")
        assert "Linux" in system.report(system.deliver().json["id"])
        system.chat_to_command()
        assert [system.show(name, "MainPID") for name in DAEMONS] == pids
        assert "is sound" in system.attempt("harnessd check").stdout
    finally:
        system.run(f"systemctl stop harnessd.target; umount {system.state}")
