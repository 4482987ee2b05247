"""Arguments that leave no trace in a call's result, but that a user would notice."""

import base64

import pytest

from harnessd.errors import HarnessError
from tests.support import wait_until
from tests.telegram_fake.driver import CHAT, keyboard
from tests.telegram_fake.test_inline_and_payments import ARTICLE, IN_EUROS

OTHER = 2000


def newest(user, /, **who):
    return user.State(**who)["messages"][-1]


def test_a_message_and_a_pin_can_be_silent(bot, user, new_chat):
    group = new_chat()
    for is_silent in (True, False):
        sent = bot.say(chat_id=group, disable_notification=is_silent)
        bot.pinChatMessage(chat_id=group, message_id=sent["message_id"], disable_notification=is_silent)
        assert ["silent" in message for message in user.State(chat=group)["messages"][-2:]] == [is_silent] * 2


def test_a_video_streams_and_a_reaction_is_big(bot, user):
    sent = bot.sendVideo(chat_id=CHAT, video=("a.mp4", b"video"), supports_streaming=True)
    reaction = [{"type": "emoji", "emoji": "👍"}]
    bot.setMessageReaction(chat_id=CHAT, message_id=sent["message_id"], reaction=reaction, is_big=True)
    assert newest(user)["supports_streaming"]
    assert newest(user)["reactions"] == [{"emoji": "👍", "count": 1, "is_big": True}]
    bot.sendVideo(chat_id=CHAT, video=("a.mp4", b"video"))
    assert "supports_streaming" not in newest(user)


def test_a_cached_answer_to_a_tap_serves_the_same_user_until_it_is_old(bot, user, new_chat):
    group = new_chat()
    tap = {"chat": group, "message_id": bot.say(chat_id=group, reply_markup=keyboard("a", "b"))["message_id"]}
    bot.answerCallbackQuery(
        callback_query_id=user.Tap(button="a", **tap)["query_id"], text="Hi", cache_time=3600
    )
    again = user.Tap(button="a", **tap)
    assert (again["update_id"], user.Answer(query_id=again["query_id"])["answer"]["text"]) == (None, "Hi")
    assert user.Tap(button="b", **tap)["update_id"] and user.Tap(button="a", user=OTHER, **tap)["update_id"]
    user.Advance(seconds=3600)
    assert user.Tap(button="a", **tap)["update_id"]


@pytest.mark.parametrize(
    ("caching", "reach_the_bot"),
    [({}, [False, False]), ({"is_personal": True}, [False, True]), ({"cache_time": 0}, [True, True])],
)
def test_inline_results_are_cached_for_everybody_unless_the_bot_says_otherwise(
    bot, user, caching, reach_the_bot
):
    bot.answerInlineQuery(
        inline_query_id=user.InlineQuery(query="q")["query_id"], results=[ARTICLE], **caching
    )
    again = [user.InlineQuery(query="q", user=asker) for asker in (CHAT, OTHER)]
    assert [bool(sent["update_id"]) for sent in again] == reach_the_bot
    if not reach_the_bot[0]:
        user.ChooseResult(query_id=again[0]["query_id"], result_id="1")
        assert user.texts() == ["first"]
    assert user.InlineQuery(query="q", offset="2")["update_id"]
    user.Advance(seconds=300)
    assert user.InlineQuery(query="q")["update_id"]


@pytest.mark.parametrize(
    ("kind", "revoke", "left_with"),
    [("group", False, True), ("group", True, False), ("supergroup", False, False)],
)
def test_a_banned_user_keeps_the_history_only_in_a_basic_group(bot, user, new_chat, kind, revoke, left_with):
    who = {"chat": new_chat(kind), "user": OTHER}
    user.Send(text="before", **who)
    bot.banChatMember(chat_id=who["chat"], user_id=OTHER, revoke_messages=revoke)
    bot.say("after", chat_id=who["chat"])
    assert [text for text in user.texts(**who) if text] == ["before"] * left_with
    assert "before" in user.texts(chat=who["chat"])


def test_each_user_has_their_own_order_of_options_and_sees_results_only_at_the_end(bot, user, new_chat):
    there = {"chat_id": (group := new_chat())}
    poll = {"question": "?", "options": list("abcdefghijkl"), "open_period": 600}
    there["message_id"] = bot.sendPoll(shuffle_options=True, hide_results_until_closes=True, **poll, **there)[
        "message_id"
    ]
    user.Vote(chat=group, message_id=there["message_id"], options=[3])
    mine, again, theirs = (newest(user, chat=group, user=each) for each in (CHAT, CHAT, OTHER))
    assert sorted(mine["option_order"]) == list(range(12))
    assert mine["option_order"] == again["option_order"] != theirs["option_order"]
    assert (mine["chosen"], mine["media"]["options"][3]["voter_count"]) == ([3], 0)
    assert bot.heard("poll")[0]["options"][3]["voter_count"] == 1
    user.Advance(seconds=600)
    closed = newest(user, chat=group)["media"]
    assert (closed["options"][3]["voter_count"], "close_date" in closed) == (1, False)


def test_a_user_adds_an_option_only_where_the_poll_allows_it(bot, user):
    poll = {"chat_id": CHAT, "question": "?", "options": ["a"], "is_anonymous": False}
    with pytest.raises(HarnessError, match="no more options"):
        user.AddOption(message_id=bot.sendPoll(**poll)["message_id"], text="b")
    user.AddOption(message_id=bot.sendPoll(allow_adding_options=True, **poll)["message_id"], text="b")
    added = bot.heard("message")[0]["poll_option_added"]
    assert [option["text"] for option in added["poll_message"]["poll"]["options"]] == ["a", "b"]


def test_an_invoice_shows_its_photo_and_asks_for_what_it_passes_on(bot, user):
    photo = {"photo_url": "https://example.org/tea.jpg", "photo_width": 99_999, "photo_height": 50}
    terms = {"provider_token": "p", "send_email_to_provider": True, "is_flexible": True}
    sent = bot.sendInvoice(
        chat_id=CHAT, max_tip_amount=9, suggested_tip_amounts=["5"], **photo, **terms, **IN_EUROS
    )
    assert newest(user)["photo"] == {"url": photo["photo_url"], "width": 10_000, "height": 50}
    query_id = user.Pay(message_id=sent["message_id"])["query_id"]
    options = [{"id": "post", "title": "Post", "prices": [{"label": "Post", "amount": 2}]}]
    bot.answerShippingQuery(shipping_query_id=query_id, ok=True, shipping_options=options)
    (checkout,) = bot.heard("pre_checkout_query")
    assert set(checkout["order_info"]) == {"email", "shipping_address"}
    bot.answerPreCheckoutQuery(pre_checkout_query_id=checkout["id"], ok=True)
    assert user.Answer(query_id=query_id)["answer"]["sent_to_provider"] == {"email": "user1000@example.org"}


@pytest.mark.parametrize(
    ("wrong", "reason"),
    [
        ({"prices": [{"label": "a", "amount": 0}]}, "total price must be positive"),
        ({"prices": [{"label": "a", "amount": 10**13}]}, "too big amount of the currency specified"),
        ({"max_tip_amount": "1.50"}, 'can\'t parse "max_tip_amount" as Number'),
        ({"subscription_period": 2_592_000}, "SUBSCRIPTION_EXPORT_MISSING"),
    ],
)
def test_wrong_terms_are_refused_in_telegrams_words(bot, wrong, reason):
    assert (
        bot.refused("sendInvoice", chat_id=CHAT, provider_token="p", **IN_EUROS | wrong)
        == f"Bad Request: {reason}"
    )


def test_each_topic_has_its_own_action_and_draft(bot, user, new_chat):
    def shown(name, field):
        return {each.get("message_thread_id"): each[field] for each in user.State()[name]}

    user.SetBot(topics=True)
    one, two = (bot.createForumTopic(chat_id=CHAT, name=name)["message_thread_id"] for name in "12")
    for topic in (one, two):
        bot.sendMessageDraft(
            chat_id=CHAT, message_thread_id=topic, draft_id=topic, text=f"in {topic}", can_stop=True
        )
    assert shown("drafts", "text") == {one: f"in {one}", two: f"in {two}"}
    user.StopDraft(thread=one)
    assert bot.heard("stopped_message_generation")[0]["message_thread_id"] == one
    assert shown("drafts", "text") == {two: f"in {two}"}

    def only_the_other_topic_goes_on():  # tried again if the five seconds of an action ran out
        for topic in (one, two):
            bot.sendChatAction(chat_id=CHAT, message_thread_id=topic, action="typing")
        bot.say(message_thread_id=one)
        return shown("actions", "action") == {two: "typing"}

    wait_until(only_the_other_topic_goes_on, "one topic's action")
    refusal = bot.refused("sendChatAction", chat_id=new_chat("group"), message_thread_id=5, action="typing")
    assert refusal == "Bad Request: chat is not a forum"


def test_an_ephemeral_answer_takes_the_tapped_messages_place_for_one_user(bot, user, new_chat):
    group = new_chat(bot_status="member")
    menu = bot.say("Menu", chat_id=group, reply_markup=keyboard("a"))["message_id"]
    tap = user.Tap(chat=group, message_id=menu, button="a")["query_id"]
    answer = {"receiver_user_id": CHAT, "callback_query_id": tap, "replace_callback_query_message": True}
    bot.say("Yours", chat_id=group, ephemeral_message_parameters=answer)
    assert [user.texts(chat=group, user=each)[1:] for each in (CHAT, OTHER)] == [["Yours"], ["Menu"]]


def test_a_request_for_users_gives_what_it_asks_for_of_those_who_fit(bot, user):
    request = {"request_id": 1, "user_is_premium": False, "request_name": True}
    bot.say(reply_markup={"keyboard": [[{"text": "Who", "request_users": request}]]})
    user.SetUser(user=3000, premium=True)
    for value, reason in (("2000,2001", "at most 1"), ("3000", "does not fit the button's user_is_premium")):
        with pytest.raises(HarnessError, match=reason):
            user.Press(label="Who", value=value)
    user.Press(label="Who", value="2000")
    assert bot.heard("message")[0]["users_shared"]["users"] == [{"user_id": OTHER, "first_name": "User 2000"}]


def test_profile_music_is_paged(bot, user):
    for name in "abc":
        user.AddProfileAudio(data=base64.b64encode(b"music").decode(), name=name)
    page = bot.getUserProfileAudios(user_id=CHAT, offset=1, limit=1)
    assert (page["total_count"], [audio["file_name"] for audio in page["audios"]]) == (3, ["b"])


def test_a_channels_direct_messages_have_a_topic_for_each_user(bot, user, new_chat):
    chat = user.DirectChat(chat=(channel := new_chat("channel")))["chat_id"]
    post = user.SuggestPost(chat=chat, user=OTHER, text="Buy tea", stars=10)["message_id"]
    assert bot.heard("message")[0]["direct_messages_topic"]["topic_id"] == OTHER
    assert bot.refused("sendMessage", chat_id=chat, text="Hm").endswith("topic must be specified")
    bot.say("Thanks", chat_id=chat, direct_messages_topic_id=OTHER)
    assert [user.texts(chat=chat, user=each) for each in (OTHER, 3000)] == [["Buy tea", "Thanks"], []]
    which = {"chat_id": chat, "message_id": post}
    assert bot.refused("approveSuggestedPost", send_date=2**31 - 1, **which).endswith("send date specified")
    bot.approveSuggestedPost(**which)
    assert user.texts(chat=channel) == ["Buy tea"]
    assert bot.refused("declineSuggestedPost", **which).endswith("can't be used in the method")
    user.SetMember(chat=channel, status="administrator", rights=["can_post_messages"])
    assert bot.refused("sendMessage", chat_id=chat, text="Hm", direct_messages_topic_id=OTHER).endswith(
        "chat not found"
    )


def test_the_notice_of_an_added_option_is_in_the_polls_topic(bot, user, new_chat):
    forum = new_chat("forum")
    topic = bot.createForumTopic(chat_id=forum, name="Lunch")["message_thread_id"]
    terms = {"question": "Where?", "options": ["Here"], "is_anonymous": False, "allow_adding_options": True}
    poll = bot.sendPoll(chat_id=forum, message_thread_id=topic, **terms)
    user.AddOption(chat=forum, message_id=poll["message_id"], text="There")
    assert bot.heard("message")[-1]["message_thread_id"] == topic
