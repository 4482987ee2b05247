import pytest

from harnessd.errors import HarnessError
from tests.telegram_fake.driver import CHAT


def test_topics_need_the_bots_setting(bot, user):
    assert bot.refused("createForumTopic", chat_id=CHAT, name="a") == "Bad Request: the chat is not a forum"
    user.SetBot(topics=True, user_topics=False)
    assert (bot.getMe()["has_topics_enabled"], bot.getMe()["allows_users_to_create_topics"]) == (True, False)
    with pytest.raises(HarnessError, match="does not let users"):
        user.CreateTopic(name="a")


def test_both_sides_talk_in_a_topic_until_it_is_deleted(bot, user):
    user.SetBot(topics=True)
    mine = bot.createForumTopic(chat_id=CHAT, name="Mine")["message_thread_id"]
    theirs = user.CreateTopic(name="Theirs")["message_id"]
    user.Send(text="in", thread=mine)
    user.Send(text="out")
    heard = [(message.get("text"), message.get("message_thread_id")) for message in bot.heard("message")]
    assert heard == [(None, mine), (None, theirs), ("in", mine), ("out", None)]
    assert bot.say("answer", message_thread_id=theirs)["is_topic_message"]
    bot.editForumTopic(chat_id=CHAT, message_thread_id=theirs, name="Renamed")
    assert bot.refused("closeForumTopic", chat_id=CHAT, message_thread_id=mine).endswith(
        "not a supergroup forum"
    )
    bot.deleteForumTopic(chat_id=CHAT, message_thread_id=mine)
    assert list(filter(None, user.texts())) == ["out", "answer"]
    assert bot.refused("sendMessage", chat_id=CHAT, text="x", message_thread_id=mine).endswith(
        "thread not found"
    )


def test_a_draft_belongs_to_its_topic(bot, user):
    user.SetBot(topics=True)
    topic = user.CreateTopic(name="a")["message_id"]
    bot.sendMessageDraft(chat_id=CHAT, draft_id=1, text="so", message_thread_id=topic, can_stop=True)
    bot.say("elsewhere")
    user.StopDraft()
    assert bot.heard("stopped_message_generation")[0]["message_thread_id"] == topic
