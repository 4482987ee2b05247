import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from tests.telegram_fake.driver import CHAT, Bot, keyboard


def test_the_user_writes_and_commands(fake, bot):
    sent = [fake.ctl(*words)[0] for words in (["inject", "/start now"], ["msg", "plain"], ["cmd", "help"])]
    updates = bot.heard()
    assert [(row["update_id"], row["message_id"]) for row in sent] == [
        (update["update_id"], update["message"]["message_id"]) for update in updates
    ]
    assert [(update["message"]["text"], "entities" in update["message"]) for update in updates] == [
        ("/start now", True),
        ("plain", False),
        ("/help", True),
    ]


def test_buttons_are_listed_and_tapped(fake, bot):
    message_id = bot.say(reply_markup=keyboard("a", {"text": "site", "url": "https://example.org/"}))[
        "message_id"
    ]
    assert [(row["text"], row["callback_data"]) for row in fake.ctl("buttons", message_id)] == [
        ("a", "a"),
        ("site", None),
    ]
    assert fake.ctl("tap", message_id, "a")[0]["update_id"] == bot.heard()[0]["update_id"]
    missed = fake.run("harnessctl", "tap", message_id, "b")
    assert (missed.returncode, "has no button 'b'" in missed.stderr) == (1, True)


def test_a_stranger_can_tap_a_button_that_was_meant_for_another(fake, bot):
    message_id = bot.say(reply_markup=keyboard("a"))["message_id"]
    fake.ctl("tap", message_id, "a", "--user", 2000)
    fake.ctl("tap", message_id, "a", "--user", 2000, "--chat", CHAT)
    taps = [(tap["from"]["id"], tap["message"]["chat"]["id"]) for tap in bot.heard("callback_query")]
    assert taps == [(2000, CHAT)] * 2
    assert "no user 7" in fake.run("harnessctl", "tap", 1, "a", "--user", 2000, "--chat", 7).stderr


def test_state_shows_who_spoke_in_a_group_and_how_a_poll_stands(fake, bot, user, new_chat):
    chat = new_chat()
    poll = bot.sendPoll(chat_id=chat, question="Tea?", options=["Yes", "No"])
    user.Vote(chat=chat, message_id=poll["message_id"], options=[1])
    user.SendLocation(chat=chat, user=2000, latitude=1.5, longitude=2.5)
    assert fake.run("harnessctl", "state", "--chat", chat).stdout.splitlines()[-4:] == [
        "#2    bot   Fake Bot: <poll Tea?>",
        "            0: Yes (0)",
        "            1: No (1)",
        "#3    user  User 2000: <location 1.5 2.5>",
    ]


def test_the_timeline_has_one_safe_line_for_each_call(fake, bot):
    bot.say("streaming ▌", reply_markup=json.dumps(keyboard("a")))
    bot.call("editMessageText", chat_id=CHAT, message_id=9, text="\x1b[2J\nline\x9b")
    bot.call("evil%1b%0a")
    first, second, third = fake.run("harnessctl", "calls").stdout.splitlines()
    assert re.fullmatch(r"\+0\.000s +sendMessage +#1 +len=11 +▌ buttons seq=\d+ +streaming ▌", first)
    assert second.endswith(r"ERROR 400 Bad Request: message to edit not found | \x1b[2J\nline\x9b")
    assert r"evil\x1b\n" in third


def test_calls_errors_and_state_agree(fake, bot, user):
    bot.say()
    bot.call("sendMessage")
    done, failed = fake.ctl("calls")
    assert {"seq", "time", "method", "params", "status", "result"} <= done.keys()
    assert fake.ctl("calls", done["seq"]) == fake.ctl("errors") == [failed]
    (state,) = fake.ctl("state")
    assert (state["calls"], state["api_errors"], state["messages"][0]["from"]) == (2, 1, "bot")


def test_a_long_timeline_comes_whole_in_pages(fake, bot, user):
    for _ in range(12):
        bot.getMe(padding="x" * 1_000_000)
    assert user.Calls()["more"]
    assert len(fake.ctl("calls")) == 12


def test_each_bot_has_its_own_timeline(fake, bot, user):
    bot.say()
    Bot(fake, "7:other").getMe()
    choices = ({}, {"bot": bot.id}, {"all_bots": True})
    assert [[call["bot"] for call in user.Calls(**choice)["calls"]] for choice in choices] == [
        [7],
        [bot.id],
        [bot.id, 7],
    ]


def test_watch_prints_calls_as_they_come(fake, bot):
    bot.getMe()
    command = [sys.executable, "-m", "harnessd.harnessctl", "--json", "watch"]
    with subprocess.Popen(command, env=fake.environment, stdout=subprocess.PIPE) as watch:
        try:
            assert json.loads(watch.stdout.readline())["method"] == "getMe"
            bot.say()
            assert json.loads(watch.stdout.readline())["method"] == "sendMessage"
        finally:
            watch.kill()


def test_wait_ends_when_an_edit_shows_the_text(fake, bot):
    message_id = bot.say("working")["message_id"]
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(fake.ctl, "wait", "done", "--timeout", 60)
        bot.editMessageText(chat_id=CHAT, message_id=message_id, text="all done")
        assert waiting.result()[0]["message_id"] == message_id


def test_wait_ignores_the_user_and_fails_at_its_timeout(fake, bot, user):
    user.Send(text="echo")
    assert fake.run("harnessctl", "wait", "echo", "--timeout", 0.05).returncode == 1


def test_a_watcher_gets_each_new_state(bot, user):
    states = user.stream("WatchState")
    assert next(states)["messages"] == []
    bot.say("new", reply_markup=keyboard("a"))
    assert next(states)["messages"][0]["button_rows"] == keyboard("a")["inline_keyboard"]
    user.Reset()
    assert next(states)["messages"] == []
    states.close()


def test_a_fault_is_set_and_cleared(fake, bot):
    fake.ctl("fault", "getMe", "--status", 500)
    assert bot.call("getMe").status == 500
    fake.ctl("fault", "getMe", "--clear")
    assert bot.call("getMe").status == 200


def test_files_go_as_an_album_and_come_back(fake, bot, tmp_path):
    for name in "ab":
        (tmp_path / name).write_text(name * 3)
    fake.ctl("send-file", tmp_path / "a", tmp_path / "b", "--caption", "both")
    first, second = bot.heard("message")
    assert (first["caption"], first["media_group_id"]) == ("both", second["media_group_id"])
    assert fake.run("harnessctl", "download", second["document"]["file_id"]).stdout == "bbb"


def test_a_forum_is_run_from_the_command_line(fake, bot):
    chat = fake.ctl("create-chat", "forum", "Team")[0]["chat_id"]
    fake.ctl("member", "administrator", "--chat", chat)
    topic = fake.ctl("topic", "Bugs", "--chat", chat)[0]["message_id"]
    fake.ctl("inject", "found one", "--chat", chat, "--user", 2000, "--thread", topic)
    message = bot.heard("message")[-1]
    assert (message["chat"]["title"], message["from"]["id"], message["message_thread_id"]) == (
        "Team",
        2000,
        topic,
    )


def test_a_user_cannot_write_in_anothers_private_chat(fake):
    done = fake.run("harnessctl", "inject", "hi", "--chat", 5, "--user", 6)
    assert (done.returncode, "private chat of user 5" in done.stderr) == (1, True)
