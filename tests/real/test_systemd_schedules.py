"""Under a real systemd, an idle conductor exits although it has a schedule, and is back in time."""

import time
from datetime import UTC, datetime

import pytest

from tests.real.installed import Installed
from tests.support import wait_until

_GAP_SECONDS = 40


@pytest.mark.timeout(600)
@pytest.mark.parametrize("user", ["root", "alice"], ids=["system", "user"])
def test_a_schedule_fires_after_an_idle_exit_and_after_a_reboot(container, user):
    def log_in():
        if user != "root":
            container.run(
                f"systemd-run -q --wait loginctl enable-linger {user}; systemctl start user@$(id -u {user})"
            )

    # Neither of these connects to the conductor, which would start it.
    def has_exited():
        return harness.show("conductor", "ActiveState") == "inactive"

    def reports():
        return harness.run(f"ls {harness.state}/reports || true").count("schedule-tick")

    def set_timer():
        return harness.systemctl("show --value -p NextElapseUSecRealtime harnessd-conductor.timer")

    def configure(due):
        when = f"{datetime.fromtimestamp(due, UTC):%F %T} UTC"
        harness.write_config("idle_exit_seconds = 1", f'[schedules.tick]\nwhen = "{when}"\nprompt = "Hi"\n')

    def fires_on_time(due, count):
        wait_until(lambda: set_timer() and has_exited(), "the idle exit")
        assert time.time() < due and reports() == count - 1
        time.sleep(max(0, due - time.time()))
        wait_until(lambda: reports() == count, "the report")
        (listed,) = harness.ctl("schedules")
        assert 0 <= listed["last_run"] - due < 5

    log_in()
    with Installed(container, user) as harness:
        harness.set_up(more="", start=False)
        configure(due := int(time.time()) + _GAP_SECONDS)
        harness.systemctl("enable --now harnessd.target")
        fires_on_time(due, 1)

        configure(due := int(time.time()) + _GAP_SECONDS + 20)
        harness.systemctl("restart harnessd-conductor.service")
        wait_until(lambda: set_timer() and has_exited(), "the idle exit")
        container.reboot()
        log_in()
        fires_on_time(due, 2)

        configure(int(time.time()) + 3600)
        harness.systemctl("restart harnessd-conductor.service")
        wait_until(set_timer, "the timer")
        assert harness.systemctl("show --value -p OnClockChange harnessd-conductor.timer") == "yes"
        harness.systemctl("stop harnessd.target")
        wait_until(lambda: not set_timer(), "the timer to stop with the target")
