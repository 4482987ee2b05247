"""A harness whose state is on a small disk, and the services around it, whose state is not."""

import errno
import os
import re
import shutil
import subprocess
from contextlib import ExitStack, contextmanager, suppress

from harnessd.testing.harness import TemporaryHarness
from harnessd.testing.kit import FakeTelegram
from harnessd.testing.model import ScriptedModel
from tests.support import wait_until
from tests.trackers.github import TOKEN, GitHub
from tests.trackers.redmine import KEY, Redmine
from tests.trackers.rig import SOURCE, Rig
from tests.trackers.stand_in import StandIn

USERS = range(1000, 1010)
DISK_MEGABYTES, LOW_MEGABYTES = 200, 20
PATIENCE_SECONDS = int(os.environ.get("SOAK_PATIENCE", 600))
_INODES = 20_000


def wait(condition, what):
    """The product's pauses between tries grow with an outage, which lasts longer on a slow machine."""
    return wait_until(condition, what, PATIENCE_SECONDS)


class SmallDisk:
    def __init__(self, path):
        self.path = path
        self._filler = path / "filler"

    def __enter__(self):
        self.path.mkdir()
        options = f"size={DISK_MEGABYTES}m,nr_inodes={_INODES},mode=700"
        subprocess.run(["mount", "-t", "tmpfs", "-o", options, "small", self.path], check=True)
        return self

    def __exit__(self, *_):
        subprocess.run(["umount", "--lazy", self.path], check=True)

    def fill(self, left=0):
        """Until no more than that many bytes are free."""
        with self._filler.open("ab") as file:
            while (free := shutil.disk_usage(self.path).free) > left:
                try:
                    os.posix_fallocate(file.fileno(), os.fstat(file.fileno()).st_size, free - left)
                except OSError as error:
                    assert error.errno == errno.ENOSPC  # a daemon took some meanwhile

    def take_inodes(self):
        with suppress(OSError):
            for number in range(_INODES):
                (self.path / f"empty{number}").touch()

    def make_room(self):
        self._filler.unlink()


class Hook(StandIn):
    """The operator's webhook."""

    routes = (("POST /", "take"),)

    def refusal(self, request):
        return None

    def take(self, request):
        return 204, b""

    def alerts(self):
        """A POST that a kill left unanswered comes again, with the same id."""
        return list({each.json["id"]: each.json for each in list(self.requests)}.values())

    def states(self, cause):
        return [each["state"] for each in self.alerts() if each["cause"] == cause]


class Site(Rig):
    disk: SmallDisk
    hook: Hook
    hub: GitHub
    redmine: Redmine
    telegram: FakeTelegram

    def causes(self):
        return {each["cause"] for each in self.conductor.call("Problems")["problems"]}

    def logged_alerts(self):
        return re.findall(r"(?m)((?:⚠️ Needs attention|✅ Cleared): .*) alert=\w+$", self.log("conductor"))

    def shown(self, user):
        return [each.text for each in self.telegram.user(user).messages() if each.from_bot]


@contextmanager
def running_site(script, **settings):
    with ExitStack() as stack:
        outside = stack.enter_context(TemporaryHarness())
        outside.start("telegram-fake")
        site = stack.enter_context(Site(stack.enter_context(ScriptedModel(script, keep=10))))
        site.forks = None  # so that a daemon's memory is its own
        site.disk = stack.enter_context(SmallDisk(site.state_dir))
        site.hook, site.redmine = stack.enter_context(Hook()), stack.enter_context(Redmine())
        site.hub = stack.enter_context(GitHub(outside.root / "github"))
        site.telegram = stack.enter_context(FakeTelegram(outside.fake.path, 1))
        site.telegram.timeout = PATIENCE_SECONDS
        bot = {"api_url": outside.fake_url, "token": "literal:1:soak", "messages_per_second": 1000}
        redmine = {"url": site.redmine.url, "token": f"literal:{KEY}", "actors": [5], "poll_seconds": 0}
        github = {"url": site.hub.url, "token": f"literal:{TOKEN}", "poll_seconds": 3}
        alerts = {"after_seconds": 0.5, "least_free_megabytes": LOW_MEGABYTES}
        site.configure(
            telegram=bot | {"users": list(USERS)},
            events={"redmine": SOURCE | redmine, "github": SOURCE | github},
            alerts=alerts | {"webhook": f"literal:{site.hook.url}/"},
            turn={"mode": "auto", "max_tokens_per_day": 10**12},
        )
        site.configure(**settings)
        for user in USERS:
            site.telegram.user(user).send("/start")
        site.start("events", "conductor")
        try:
            yield site
        except BaseException:
            for name in ("events", "conductor"):
                lines = [line for line in site.log(name).splitlines() if re.search("error|warning|^ ", line)]
                kinds = {re.sub(r"\d+", "", line): line for line in lines[-500:]}
                print(f"--- {name}", *kinds.values(), sep="\n")
            raise
