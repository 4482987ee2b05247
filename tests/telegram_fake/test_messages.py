import pytest

from harnessd.ctl.client import Refused
from tests.support import shared_cases
from tests.telegram_fake.driver import BOT_ID, CHAT, DAY, NOT_MODIFIED, Bot, keyboard


@pytest.mark.parametrize(
    ("params", "reason"),
    [
        ({"text": ""}, "message text is empty"),
        ({"text": "é" * 16_385}, "text is too long"),
        ({"text": " \n"}, "text must be non-empty"),
        ({"text": "😀" * 4097}, "message is too long"),
        ({"parse_mode": "rst"}, "unsupported parse_mode"),
        ({"chat_id": ""}, "chat_id is empty"),
        ({"chat_id": 77}, "chat not found"),
        ({"chat_id": "@nobody"}, "chat not found"),
        ({"chat_id": 77, "text": " "}, "chat not found"),
        (
            {"chat_id": 77, "text": "a.", "parse_mode": "markdownv2"},
            "can't parse entities: Character '.' is reserved and must be escaped with the preceding '\\'",
        ),
        ({"reply_to_message_id": 9}, "message to be replied not found"),
        ({"reply_parameters": {"message_id": 9}}, "message to be replied not found"),
        ({"message_thread_id": 9}, "message thread not found"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_message_is_refused_in_telegrams_words(bot, params, reason):
    assert bot.refused("sendMessage", **{"chat_id": CHAT, "text": "x"} | params) == f"Bad Request: {reason}"


def test_the_limit_counts_code_points_after_parsing(bot):
    assert len(bot.say(f"<b>{'😀' * 4096}</b>", parse_mode="HTML")["text"]) == 4096


def test_calls_show_what_was_sent_and_state_what_is_seen(bot, user):
    bot.say("<b>bold</b>\n", parse_mode="HTML")
    assert user.Calls()["calls"][0]["params"] == {
        "chat_id": CHAT,
        "text": "<b>bold</b>\n",
        "parse_mode": "HTML",
    }
    (message,) = user.State()["messages"]
    assert (message["text"], message["entities"]) == ("bold", [{"type": "bold", "offset": 0, "length": 4}])


def test_the_reference_corpus_holds_over_http(bot):
    own = {"parse_mode": "Markdown", "input": "*a*", "text": "a", "exact_on_send": True}
    own["entities"] = [{"type": "bold", "offset": 0, "length": 1}]
    for case in [own, *shared_cases("telegram/formatting.jsonl")]:
        answer = bot.call("sendMessage", chat_id=CHAT, text=case["input"], parse_mode=case["parse_mode"]).json
        if "error" in case:
            assert answer["description"] == case["error"], case
        elif case["exact_on_send"]:
            sent = answer["result"]
            assert (sent["text"], sent.get("entities", [])) == (case["text"], case["entities"]), case


def test_a_bot_may_write_only_to_users_who_want_it(bot, user):
    def refusal():
        return bot.refused("sendMessage", chat_id=2000, text="x")

    user.SetUser(user=2000)
    assert refusal() == "Forbidden: bot can't initiate conversation with a user"
    user.Send(text="/start", user=2000)
    bot.say(chat_id=2000)
    user.Block(user=2000)
    assert refusal() == "Forbidden: bot was blocked by the user"
    assert bot.heard("my_chat_member")[0]["new_chat_member"]["status"] == "kicked"
    user.Block(user=2000, blocked=False)
    bot.say(chat_id=2000)
    user.SetUser(user=2000, deactivated=True)
    assert refusal() == "Forbidden: user is deactivated"


def test_one_counter_spans_a_bots_private_chats_and_basic_groups(fake, bot, user):
    ids = [user.Send(text="x", **who)["message_id"] for who in ({}, {"user": 2000}, {"chat": -5})]
    assert [*ids, bot.say()["message_id"]] == [1, 2, 3, 4]
    assert user.Send(text="x", chat=-1_001_234_567_890)["message_id"] == 1
    assert Bot(fake, "7:other").say()["message_id"] == 1


def test_a_reply_holds_its_original_one_level_deep(bot):
    first = bot.say("one two")
    second = bot.say(reply_parameters={"message_id": first["message_id"], "quote": "two"})
    third = bot.say(reply_to_message_id=second["message_id"])
    assert (second["reply_to_message"], second["quote"]["position"]) == (first, 4)
    assert "reply_to_message" not in third["reply_to_message"]
    assert "reply_to_message" not in bot.say(reply_to_message_id=99, allow_sending_without_reply=True)


def test_an_edit_that_changes_nothing_visible_is_refused(bot):
    where = {"chat_id": CHAT, "message_id": bot.say("same", reply_markup=keyboard("a"))["message_id"]}
    assert bot.refused("editMessageText", text="same\n", reply_markup=keyboard("a"), **where) == NOT_MODIFIED
    assert bot.refused("editMessageReplyMarkup", reply_markup=keyboard("a"), **where) == NOT_MODIFIED
    assert "reply_markup" not in bot.editMessageText(text="same", **where)
    assert bot.refused("editMessageReplyMarkup", **where) == NOT_MODIFIED
    assert bot.editMessageText(text="<i>same</i>", parse_mode="HTML", **where)["edit_date"]


def test_edits_are_refused_in_telegrams_words(bot, user):
    def refusal(message, method="editMessageText", **params):
        params = {"chat_id": CHAT, "message_id": message["message_id"], "text": "new"} | params
        return bot.refused(method, **params).removeprefix("Bad Request: ")

    text, photo = bot.say(), bot.sendPhoto(chat_id=CHAT, photo=("a.png", b"png"))
    forward = bot.forwardMessage(chat_id=CHAT, from_chat_id=CHAT, message_id=text["message_id"])
    markups = ({"keyboard": [["a"]]}, {"remove_keyboard": True}, {"force_reply": True})
    for frozen in (user.Send(text="mine"), forward, *(bot.say(reply_markup=markup) for markup in markups)):
        assert refusal(frozen) == "message can't be edited"
    assert refusal({"message_id": 99}) == "message to edit not found"
    assert refusal(text, text="x" * 4097) == "MESSAGE_TOO_LONG"
    assert refusal(text, reply_markup=markups[0]) == "inline keyboard expected"
    assert refusal(photo) == "there is no text in the message to edit"
    assert refusal(text, "editMessageCaption") == "there is no caption in the message to edit"
    assert bot.refused("editMessageText", text="x") == "Bad Request: message identifier is not specified"


def test_an_old_message_can_be_edited_but_not_deleted(bot, user):
    where = {"chat_id": CHAT, "message_id": bot.say()["message_id"]}
    user.Advance(seconds=2 * DAY + 1)
    assert bot.editMessageText(text="later", **where)["text"] == "later"
    assert bot.refused("deleteMessage", **where) == "Bad Request: message can't be deleted for everyone"


def test_deleted_messages_are_gone(bot, user):
    ids = [bot.say(text)["message_id"] for text in "abc"]
    bot.deleteMessage(chat_id=CHAT, message_id=ids[0])
    assert (
        bot.refused("deleteMessage", chat_id=CHAT, message_id=ids[0])
        == "Bad Request: message to delete not found"
    )
    bot.deleteMessages(chat_id=CHAT, message_ids=[*ids[:2], 99])
    assert user.texts() == ["c"]
    assert bot.refused("deleteMessage", chat_id=CHAT) == "Bad Request: message identifier is not specified"
    assert bot.refused("deleteMessages", chat_id=CHAT, message_ids=[1] * 101) == (
        "Bad Request: too many message identifiers specified"
    )


def test_a_forward_names_its_origin_and_a_copy_does_not(bot, user):
    source = {"chat_id": CHAT, "from_chat_id": CHAT, "message_id": user.Send(text="news")["message_id"]}
    assert bot.forwardMessage(**source)["forward_origin"]["sender_user"]["id"] == CHAT
    copy = user.Message(**bot.copyMessage(**source))["raw"]
    assert (copy["text"], copy["from"]["id"], "forward_origin" in copy) == ("news", BOT_ID, False)
    assert len(bot.copyMessages(message_ids=[1, 2, 50], **source)) == 2


def test_protected_content_is_not_forwarded(bot):
    message_id = bot.say(protect_content=True)["message_id"]
    assert "protected" in bot.refused(
        "forwardMessage", chat_id=CHAT, from_chat_id=CHAT, message_id=message_id
    )


def test_a_pin_shows_in_the_chat_and_makes_a_service_message(bot):
    message = bot.say()
    bot.pinChatMessage(chat_id=CHAT, message_id=message["message_id"])
    assert bot.getChat(chat_id=CHAT)["pinned_message"] == bot.heard("message")[0]["pinned_message"] == message
    bot.unpinChatMessage(chat_id=CHAT)
    assert bot.refused("unpinChatMessage", chat_id=CHAT) == "Bad Request: message to unpin not found"


def test_a_users_edit_reaches_the_bot(bot, user):
    user.Edit(message_id=user.Send(text="tpyo")["message_id"], text="typo")
    assert [message["text"] for message in bot.heard("edited_message")] == user.texts() == ["typo"]
    with pytest.raises(Refused, match="did not write"):
        user.Edit(message_id=bot.say()["message_id"], text="forged")


def test_a_bot_reacts_only_with_what_telegram_offers(bot, user):
    where = {"chat_id": CHAT, "message_id": user.Send(text="hi")["message_id"]}
    bot.setMessageReaction(reaction=[{"type": "emoji", "emoji": "👍"}], **where)
    assert user.State()["messages"][0]["reactions"] == [{"emoji": "👍", "count": 1}]
    refusal = bot.refused("setMessageReaction", reaction=[{"type": "emoji", "emoji": "✅"}], **where)
    assert refusal == "Bad Request: REACTION_INVALID"


def test_an_action_lasts_until_the_next_message(bot, user):
    bot.sendChatAction(chat_id=CHAT, action="typing")
    bot.say()
    assert user.State()["action"] is None
    assert (
        bot.refused("sendChatAction", chat_id=CHAT, action="x")
        == "Bad Request: wrong parameter action in request"
    )


def test_a_draft_is_no_message_and_fades(bot, user):
    assert bot.sendMessageDraft(chat_id=CHAT, draft_id=1, text="<b>so far</b>", parse_mode="HTML") is True
    assert (user.State()["draft"]["text"], user.texts()) == ("so far", [])
    user.Advance(seconds=31)
    assert user.State()["draft"] is None


def test_a_draft_can_be_stopped_and_only_in_a_private_chat(bot, user, new_chat):
    assert (
        bot.refused("sendMessageDraft", chat_id=new_chat(), draft_id=1)
        == "Bad Request: TEXTDRAFT_PEER_INVALID"
    )
    bot.sendMessageDraft(chat_id=CHAT, draft_id=7, can_stop=True)
    user.StopDraft()
    assert bot.heard("stopped_message_generation")[0]["draft_id"] == 7


def test_a_live_location_moves_until_it_is_stopped(bot):
    message = bot.sendLocation(chat_id=CHAT, latitude=1, longitude=2, live_period=60)
    where = {"chat_id": CHAT, "message_id": message["message_id"]}
    moved = bot.editMessageLiveLocation(latitude=3, longitude=4, **where)
    assert moved["location"] == {"latitude": 3, "longitude": 4, "live_period": 60}
    bot.stopMessageLiveLocation(**where)
    assert "can't be edited" in bot.refused("editMessageLiveLocation", latitude=5, longitude=6, **where)


def test_a_fresh_dice_cannot_be_deleted(bot):
    dice = bot.sendDice(chat_id=CHAT, emoji="🏀")
    assert dice["dice"]["value"] in range(1, 6)
    assert "can't be deleted" in bot.refused("deleteMessage", chat_id=CHAT, message_id=dice["message_id"])


def test_votes_are_counted_until_the_poll_is_stopped(bot, user, new_chat):
    chat = new_chat()
    message_id = bot.sendPoll(chat_id=chat, question="?", options=["a", "b"], is_anonymous=False)[
        "message_id"
    ]
    for voter, option in ((1, 0), (2, 0), (2, 1)):
        user.Vote(message_id=message_id, options=[option], chat=chat, user=voter)
    assert [answer["option_ids"] for answer in bot.heard("poll_answer")] == [[0], [0], [1]]
    poll = bot.stopPoll(chat_id=chat, message_id=message_id)
    assert ([option["voter_count"] for option in poll["options"]], poll["is_closed"]) == ([1, 1], True)
    with pytest.raises(Refused, match="closed"):
        user.Vote(message_id=message_id, options=[0], chat=chat)


def test_commands_are_kept_by_scope_and_the_user_sees_the_narrowest(bot, user):
    wide, narrow = ([{"command": name, "description": "d"}] for name in ("wide", "narrow"))
    scope = {"type": "chat", "chat_id": CHAT}
    bot.setMyCommands(commands=wide)
    bot.setMyCommands(commands=narrow, scope=scope)
    assert (bot.getMyCommands(), bot.getMyCommands(language_code="de"), user.State()["commands"]) == (
        wide,
        [],
        narrow,
    )
    bot.deleteMyCommands(scope=scope)
    assert user.State()["commands"] == wide
    bad = [{"command": "Not-valid", "description": "d"}]
    assert bot.refused("setMyCommands", commands=bad) == "Bad Request: BOT_COMMAND_INVALID"


def test_a_profile_text_falls_back_to_the_default_language(bot):
    bot.setMyName(name="Renamed")
    bot.setMyDescription(description="Hallo", language_code="de")
    assert bot.getMe()["first_name"] == bot.getMyName(language_code="de")["name"] == "Renamed"
    assert [bot.getMyDescription(language_code=code)["description"] for code in ("de", "")] == ["Hallo", ""]
