"""Messages in a channel's name, and messages for one member's eyes."""

import pytest

from harnessd.errors import HarnessError
from tests.telegram_fake.driver import CHAT, keyboard


def test_a_channels_post_and_its_edit_reach_the_discussion_group(bot, user, new_chat):
    group, channel = new_chat(), new_chat("channel")
    user.LinkChannel(chat=group, channel=channel)
    assert bot.getChat(chat_id=channel)["linked_chat_id"] == group
    posted = bot.say("News", channel)["message_id"]
    (copy,) = bot.heard("message")
    assert (copy["from"]["id"], copy["sender_chat"]["id"], copy["is_automatic_forward"]) == (
        777_000,
        channel,
        True,
    )
    assert copy["forward_origin"]["message_id"] == posted
    bot.editMessageText(chat_id=channel, message_id=posted, text="Corrected")
    assert bot.heard("edited_message")[0]["text"] == "Corrected"
    user.Send(chat=group, text="Comment", reply_to=copy["message_id"])
    assert bot.heard("message")[0]["message_thread_id"] == copy["message_id"]


def test_a_user_writes_as_a_channel_until_it_is_banned(bot, user, new_chat):
    group, channel = new_chat(), new_chat("channel")
    user.SendAs(chat=group, channel=channel, text="Buy")
    (heard,) = bot.heard("message")
    assert (heard["from"]["username"], heard["sender_chat"]["id"]) == ("Channel_Bot", channel)
    bot.banChatSenderChat(chat_id=group, sender_chat_id=channel)
    with pytest.raises(HarnessError, match="banned"):
        user.SendAs(chat=group, channel=channel, text="Buy")


def test_an_ephemeral_message_answers_a_tap_and_only_its_receiver_sees_it(bot, user, new_chat):
    group = new_chat(bot_status="member")
    asked = {"receiver_user_id": CHAT}
    assert (
        bot.call("sendMessage", chat_id=group, text="Psst", ephemeral_message_parameters=asked).status == 400
    )
    tap = user.Tap(
        chat=group, message_id=bot.say("All", group, reply_markup=keyboard("a"))["message_id"], button="a"
    )
    sent = bot.say("Psst", group, ephemeral_message_parameters=asked | {"callback_query_id": tap["query_id"]})
    assert (sent["message_id"], sent["receiver_user"]["id"]) == (0, CHAT)
    assert (user.texts(chat=group)[-1], user.texts(chat=group, user=2000)[-1]) == ("Psst", "All")
    assert bot.refused("deleteMessage", chat_id=group, message_id=sent["ephemeral_message_id"]).endswith(
        "not found"
    )
    which = {"chat_id": group, "receiver_user_id": CHAT, "ephemeral_message_id": sent["ephemeral_message_id"]}
    assert bot.refused("editMessageText", text="Hush", **which).endswith("message to edit not found")
    assert bot.editEphemeralMessageText(text="Hush", **which) is True
    assert user.texts(chat=group)[-1] == "Hush"
