import json
import re
from functools import partial

import pytest

from harnessd.harnessctl.main import main
from tests.kit.support import polling_bot
from tests.support import REPOSITORY


def shop(api, update):
    """Greets with a button, answers taps, reports other updates by their kind, and echoes the rest."""
    if query := update.get("callback_query"):
        api.answerCallbackQuery(callback_query_id=query["id"], text="Added")
        api.editMessageText(chat_id=1000, message_id=query["message"]["message_id"], text="Tea: 1.50")
        return
    message = update.get("message", {})
    say = partial(api.say, chat_id=message["chat"]["id"] if message else 1000)
    match message.get("text"):
        case "/start":
            say("Welcome! What would you like?", "Tea")
        case "/bad":
            say("1.5", parse_mode="MarkdownV2")
            say("done")
        case "/poll":
            api.sendPoll(chat_id=1000, question="?", options=["a", "b"], is_anonymous=False)
        case None:
            say(f"got {' '.join([*update, *message])}")
        case text:
            say(f"echo: {text}{' (reply)' * ('reply_to_message' in message)}")


@pytest.fixture
def scenario(telegram_fake, tmp_path, monkeypatch, capsys):
    """Runs `harnessctl scenario` on a file with this text; gives the exit code and all output."""
    monkeypatch.setenv("HARNESSD_RUNTIME_DIR", str(telegram_fake.socket_path.parent))

    def run(text, *options):
        path = tmp_path / "chat.toml"
        path.write_bytes(text.encode())
        code = main(["scenario", *options, str(path)])
        return code, "".join(capsys.readouterr())

    return run


@pytest.fixture
def bot(telegram_fake):
    with polling_bot(telegram_fake.url, shop) as api:
        telegram_fake.wait_for_bot(60)
        yield api


def steps(*tables, head=""):
    return f"timeout = 60\n{head}\nstep = [{', '.join('{' + table + '}' for table in tables)}]"


def test_the_manuals_scenario_passes_again_and_again(scenario, bot):
    text = re.search(r"```toml\n(.*?)```", (REPOSITORY / "docs/scenarios.md").read_text(), re.DOTALL)[1]
    for variant in (text, text, "\ufeff" + text.replace("\n", "  \r\n")):
        code, output = scenario(variant)
        assert (code, output.splitlines()[-1]) == (0, "1 passed, 0 failed"), output


def test_the_users_other_acts_reach_the_bot(scenario, bot):
    code, output = scenario(
        steps(
            'send = "one"',
            'send = "two", reply_to = "echo: one"',
            'expect = "echo: two (reply)"',
            'edit = "three"',
            'expect = "edited_message"',
            "send_location = [1, 2.5]",
            'expect = "location"',
            'send_contact = "+15550100"',
            'expect = "contact"',
            'send = "/poll"',
            "vote = [1]",
            'expect = "poll_answer"',
            'send = "/hi", chat = -5',
            "member = true, chat = -5, user = 2000",
            'expect = "new_chat_members", chat = -5',
            'react = "👍", on = "echo: one"',
            "advance = 60",
            "block = true",
            'expect_call = "sendMessage", status = 403, error = "blocked"',
        )
    )
    assert code == 0, output


def test_a_failure_names_the_step_and_shows_the_conversation(scenario, bot):
    code, output = scenario(
        steps('send = "hi"', 'expect = "echo"', 'expect = "bye", timeout = 0', 'send = "x"')
    )
    assert code == 1
    assert 'step 3 (expect = "bye"): waited 0 s' in output
    assert "user: hi" in output and "bot: echo: hi" in output and "user: x" not in output


def test_messages_from_before_the_scenario_do_not_count(scenario, bot):
    bot.say("stale", "Old")
    for step in ('expect = "stale"', 'expect_shown = "stale"', 'tap = "Old"', 'expect_call = "sendMessage"'):
        assert scenario(steps(f"{step}, timeout = 0"))[0] == 1, step


def test_a_refused_call_fails_the_scenario_unless_it_was_expected_or_allowed(scenario, bot):
    talk = ('send = "/bad"', 'expect = "done"')
    code, output = scenario(steps(*talk))
    assert code == 1 and "every step passed, but Telegram refused sendMessage" in output
    assert scenario(steps(*talk, 'expect_call = "sendMessage", status = 400'))[0] == 0
    assert scenario(steps(*talk, head="allow_errors = true"))[0] == 0


def test_a_scenarios_faults_and_throttle_end_with_it(scenario, bot, telegram_fake):
    text = steps(
        'fault = "sendMessage", status = 502', 'send = "x"', 'expect_call = "sendMessage", status = 502'
    )
    assert scenario(text, "--throttle")[0] == 0
    assert bot.say("works") and not telegram_fake.control("Info")["throttle"]


def test_json_output_is_one_object_per_scenario(scenario, bot):
    code, output = scenario(steps('send = "a"', 'expect = "b", timeout = 0'), "--json")
    outcome = json.loads(output)
    assert (code, outcome["passed"], outcome["failed_step"]) == (1, False, 2)


def test_with_no_bot_the_scenario_fails_and_says_why(scenario):
    code, output = scenario('timeout = 0\n[[step]]\nsend = "hi"')
    assert code == 1 and "No bot has polled" in output


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "no list of steps"),
        ('[step]\nsend = "a"', "Start each with [[step]]"),
        ('[[step]]\nsend = "a"\nsend = "b"\n', "line 3"),
        (steps('send = "a"', 'expct = "b"'), "[step 2] does nothing. Did you mean expect?"),
        (steps('send = "a", expect = "b"'), "[step 1] has both send and expect"),
        (
            steps('send = "a"', 'expect = "b", button = ["x"]'),
            "[step 2] button: unknown key. The nearest is buttons",
        ),
        (steps("send = 5"), "[step 1] send: expected a string"),
        (steps('expect = "(", regex = true'), "not a regular expression"),
        (steps('expect = "a", timeout = nan'), "[step 1] timeout"),
        (steps('send_file = "missing.png"'), "missing.png is not a file"),
    ],
)
def test_a_mistake_in_the_file_is_named_before_anything_runs(scenario, telegram_fake, text, words):
    code, output = scenario(text)
    assert code == 2 and words in output, output
    assert telegram_fake.messages() == []


def test_an_unknown_name_is_a_usage_error(harness):
    done = harness.run("harnessctl", "scenario", "no-such")
    assert done.returncode == 2 and "neither a file nor a shipped scenario" in done.stderr
