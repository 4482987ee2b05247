"""What becomes of a suggested post once it is approved."""

import time

from tests.support import wait_until
from tests.telegram_fake.driver import DAY

READER = 2000


def approve(bot, user, lead_seconds, **terms):
    """Gives the channel."""
    channel = user.CreateChat(type="channel", bot=bot.id)["chat_id"]
    direct = user.DirectChat(chat=channel)["chat_id"]
    suggested = user.SuggestPost(chat=direct, user=READER, text="Buy tea", **terms)["message_id"]
    send_date = int(user.Advance(seconds=0.0)["now"]) + lead_seconds if lead_seconds else 0
    bot.approveSuggestedPost(chat_id=direct, message_id=suggested, send_date=send_date)
    return channel


def test_a_dated_post_appears_at_its_date_and_is_paid_for_a_day_later(bot, user):
    channel = approve(bot, user, DAY, stars=10)
    assert user.texts(chat=channel) == []
    user.Advance(seconds=float(DAY))
    (post,) = bot.heard("channel_post")
    assert (post["text"], post["is_paid_post"]) == ("Buy tea", True)
    assert "can't be edited" in bot.refused(
        "editMessageText", chat_id=channel, message_id=post["message_id"], text="Buy coffee"
    )
    user.Advance(seconds=float(DAY))
    (notice,) = bot.heard("message")
    assert notice["suggested_post_paid"]["star_amount"] == {"amount": 10}
    assert notice["direct_messages_topic"]["topic_id"] == READER


def test_a_paid_post_that_is_deleted_within_a_day_is_refunded(bot, user):
    channel = approve(bot, user, 0, stars=10)
    bot.deleteMessage(chat_id=channel, message_id=bot.heard("channel_post")[0]["message_id"])
    user.Advance(seconds=float(DAY))
    assert bot.heard("message")[0]["suggested_post_refunded"]["reason"] == "post_deleted"


def test_a_post_appears_by_itself_also_after_a_restart(harness, start):
    bot, user = start()
    began = time.time()
    channel = approve(bot, user, DAY)
    user.Advance(seconds=DAY - (time.time() - began) - 2)
    harness.stop("telegram-fake")
    harness.start("telegram-fake")
    wait_until(lambda: user.texts(chat=channel) == ["Buy tea"], "the post to appear")
