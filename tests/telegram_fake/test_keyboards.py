import pytest

from harnessd.ctl.client import Refused
from tests.telegram_fake.driver import CHAT, keyboard

TOO_OLD = "Bad Request: query is too old and response timeout expired or query ID is invalid"
NO_ACTION = "can't parse inline keyboard button: Text buttons are unallowed in the inline keyboard"


@pytest.mark.parametrize(
    ("markup", "reason"),
    [
        ("{", "can't parse reply keyboard markup JSON object"),
        (None, "object expected as reply markup"),
        ("[]", "object expected as reply markup"),
        (
            {"inline_keyboard": [{}]},
            'field "inline_keyboard" of the InlineKeyboardMarkup must be an Array of Arrays',
        ),
        (keyboard({"text": "a"}), NO_ACTION),
        (keyboard({"text": "a", "callback_data": ""}), NO_ACTION),
        (keyboard({"callback_data": "a"}), "can't parse inline keyboard button: Can't find field \"text\""),
        (keyboard("é" * 33), "BUTTON_DATA_INVALID"),
        (
            keyboard({"text": "a", "url": "http://localhost:8000"}),
            "inline keyboard button URL 'http://localhost:8000' is invalid: Wrong HTTP URL",
        ),
        ({"inline_keyboard": keyboard("x" * 64)["inline_keyboard"] * 100}, "reply markup is too long"),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else "",
)
def test_a_bad_keyboard_is_refused_in_telegrams_words(bot, markup, reason):
    assert bot.refused("sendMessage", chat_id=CHAT, text="x", reply_markup=markup) == f"Bad Request: {reason}"


def test_a_keyboard_is_trimmed_silently(bot, user):
    both = {"text": "a", "callback_data": "x" * 64, "url": "example.org"}
    rows = [
        [],
        [{"text": "", "callback_data": "x"}, both],
        *[keyboard(*"abcdefghijklmn")["inline_keyboard"][0]] * 30,
    ]
    kept = bot.say(reply_markup={"inline_keyboard": rows})["reply_markup"]["inline_keyboard"]
    assert kept[0] == [{"text": "a", "url": "http://example.org/"}]
    assert (len(kept[1]), sum(map(len, kept))) == (12, 300)
    shown = user.State()["messages"][0]
    assert (len(shown["button_rows"][1]), len(shown["buttons"])) == (8, 100)


@pytest.mark.parametrize("button", ["yes:1", "✅ Approve", "Approve"])
def test_a_tap_finds_its_button_by_data_or_label(bot, user, button):
    message = bot.say(reply_markup=keyboard("no", {"text": "✅ Approve", "callback_data": "yes:1"}))
    user.Tap(message_id=message["message_id"], button=button)
    (query,) = bot.heard("callback_query")
    assert (query["data"], query["message"]) == ("yes:1", message)
    assert type(query["id"]) is type(query["chat_instance"]) is str


def test_a_tap_on_a_missing_button_names_those_there(bot, user):
    with pytest.raises(Refused, match=r"no button 'c'.*'a', 'b'"):
        user.Tap(message_id=bot.say(reply_markup=keyboard("a", "b"))["message_id"], button="c")


def test_a_stale_tap_carries_an_inaccessible_message(bot, user):
    user.Tap(message_id=5, button="data", stale=True)
    message = bot.heard("callback_query")[0]["message"]
    assert (sorted(message), message["date"]) == (["chat", "date", "message_id"], 0)


def test_a_query_is_answered_briefly_and_in_time_and_only_the_first_answer_shows(bot, user):
    message_id = bot.say(reply_markup=keyboard("a"))["message_id"]
    first, second = (user.Tap(message_id=message_id, button="a")["query_id"] for _ in range(2))
    assert (
        bot.refused("answerCallbackQuery", callback_query_id=first, text="x" * 201)
        == "Bad Request: MESSAGE_TOO_LONG"
    )
    bot.answerCallbackQuery(callback_query_id=first, text="Done", show_alert=True)
    assert bot.answerCallbackQuery(callback_query_id=first, text="Unseen") is True
    assert user.Answer(query_id=first)["answer"] == {"text": "Done", "show_alert": True, "url": ""}
    assert [answer["text"] for answer in user.State()["answers"]] == ["Done"]
    assert bot.refused("answerCallbackQuery", callback_query_id="1") == TOO_OLD
    user.Advance(seconds=61)
    assert bot.refused("answerCallbackQuery", callback_query_id=second) == TOO_OLD


def test_a_reply_keyboard_is_shown_pressed_and_hidden(bot, user):
    markup = {"keyboard": [["Yes", {"text": "Phone", "request_contact": True}]]}
    assert "reply_markup" not in bot.say(reply_markup=markup)
    user.Press(label="Phone")
    bot.say(reply_markup=markup | {"one_time_keyboard": True})
    user.Press(label="Yes")
    contact, text = bot.heard("message")
    assert (contact["contact"]["user_id"], text["text"], user.State()["keyboard"]) == (CHAT, "Yes", None)


def test_a_forced_reply_makes_the_next_message_a_reply(bot, user):
    question = bot.say("Name?", reply_markup={"force_reply": True})
    user.Send(text="Ada")
    user.Send(text="more")
    assert [message.get("reply_to_message") for message in bot.heard("message")] == [question, None]


def test_a_selective_keyboard_is_only_for_those_addressed(bot, user, new_chat):
    chat = new_chat()
    user.Join(chat=chat, user=2000)
    bot.say("@user2000", chat_id=chat, reply_markup={"keyboard": [["a"]], "selective": True})
    assert [bool(user.State(chat=chat, user=member)["keyboard"]) for member in (2000, CHAT)] == [True, False]
