import pytest

from harnessd.ctl.client import Refused
from harnessd.telegram_fake.errors import TooManyRequests
from harnessd.telegram_fake.state.flood import FloodControl
from tests.support import wait_until
from tests.telegram_fake.driver import CHAT


def test_a_flood_fault_answers_as_telegram_does_so_many_times(bot, user):
    user.Fault(method="sendmessage", retry_after=7, times=2)
    answers = [bot.call("sendMessage", chat_id=CHAT, text="x") for _ in range(3)]
    assert [answer.status for answer in answers] == [429, 429, 200]
    assert answers[0].headers["Retry-After"] == "7"
    assert answers[0].json["description"] == "Too Many Requests: retry after 7"
    assert answers[0].json["parameters"] == {"retry_after": 7}
    assert [call.get("fault") for call in user.Calls()["calls"]] == ["status", "status", None]


def test_a_fault_lasts_until_cleared_and_only_where_it_was_aimed(bot, user):
    user.Send(text="hi", user=2000)
    user.Fault(method="*", status=502, chat=CHAT)
    assert bot.refused("sendMessage", chat_id=CHAT, text="x") == "Bad Gateway"
    bot.say(chat_id=2000)
    user.ClearFaults()
    bot.say()


def test_a_slow_edit_lands_after_a_later_one(bot, user):
    where = {"chat_id": CHAT, "message_id": bot.say()["message_id"]}
    user.Fault(method="editMessageText", delay_ms=2000, times=1)
    slow = bot.in_background("editMessageText", text="slow", **where)
    wait_until(lambda: not user.Faults()["faults"], "the slow edit to begin")
    bot.editMessageText(text="fast", **where)
    assert user.texts() == ["fast"]
    assert slow.result(60).status == 200
    assert user.texts() == ["slow"]


@pytest.mark.parametrize(("when", "texts"), [("before", []), ("after", ["x"])])
def test_a_connection_drops_before_or_after_the_effect(bot, user, when, texts):
    user.Fault(method="sendMessage", drop=when)
    with pytest.raises(ConnectionError):
        bot.say("x")
    assert (user.texts(), user.Calls()["calls"][0]["fault"]) == (texts, f"drop-{when}")


def test_a_scripted_reply_stands_in_for_what_is_not_emulated(bot, user):
    user.Fault(method="getStickerSet", result='{"name": "set"}')
    assert bot.getStickerSet(name="set") == {"name": "set"}


@pytest.mark.parametrize(
    ("fault", "complaint"),
    [
        ({"method": "sendMesage", "status": 500}, "Did you mean sendMessage"),
        ({}, "would do nothing"),
        ({"status": 200}, "not a failure"),
        ({"result": "{"}, "not JSON"),
        ({"status": 500, "times": 0}, "positive"),
    ],
)
def test_a_senseless_fault_is_refused(user, fault, complaint):
    with pytest.raises(Refused, match=complaint):
        user.Fault(**{"method": "getMe"} | fault)


def test_throttle_refuses_a_flood_until_its_wait_is_over(start):
    bot, user = start(throttle=True)
    message_id = bot.say()["message_id"]
    edits = (bot.call("editMessageText", chat_id=CHAT, message_id=message_id, text=n) for n in range(200))
    refusal = next(answer for answer in edits if answer.status != 200)
    user.Advance(seconds=refusal.json["parameters"]["retry_after"])
    assert (refusal.status, bot.say("calm")["text"]) == (429, "calm")


def admitted(chats, seconds_apart):
    flood, count = FloodControl(), 0
    for number, chat in enumerate(chats):
        try:
            flood.admit_message(1, chat, 1000 + number * seconds_apart)
            count += 1
        except TooManyRequests:
            pass
    return count


@pytest.mark.parametrize(
    ("chats", "seconds_apart", "count"),
    [([1] * 50, 0, 8), ([1] * 50, 1, 50), ([-1] * 50, 1, 20), ([-1] * 50, 3, 50), (range(1, 51), 0, 30)],
)
def test_the_flood_limits_are_those_of_the_faq(chats, seconds_apart, count):
    assert admitted(chats, seconds_apart) == count
