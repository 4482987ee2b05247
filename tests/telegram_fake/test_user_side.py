"""Links, polls, long pastes, anonymous administrators, old messages and updates written by hand."""

import base64
import json
import random
import subprocess
import sys

import pytest

from harnessd.ctl.client import Refused
from tests.telegram_fake.driver import CHAT, DAY, keyboard


def test_a_long_paste_arrives_in_parts_that_end_at_breaks(bot, user):
    chance = random.Random(1)
    lines = [" ".join(chance.choices(["word", "😀", "слово"], k=chance.randrange(1, 40))) for _ in range(400)]
    sent = user.Send(text="\n".join(lines))
    parts = bot.heard("message")
    assert "\n".join(part["text"] for part in parts) == "\n".join(lines)
    assert all(2048 < len(part["text"]) <= 4096 for part in parts[:-1])
    assert sent["message_id"] == parts[-1]["message_id"]


def test_a_paste_without_breaks_is_cut_at_the_limit_and_keeps_its_formatting(bot, user):
    user.Send(text="😀" * 4090 + "<b>" + "x" * 10 + "</b>", parse_mode="HTML")
    assert [(len(part["text"]), part["entities"]) for part in bot.heard("message")] == [
        (4096, [{"type": "bold", "offset": 8180, "length": 6}]),
        (4, [{"type": "bold", "offset": 0, "length": 4}]),
    ]
    for text, reason in ((" " * 5000, "non-empty"), ("x" * 1_000_001, "1,000,000")):
        with pytest.raises(Refused, match=reason):
            user.Send(text=text)


def test_an_anonymous_administrator_writes_and_reacts_as_the_group(bot, user, new_chat):
    chat = new_chat()
    bot.getUpdates(allowed_updates=["message", "message_reaction"])
    user.Send(chat=chat, user=2000, text="as myself")
    bot.promoteChatMember(chat_id=chat, user_id=2000, is_anonymous=False, can_manage_chat=True)
    user.SetMember(chat=chat, member=2000, status="administrator", rights=["is_anonymous"])
    hidden = user.Send(chat=chat, user=2000, text="as the group")["message_id"]
    user.React(chat=chat, user=2000, message_id=hidden, emoji="👍")
    own, anonymous, reaction = (update.get("message") or update["message_reaction"] for update in bot.heard())
    assert (own["from"]["id"], "sender_chat" in own) == (2000, False)
    assert (anonymous["from"]["username"], anonymous["sender_chat"]["id"]) == ("GroupAnonymousBot", chat)
    assert (reaction["actor_chat"]["id"], "user" in reaction) == (chat, False)
    origin = bot.forwardMessage(chat_id=CHAT, from_chat_id=chat, message_id=hidden)["forward_origin"]
    assert (origin["type"], origin["sender_chat"]["id"]) == ("chat", chat)
    user.Edit(chat=chat, user=2000, message_id=hidden, text="still the author's to edit")


def test_an_anonymous_owner_is_listed_so_and_replies_to_them_pass_privacy_mode_as_commands(
    bot, user, new_chat
):
    chat = new_chat(bot_status="member")
    user.StayAnonymous(chat=chat)
    assert bot.getChatMember(chat_id=chat, user_id=CHAT)["is_anonymous"]
    first = user.Send(chat=chat, text="rules")["message_id"]
    user.Send(chat=chat, user=2000, text="/report", reply_to=first)
    assert bot.heard("message")[-1]["reply_to_message"]["sender_chat"]["id"] == chat


def test_an_anonymous_administrator_votes_as_the_group(bot, user, new_chat):
    chat = new_chat()
    user.StayAnonymous(chat=chat)
    poll = bot.sendPoll(chat_id=chat, question="?", options=["a", "b"], is_anonymous=False)
    user.Vote(chat=chat, message_id=poll["message_id"], options=[1])
    (answer,) = bot.heard("poll_answer")
    assert (answer["voter_chat"]["id"], answer["user"]["username"]) == (chat, "Channel_Bot")


def test_a_tap_on_a_message_of_over_two_days_comes_without_its_content(bot, user):
    sent = bot.say(reply_markup=keyboard("a"))
    for seconds in (2 * DAY - 60, 120):
        user.Advance(seconds=seconds)
        user.Tap(message_id=sent["message_id"], button="a")
        tap = bot.heard("callback_query")[0]
        assert ("text" in tap["message"]) == (seconds > 120)
    assert tap["message"] == {"message_id": sent["message_id"], "chat": sent["chat"], "date": 0}
    bot.editMessageText(chat_id=CHAT, message_id=sent["message_id"], text="editing still works")


def test_a_start_link_on_a_button_leads_from_a_group_to_the_private_chat(bot, user, new_chat):
    chat, link = new_chat(), f"https://t.me/{bot.getMe()['username']}?start=order-7"
    message_id = bot.say(chat_id=chat, reply_markup=keyboard({"text": "Go", "url": link}))["message_id"]
    assert user.Tap(chat=chat, user=2000, message_id=message_id, button="Go")["chat_id"] == 2000
    (start,) = bot.heard("message")
    assert (start["text"], start["chat"]["id"], start["entities"][0]["length"]) == ("/start order-7", 2000, 6)
    bot.say("now it may write", chat_id=2000)


def test_other_forms_of_link_and_those_that_lead_nowhere(bot, user, new_chat):
    name = bot.getMe()["username"]
    user.Block()
    user.OpenLink(url=f"tg://resolve?domain={name.upper()}&start=a")
    user.OpenLink(url=f"t.me/{name}?startgroup=b", chat=new_chat(bot_status="left"))
    assert bot.heard("message")[-1]["text"] == f"/start@{name} b"
    assert user.texts() == ["/start a"]
    for url, reason in [
        (f"https://t.me/{name}?start=a.b", "ignore the start parameter"),
        (f"https://t.me/{name}?start={'a' * 65}", "ignore the start parameter"),
        (f"https://t.me/{name}", "no start parameter"),
        ("https://t.me/other_bot?start=a", "no bot is called @other_bot"),
        ("https://example.org/?start=a", "leads out of Telegram"),
    ]:
        with pytest.raises(Refused, match=reason):
            user.OpenLink(url=url)


def test_a_bot_hears_of_a_users_poll_and_its_closing_but_not_of_votes(fake, bot, user, new_chat):
    chat = new_chat()
    poll = fake.ctl("poll", "Tea?", "Yes", "No", "--public", "--chat", chat)[0]["message_id"]
    assert bot.heard("message")[0]["poll"]["question"] == "Tea?"
    user.Vote(chat=chat, user=2000, message_id=poll, options=[1])
    assert bot.heard() == []
    assert user.State(chat=chat, user=2000)["messages"][-1]["chosen"] == [1]
    with pytest.raises(Refused, match="did not make that poll"):
        user.ClosePoll(chat=chat, user=2000, message_id=poll)
    user.ClosePoll(chat=chat, message_id=poll)
    (closed,) = bot.heard("poll")
    assert (closed["is_closed"], closed["total_voter_count"]) == (True, 1)
    assert [known["id"] for known in user.Info()["bots"]] == [bot.id]


def test_a_button_that_asks_for_a_quiz_gets_one(bot, user):
    bot.say(reply_markup={"keyboard": [[{"text": "Ask", "request_poll": {"type": "quiz"}}]]})
    user.Press(label="Ask", value="2+2?|4|5")
    poll = bot.heard("message")[0]["poll"]
    assert (poll["type"], poll["correct_option_ids"], len(poll["options"])) == ("quiz", [0], 2)


def test_a_user_can_be_premium(fake, bot, user):
    for position in ("on", "off"):
        fake.ctl("user", "--premium", position)
        user.Send(text="hi")
    assert [message["from"].get("is_premium") for message in bot.heard("message")] == [True, None]


def test_an_update_is_delivered_as_it_is_with_the_next_id(fake, bot, user):
    first = user.Send(text="hi")["update_id"]
    strange = {"kind_of_tomorrow": {"n": 2**60, "nothing": None, "é": [1.5]}}
    fake.ctl("update", json.dumps(strange | {"update_id": 1}))
    command = [sys.executable, "-m", "harnessd.harnessctl", "update", "-"]
    subprocess.run(command, input=b'\xef\xbb\xbf{"message": {"chat": 5}}', env=fake.environment, check=True)
    user.Update(update={"message_reaction": {}})
    assert bot.heard()[1:] == [
        {"update_id": first + 1} | strange,
        {"update_id": first + 2, "message": {"chat": 5}},
        {"update_id": first + 3, "message_reaction": {}},
    ]
    assert [fake.run("harnessctl", "update", text).returncode for text in ("{", "{}", "[1]")] == [2, 1, 1]


@pytest.mark.parametrize(
    "chat", [{"id": 77, "type": "private"}, {"id": -1001234567890, "type": "supergroup", "title": "T"}]
)
def test_the_bot_can_answer_an_update_from_people_that_the_fake_had_never_seen(bot, user, chat):
    sender = {"id": 77, "is_bot": False, "first_name": "Recorded"}
    message = {"message_id": 500, "date": 1, "chat": chat, "from": sender, "text": "from production"}
    user.Update(update={"message": message})
    reply = bot.say(chat_id=chat["id"], reply_parameters={"message_id": 500})
    assert (reply["message_id"], reply["reply_to_message"]["text"]) == (501, "from production")
    user.Update(update={"callback_query": {"id": "42", "from": sender, "message": reply, "data": "a"}})
    bot.answerCallbackQuery(callback_query_id="42", text="Done")
    assert user.Answer(query_id="42")["answer"]["text"] == "Done"


def test_a_malformed_message_in_an_update_does_not_spoil_its_chat(fake, bot, user):
    parts = [{"photo": [{}], "reply_markup": {"a": 1}}, {"rich_message": {"a": 1}}, {"poll": {"a": 1}}]
    for number, part in zip((1, 10, 20), parts, strict=True):
        user.Update(
            update={"message": {"message_id": number, "chat": {"id": CHAT, "type": "private"}} | part}
        )
        bot.forwardMessage(chat_id=CHAT, from_chat_id=CHAT, message_id=number)
    assert fake.run("harnessctl", "state").returncode == 0


def test_a_hard_coded_file_id_works_once_it_is_registered(fake, bot, user, tmp_path):
    file_id = "AgACAgIAAxkBAAI-made_up"
    assert "wrong" in bot.refused("sendDocument", chat_id=CHAT, document=file_id)
    (tmp_path / "menu").write_text("tea")
    fake.ctl("register-file", file_id, tmp_path / "menu", "--name", "menu.txt")
    document = bot.sendDocument(chat_id=CHAT, document=file_id)["document"]
    assert (document["file_name"], document["file_size"]) == ("menu.txt", 3)
    assert bot.http(f"/file/bot{bot.token}/{bot.getFile(file_id=file_id)['file_path']}").body == b"tea"
    for kind in ("photo", "sticker", "video", "voice"):
        user.RegisterFile(file_id=kind, kind=kind)
        assert getattr(bot, "send" + kind.title())(chat_id=CHAT, **{kind: kind})[kind]
    with pytest.raises(Refused, match="not base64"):
        user.RegisterFile(file_id="a", data=base64.b64encode(b"a").decode() + "!")


def test_a_front_end_can_list_users_and_members_and_hear_of_any_change(bot, user, new_chat):
    chat, changes = new_chat(), user.stream("Changes")
    next(changes)
    user.Send(chat=chat, user=2000, text="hi")
    next(changes)
    changes.close()
    assert [each["members"] for each in user.Chats()["chats"] if each["id"] == chat] == [[CHAT, 2000]]
    assert {each["id"] for each in user.Users()["users"]} == {CHAT, 2000}
