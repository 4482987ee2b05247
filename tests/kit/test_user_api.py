import asyncio
import re
import sys
from functools import partial

import pytest

from harnessd.errors import HarnessError
from harnessd.testing.kit import ExpectationFailed
from tests.kit.support import Api, polling_bot


@pytest.fixture
def telegram(telegram_fake):
    telegram_fake.timeout = 60
    return telegram_fake


@pytest.fixture
def api(telegram):
    api = Api(telegram.url)
    api.getMe()
    return api


def failure(wait, *arguments, **options):
    with pytest.raises(ExpectationFailed) as raised:
        wait(*arguments, timeout=0, **options)
    return str(raised.value)


def echo(api, update):
    api.say(f"echo: {update['message']['text']}", chat_id=update["message"]["chat"]["id"])


def test_a_message_sent_before_the_bot_starts_reaches_it(telegram):
    telegram.send("early")
    with polling_bot(telegram.url, echo):
        assert telegram.expect().text == "echo: early"


def test_each_message_satisfies_one_expect(telegram, api):
    first, second = api.say("same"), api.say("same")
    assert [telegram.expect("same").id for _ in range(2)] == [first["message_id"], second["message_id"]]
    assert "waited 0 s for a message containing 'same'" in failure(telegram.expect, "same")


def test_a_leftover_from_an_earlier_turn_is_no_answer(telegram, api):
    api.say("hello")
    api.say("ok")
    telegram.expect("hello")
    telegram.send("again")
    failure(telegram.expect, "ok")


def test_the_reply_to_the_first_of_several_messages_still_counts(telegram, api):
    telegram.send("a")
    api.say("A")
    telegram.send("b")
    assert telegram.expect("A").text == "A"


def test_expect_sees_a_text_that_was_edited_away_and_expect_shown_does_not(telegram, api):
    sent = api.say("working")
    api.editMessageText(chat_id=1000, message_id=sent["message_id"], text="done")
    assert telegram.expect("working").id == telegram.expect("done").id
    assert telegram.expect_shown("working", count=0) == []
    failure(telegram.expect_shown, "working")


def test_expect_finds_a_message_behind_a_long_timeline(telegram, api):
    for number in range(1100):
        api.say(f"line {number}")
    assert telegram.expect("line 1099", timeout=0).text == "line 1099"
    assert len(telegram.calls("sendmessage")) == 1100


def test_expect_takes_patterns_exact_text_and_buttons(telegram, api):
    api.say("total 12", "✅ Pay")
    api.say("total")
    assert not telegram.expect("total", exact=True, buttons=[]).buttons
    assert "[Cancel]" in failure(telegram.expect, buttons=["Cancel"])
    assert telegram.expect(re.compile(r"\d+$"), buttons=["Pay"]).buttons[0].callback_data == "data:✅ Pay"


def test_a_message_tells_what_is_formatted(telegram, api):
    api.say("😀 <b>big</b> deal", parse_mode="HTML")
    assert telegram.expect("😀 big deal").formatted("bold") == ["big"]


def test_a_message_reads_the_same_from_the_timeline_as_from_the_chat(telegram, api):
    asked = telegram.send_file(b"data", name="a.txt", caption="/look")
    api.say("*hi*", "Go", parse_mode="Markdown", reply_parameters={"message_id": asked})
    api.copyMessage(chat_id=1000, from_chat_id=1000, message_id=asked)
    api.sendVenue(chat_id=1000, latitude=1, longitude=2, title="T", address="A")
    api.sendDice(chat_id=1000)
    assert [telegram.expect() for _ in range(4)] == telegram.messages()[1:]


def test_a_scripted_reply_is_not_a_message(telegram, api):
    telegram.fault("sendMessage", result={"message_id": 5, "chat": {"id": 1000}, "text": "pretend"})
    assert api.say("real")["text"] == "pretend"
    failure(telegram.expect)


def test_a_message_whose_answer_was_lost_still_arrives(telegram, api):
    telegram.fault("sendMessage", drop="after")
    with pytest.raises(OSError):
        api.say("delivered")
    assert telegram.expect().text == "delivered"


def test_expect_shown_counts_and_knows_the_last_message(telegram, api):
    api.say("one")
    api.say("one more")
    assert len(telegram.expect_shown("one", count=2, last=True)) == 2
    telegram.send("mine")
    assert "end with" in failure(telegram.expect_shown, "one", last=True)


def test_silence_is_broken_by_any_message_after_the_last_expected(telegram, api):
    api.say("unread")
    api.say("read")
    telegram.expect("read", exact=True)
    telegram.expect_silence(0.01)
    api.say("extra")
    with pytest.raises(ExpectationFailed, match="extra"):
        telegram.expect_silence(0)


def test_a_tap_goes_to_the_newest_message_with_the_button_and_is_answered(telegram, api):
    api.say("old", "Go")
    new = api.say("new", "Go")
    telegram.tap("Go")
    query = api.getUpdates()[0]["callback_query"]
    assert query["message"]["message_id"] == new["message_id"]
    assert "an answer to the tap" in failure(telegram.expect_answer)
    api.answerCallbackQuery(callback_query_id=query["id"], text="Gone", show_alert=True)
    assert telegram.expect_answer("Gone").show_alert


def test_tapping_a_button_that_is_not_there_says_so(telegram, api):
    sent = api.say("pick", "Go")
    assert "[Stop]" in failure(telegram.tap, "Stop")
    with pytest.raises(HarnessError, match="Stop"):
        telegram.tap("Stop", sent["message_id"])


def test_users_and_groups_have_chats_of_their_own(telegram):
    with polling_bot(
        telegram.url, lambda api, update: "text" in update.get("message", {}) and echo(api, update)
    ):
        telegram.wait_for_bot()
        other, group = telegram.user(2000, first_name="Second"), telegram.group()
        other.send("private")
        telegram.user(2000, group.chat_id).send("/shared")
        assert (other.expect().text, group.expect().text) == ("echo: private", "echo: /shared")
        assert telegram.messages() == []


def test_the_bot_is_an_administrator_of_a_new_channel(telegram, api):
    channel = telegram.group(kind="channel")
    api.sendMessage(chat_id=channel.chat_id, text="News")
    assert channel.expect().text == "News"


def test_errors_are_telegrams_refusals_and_not_a_tests_faults(telegram, api):
    telegram.fault("sendMessage", status=429, retry_after=1, times=1)
    api.say("throttled")
    api.say("1.5", parse_mode="MarkdownV2")
    assert [call.status for call in telegram.errors()] == [400]
    assert "Character '.' is reserved" in failure(telegram.expect, "1.5")


def test_expect_call_compares_parameters_by_value_and_uses_each_call_once(telegram, api):
    api.sendMessage(chat_id="1000", text="5", protect_content="True")
    wait = partial(
        telegram.expect_call, "sendMessage", params={"chat_id": 1000, "text": "5", "protect_content": True}
    )
    assert wait().status == 200
    failure(wait)


def test_the_report_is_safe_for_a_terminal(telegram, api):
    api.say("\x9b31m \x1b[2J <\x1b", parse_mode="HTML")
    api.say("\x9b31m\nsecond line")
    assert all(line.isprintable() for line in telegram.report().splitlines())
    assert "second line" in telegram.report()


def test_a_wait_with_no_bot_says_that_none_is_listening(telegram):
    assert "No bot has polled" in failure(telegram.expect)
    assert "No bot has polled" in failure(telegram.wait_for_bot)


def test_a_bot_between_two_polls_is_not_called_absent(telegram, api):
    api.getUpdates()
    assert "No bot" not in failure(telegram.expect)


def test_a_restarted_bot_is_waited_for_again(telegram):
    script = """import os, urllib.request as web
api = os.environ["TELEGRAM_API_URL"] + "/bot" + os.environ["TELEGRAM_TOKEN"]
for call in ("deleteWebhook?drop_pending_updates=1", "getUpdates?timeout=50", "sendMessage?chat_id=1000&text=heard"):
    web.urlopen(f"{api}/{call}").close()
"""
    for _ in range(2):
        bot = telegram.run_bot(sys.executable, "-c", script, env={"no_proxy": "*"})
        telegram.send("hello")
        telegram.expect("heard")
        bot.stop()


def test_a_bot_that_dies_at_start_fails_at_once_with_its_output(telegram):
    with pytest.raises(ExpectationFailed, match=r"exited with 1(?s:.*)no_such_library"):
        telegram.run_bot(sys.executable, "-c", "import no_such_library")


@pytest.mark.asyncio
async def test_an_async_wait_leaves_the_loop_to_the_bot(telegram, api):
    waiting = asyncio.create_task(telegram.aio.expect("from the loop"))
    await asyncio.sleep(0)
    api.say("from the loop")
    assert (await waiting).text == "from the loop"


@pytest.mark.asyncio
async def test_a_blocking_wait_in_an_async_test_names_the_mistake(telegram):
    assert ".aio" in failure(telegram.expect)


def test_expect_finds_a_rich_messages_buttons_its_thread_and_its_silence(telegram, api):
    telegram.set_bot(topics=True)
    topic = telegram.create_topic("Plans")
    rich = {"html": '<tg-button type="callback_data" data="ok">Agree</tg-button>'}
    api.sendRichMessage(chat_id=1000, rich_message=rich, message_thread_id=topic, disable_notification=True)
    message = telegram.expect(buttons=["Agree"])
    assert (message.thread, message.silent) == (topic, True)
    assert telegram.messages()[-1] == message
    telegram.send_file(b"notes", reply_to=message)
    assert (telegram.messages()[-1].thread, telegram.messages()[-1].silent) == (topic, False)


def test_a_business_chat_is_not_taken_for_the_customers_own(telegram, api):
    telegram.connect_business()
    customer = telegram.user(2000, telegram.business_chat(2000)["chat_id"])
    customer.send("Hello")
    link = api.getUpdates()[0]["business_connection"]["id"]
    api.say("Welcome", chat_id=2000, business_connection_id=link)
    assert customer.expect().text == "Welcome"
    telegram.user(2000).expect_silence(0)
    assert "bot: Welcome" in telegram.report()


def test_only_its_receiver_expects_an_ephemeral_message_and_its_edit(telegram, api):
    group = telegram.group(bot_status="administrator")
    there, other = {"chat_id": group.chat_id, "receiver_user_id": 1000}, telegram.user(2000, group.chat_id)
    sent = api.say("Secret", "Go", **there)
    api.editEphemeralMessageText(ephemeral_message_id=sent["ephemeral_message_id"], text="Gone", **there)
    other.expect_silence(0)
    assert [group.expect(text).id for text in ("Secret", "Gone")] == [sent["ephemeral_message_id"]] * 2


def test_an_inline_results_button_is_tapped_and_its_edit_expected(telegram):
    def answer(api, update):
        if query := update.get("inline_query"):
            markup = {"inline_keyboard": [[{"text": "More", "callback_data": "more"}]]}
            result = {"type": "article", "id": query["offset"], "title": "t", "message_text": "Short"}
            api.answerInlineQuery(inline_query_id=query["id"], results=[result | {"reply_markup": markup}])
        elif tap := update.get("callback_query"):
            api.editMessageText(inline_message_id=tap["inline_message_id"], text="Long")

    with polling_bot(telegram.url, answer):
        telegram.wait_for_bot()
        telegram.choose(telegram.inline_query("q", offset="page2")[0]["id"])
        telegram.tap("More")
        assert telegram.expect().text == "Long"


def test_a_file_may_be_named_by_a_string(telegram_fake, tmp_path):
    (path := tmp_path / "menu.txt").write_bytes(b"tea")
    telegram_fake.register_file("MENU", str(path))
    Api(telegram_fake.url).sendDocument(chat_id=1000, document="MENU")
    assert telegram_fake.download(telegram_fake.expect(kind="document")) == b"tea"
