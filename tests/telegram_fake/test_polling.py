import socket
import time

import pytest

from tests.support import wait_until
from tests.telegram_fake.driver import DAY, TOKEN, Bot, keyboard

OTHER_POLL = (
    "Conflict: terminated by other getUpdates request; make sure that only one bot instance is running"
)


def ids(updates):
    return [update["update_id"] for update in updates]


@pytest.fixture
def three(bot, user):
    return [user.Send(text=text)["update_id"] for text in "abc"]


def test_update_ids_start_high_and_rise_by_one(three):
    assert three[0] >= 2_000_000
    assert three == [three[0], three[0] + 1, three[0] + 2]


def test_an_update_is_repeated_until_a_higher_offset_confirms_it(bot, three):
    assert ids(bot.getUpdates()) == ids(bot.getUpdates(offset=0)) == three
    assert ids(bot.getUpdates(offset=three[1])) == ids(bot.getUpdates()) == three[1:]


def test_a_negative_offset_keeps_only_the_last(bot, three):
    assert ids(bot.getUpdates(offset=-2)) == ids(bot.getUpdates()) == three[1:]


def test_an_offset_far_in_the_future_is_ignored(bot, three):
    assert ids(bot.getUpdates(offset=three[-1] + 12)) == three
    assert bot.getUpdates(offset=three[-1] + 11) == []


def test_the_limit_is_clamped(bot, three):
    assert ids(bot.getUpdates(limit=0)) == three[:1]
    assert ids(bot.getUpdates(limit=10_000)) == three


def test_a_parked_poll_is_woken_by_an_update(bot, user):
    poll = bot.park()
    sent = user.Send(text="wake up")
    assert ids(poll.result(30).json["result"]) == [sent["update_id"]]


def test_a_poll_ends_empty_at_its_timeout(bot):
    assert bot.getUpdates(timeout=1) == []


def test_a_second_poll_ends_the_first_with_a_conflict(bot, user):
    first = bot.park()
    second = bot.in_background("getUpdates", timeout=50)
    assert (first.result(30).status, first.result().json["description"]) == (409, OTHER_POLL)
    user.Send(text="for the second")
    assert len(second.result(30).json["result"]) == 1
    assert [call["status"] for call in user.Calls(errors=True)["calls"]] == [409]
    assert user.Calls()["calls"] == []


def test_a_restarted_bot_has_no_conflict_on_record(fake, bot, user):
    host, port = fake.fake_address.split(":")
    with socket.create_connection((host, int(port))) as connection:
        connection.sendall(f"GET /bot{TOKEN}/getUpdates?timeout=50 HTTP/1.1\r\n\r\n".encode())
        wait_until(bot.is_polling)
    bot.getUpdates(timeout=1)
    assert user.State()["api_errors"] == 0


def test_allowed_updates_persist_and_excluded_updates_are_lost(bot, user):
    bot.getUpdates(allowed_updates=["callback_query"])
    bot.getUpdates(allowed_updates="[oops")
    assert user.Send(text="lost")["update_id"] is None
    bot.getUpdates(allowed_updates=["unknown"])
    user.Send(text="kept")
    assert [message["text"] for message in bot.heard("message")] == ["kept"]


def test_reactions_come_only_when_asked_for(bot, user):
    message_id = bot.say()["message_id"]
    assert user.React(message_id=message_id, emoji="👍")["update_id"] is None
    bot.getUpdates(allowed_updates=["message_reaction"])
    user.React(message_id=message_id, emoji="❤️")
    (change,) = bot.heard("message_reaction")
    assert (change["old_reaction"][0]["emoji"], change["new_reaction"][0]["emoji"]) == ("👍", "❤")


def test_updates_expire_by_kind(bot, user):
    user.Send(text="a day")
    user.Tap(message_id=bot.say(reply_markup=keyboard("a"))["message_id"], button="a")
    user.InlineQuery(query="half a minute")
    for seconds, left in ((31, 2), (120, 1), (DAY, 0)):
        user.Advance(seconds=seconds)
        assert len(bot.getUpdates()) == left


def test_what_is_written_before_any_bot_calls_goes_to_the_first(fake, user):
    sent = user.Send(text="early")
    group = user.CreateChat(type="group")["chat_id"]
    first, second = Bot(fake, "1:first"), Bot(fake, "2:second")
    early, added, _ = first.heard()
    assert (early["update_id"], early["message"]["message_id"]) == (sent["update_id"], sent["message_id"])
    assert added["my_chat_member"]["new_chat_member"]["user"]["id"] == 1
    assert first.say(chat_id=group)["chat"]["id"] == group
    assert second.heard() == []
    assert (user.texts(bot=1), user.texts()) == (["early"], [])


def test_a_running_bot_carries_on_through_a_reset(bot, user):
    offset = user.Send(text="before")["update_id"] + 1
    poll = bot.park(offset=offset)
    user.Reset()
    user.Send(text="after")
    (update,) = poll.result(30).json["result"]
    assert (update["message"]["text"], update["update_id"] >= offset) == ("after", True)


def test_a_test_can_wait_until_its_bot_listens(fake, user):
    bot = Bot(fake)
    bot.getMe()
    assert user.WaitForBot(timeout=0) == {"listening": False}
    bot.in_background("getUpdates")
    assert user.WaitForBot(timeout=60) == {"listening": True}


def test_with_throttle_a_repeated_empty_poll_is_held(bot, user):
    user.Throttle(enabled=True)
    began = time.monotonic()
    bot.getUpdates()
    repeat = bot.in_background("getUpdates")
    wait_until(lambda: bot.is_polling() or repeat.done())
    assert not repeat.done() or time.monotonic() - began > 2.9
    user.Send(text="release")
    repeat.result(30)


def test_with_throttle_a_hasty_repeat_gets_one_update(bot, user, three):
    user.Throttle(enabled=True)
    wait_until(lambda: ids(bot.getUpdates()) == three[:1], "two polls within half a second")
