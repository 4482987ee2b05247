import pytest

from tests.web.rig import running


@pytest.fixture(scope="session")
def shared_rig():
    with running("conductor", "web") as rig:
        yield rig


@pytest.fixture
def rig(shared_rig):
    """Its daemons outlive the test, so each test chats as `who`."""
    yield shared_rig
    shared_rig.reset()


@pytest.fixture
def who(request):
    return f"user-{abs(hash(request.node.nodeid)) % 10**8}"
