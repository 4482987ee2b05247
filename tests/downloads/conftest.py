import pytest

from harnessd.testing.model import Reply, ScriptedModel
from tests.conductor.agent import Agent
from tests.downloads.site import Site, new_authority


class Downloader(Agent):
    def allow(self, *hosts):
        self.harness.configure(tools={"sandbox": {"hosts": list(hosts)}})

    def begin(self, *commands, participant="alice"):
        self.replies(*(Reply(bash=command) for command in commands), "Done.")
        return self.say("Go", participant)

    def results(self, turn):
        assert self.finished(turn)["state"] == "done"
        return self.model.requests[-1].results

    def run(self, *commands):
        return self.results(self.begin(*commands))


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    return new_authority(tmp_path_factory.mktemp("authority"))


@pytest.fixture
def site(tmp_path, authority):
    (tmp_path / "file").write_text("content")
    with Site(tmp_path, authority) as site:
        yield site


@pytest.fixture
def agent(harness, authority):
    harness.environment["SSL_CERT_FILE"] = str(authority)
    harness.configure(turn={"mode": "auto"})
    with ScriptedModel(["Done."]) as model:
        yield Downloader(harness, model)
