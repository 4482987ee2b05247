"""Compares the fake's methods, and the arguments that they read, with the Bot API's as aiogram lists them."""

import subprocess
import sys

import pytest
from aiogram import Bot, methods

from harnessd.telegram_fake.methods import METHODS
from harnessd.testing.kit import FakeTelegram
from tests.kit.test_result_types import TOURS
from tests.support import REPOSITORY, wait_until
from tests.telegram_fake.touring import CheckingSession, newest

REFERENCE = {
    kind.__api_method__: {field.alias or name for name, field in kind.model_fields.items()}
    for kind in map(vars(methods).get, methods.__all__)
    if isinstance(getattr(kind, "__api_method__", None), str)
}
# Telegram takes any value for these, and they change nothing that the fake has.
WITHOUT_EFFECT = {
    "every method": "disable_notification cache_time is_personal is_big revoke_messages supports_streaming",
    "sendChatAction": "message_thread_id",
    "sendPoll": "shuffle_options hide_results_until_closes",
    "sendInvoice createInvoiceLink": "photo_size photo_width photo_height",
    "createInvoiceLink sendInvoice": "send_email_to_provider send_phone_number_to_provider",
    "setBusinessAccountGiftSettings": "show_gift_button",
    "postStory repostStory": "post_to_chat_page protect_content",
    "getUserProfileAudios": "offset limit",
    "getUserGifts getChatGifts getBusinessAccountGifts": (
        "exclude_from_blockchain exclude_limited exclude_limited_non_upgradable "
        "exclude_limited_upgradable exclude_unique exclude_unsaved"
    ),
    # These three are always refused.
    "approveSuggestedPost transferGift upgradeGift": "send_date new_owner_chat_id star_count keep_original_details",
}
# The first is read only under the throttle. Telegram reads the second only in a channel's direct messages.
# The third is an upload, which is not traced.
UNREAD_ON_TOUR = "allow_paid_broadcast direct_messages_topic_id certificate"


def excused(method):
    rows = (
        names for group, names in WITHOUT_EFFECT.items() if group == "every method" or method in group.split()
    )
    return {name for names in (*rows, UNREAD_ON_TOUR) for name in names.split()}


def test_every_method_is_answered():
    assert len(REFERENCE) >= 185
    assert REFERENCE.keys() - {method.name for method in METHODS.values()} == set()


@pytest.mark.asyncio
async def test_every_argument_is_read(harness):
    log, names = harness.root / "read", set().union(*REFERENCE.values())
    command = [sys.executable, "-m", "tests.telegram_fake.traced", log, *names]
    with subprocess.Popen(command, cwd=REPOSITORY, env=harness.environment) as daemon:  # noqa: ASYNC220
        try:
            wait_until(lambda: harness.run("harnessctl", "bots").returncode == 0, "the fake to start")
            fake = FakeTelegram(harness.runtime_dir / "telegram-fake.sock")
            async with Bot(fake.token, session=CheckingSession(fake.url)) as bot:
                for tour in TOURS:
                    await tour(bot, fake)
                    await newest(bot, "")
        finally:
            daemon.terminate()
    read = set(log.read_text().splitlines())
    wanted = {f"{method} {name}" for method, names in REFERENCE.items() for name in names - excused(method)}
    assert sorted(wanted - read) == []
