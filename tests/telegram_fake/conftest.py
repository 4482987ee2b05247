import pytest

from harnessd.testing.harness import TemporaryHarness
from tests.telegram_fake.driver import Bot, Control


@pytest.fixture(scope="package")
def shared_fake():
    with TemporaryHarness() as harness:
        harness.start("telegram-fake")
        yield harness


@pytest.fixture
def fake(shared_fake):
    """An empty fake, which must come through the test without an internal error."""
    shared_fake.fake.call("Reset")
    logged = len(shared_fake.log("telegram-fake"))
    yield shared_fake
    assert "Traceback" not in shared_fake.log("telegram-fake")[logged:]


@pytest.fixture
def bot(fake):
    bot = Bot(fake)
    bot.getUpdates()
    return bot


@pytest.fixture
def user(fake):
    return Control(fake)


@pytest.fixture
def start(harness):
    """Starts a fake of the test's own with these settings, and gives its bot and its user."""

    def start(**settings):
        harness.configure(telegram_fake=settings)
        harness.start("telegram-fake")
        return Bot(harness), Control(harness)

    return start


@pytest.fixture
def new_chat(bot, user):
    def create(kind="supergroup", bot_status="administrator", **options):
        chat = user.CreateChat(type=kind, bot_status=bot_status, **options)["chat_id"]
        bot.heard()
        return chat

    return create
