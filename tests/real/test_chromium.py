"""The page in real Chromium."""

import base64
import http.server
import itertools
import shlex
import shutil
import threading

import httpx2
import pytest
from playwright.sync_api import expect, sync_playwright

from harnessd.testing.model import Reply
from tests.real.programs import apt
from tests.web.rig import TOKEN, running

MARKUP = "<img src=x onerror=\"document.title='run'\"><script>document.title='run'</script><h1>big</h1>"
NUMBERS = itertools.count(1)
PIXEL = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        apt("chromium")
    offline = [
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--disable-quic",
    ]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=offline)


@pytest.fixture
def page(browser):
    """Fails the test on a script error, a breach of the page's policy, or a request to another host."""
    with browser.new_context() as context:
        page, problems = context.new_page(), []
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: problems.append(error.stack))
        page.on(
            "console", lambda message: "Security Policy" in message.text and problems.append(message.text)
        )
        page.on("request", lambda request: "//127.0.0.1:" in request.url or problems.append(request.url))
        yield page
        assert problems == []


@pytest.fixture(scope="module")
def shared_rig():
    with running("conductor", "web", "events") as rig:
        yield rig


@pytest.fixture
def rig(shared_rig):
    yield shared_rig
    shared_rig.reset()


@pytest.fixture
def name():
    return f"user-{next(NUMBERS)}"


def open_chat(page, rig, name):
    page.goto(rig.harness.ctl("web", "--participant", name)[0]["link"])
    expect(page.locator(".conversation")).to_have_count(1)


def say(page, text):
    box = page.get_by_label("Message", exact=True)
    expect(box).to_have_value("")
    box.fill(text)
    box.press("Enter")


def button(page, label):
    return page.get_by_role("button", name=label)


def test_chat_and_approve(page, rig, name):
    open_chat(page, rig, name)
    assert TOKEN not in page.url
    say(page, "make clicked")
    expect(page.locator(".prompt pre")).to_have_text("touch clicked")
    button(page, "Approve").click()
    expect(page.locator(".reply").last).to_contain_text("Finished with clicked.")
    expect(page.locator(".call")).to_have_text("✓bashtouch clicked")
    expect(button(page, "Approve")).to_have_count(0)
    assert (rig.directory / "clicked").exists()
    assert rig.logged("prompt.approved")[-1]["participant"] == name

    say(page, "ask")
    expect(button(page, "blue")).to_be_visible()
    page.keyboard.press("Tab")
    page.keyboard.press("2")
    expect(page.locator(".reply").last).to_contain_text("You chose blue.")


def test_reload_in_mid_turn(page, rig, name):
    open_chat(page, rig, name)
    say(page, "hold")
    expect(page.locator(".reply strong")).to_have_text("half")
    page.get_by_label("Message", exact=True).fill("a draft")
    page.reload()
    expect(page.locator(".reply .markdown")).to_have_text("First half.")
    expect(page.get_by_label("Message", exact=True)).to_have_value("a draft")
    rig.model.release()
    expect(page.locator(".reply .markdown")).to_have_text("First half. Second half.")
    expect(page.locator(".entry")).to_have_count(2)


def test_it_reconnects_in_mid_turn(page, rig, name):
    open_chat(page, rig, name)
    say(page, "hold")
    expect(page.locator(".reply strong")).to_have_text("half")
    rig.harness.kill("web")
    expect(page.get_by_role("status")).to_contain_text("Reconnecting")
    say(page, "kept")
    expect(page.locator(".toast")).to_contain_text("cannot be reached")
    rig.model.release()
    rig.harness.start("web")
    expect(page.locator(".reply .markdown")).to_have_text("First half. Second half.")
    expect(page.get_by_label("Message", exact=True)).to_have_value("kept")


def test_commands_the_roster_files_and_stop(page, rig, name):
    open_chat(page, rig, name)
    say(page, "/sta")
    page.keyboard.press("Enter")
    expect(page.locator(".notice")).to_contain_text("Tokens:")
    button(page, "+ New").click()
    expect(page.locator(".conversation[aria-current]")).to_contain_text("#2")
    page.locator("input[type=file]").set_input_files(
        {"name": "a.txt", "mimeType": "text/csv;a=b,c", "buffer": b"up"}
    )
    say(page, "hold")
    expect(page.locator(".reply strong")).to_have_text("half")
    assert [path.read_text() for path in rig.harness.state_dir.glob("work/*/uploads/*a.txt")] == ["up"]
    button(page, "Stop the turn").click()
    expect(page.locator(".notice").last).to_contain_text("Stopped")
    page.locator(".conversation button", has_text="#1").click()
    expect(page.locator(".conversation[aria-current]")).to_contain_text("#1")


def test_a_long_chat_stays_at_its_end_unless_scrolled_up(page, rig, name):
    rig.replies("A line.\n\n" * 80 + "Middle {{hold}}\n\n" + "A line.\n\n" * 80 + "The end")
    open_chat(page, rig, name)
    say(page, "Go")
    expect(page.get_by_text("Middle")).to_be_in_viewport()
    page.mouse.move(600, 300)
    page.mouse.wheel(0, -10_000)
    expect(page.locator(".entry.user")).to_be_in_viewport()
    rig.model.release()
    expect(page.get_by_text("The end")).to_be_attached()
    expect(page.locator(".entry.user")).to_be_in_viewport()
    say(page, "/status")
    expect(page.locator(".notice").last).to_be_in_viewport()


def test_earlier_messages_appear_above_what_is_being_read(page, rig, name):
    for number in range(130):  # each leaves two entries
        rig.say(f"/n{number}x", name)
    open_chat(page, rig, name)
    said = page.locator(".entry.user .text")
    expect(said.first).to_have_text("/n30x")
    button(page, "Show earlier messages").click()
    expect(said).to_have_text([f"/n{number}x" for number in range(130)])
    expect(said.nth(30)).to_be_in_viewport()
    expect(button(page, "Show earlier messages")).to_be_hidden()


def test_markup_is_inert_in_the_chat_and_on_activity(page, rig):
    links = "[a](javascript:document.title='run') ![b](http://other.example/b.png) [ok](https://example.org/)"
    rig.replies(Reply(text=f"{MARKUP}\n\n{links}", bash=f"touch {shlex.quote(MARKUP)}"), MARKUP)
    open_chat(page, rig, "<i>eve</i>")
    say(page, MARKUP)
    expect(page.locator(".entry.user .text")).to_have_text(MARKUP)
    expect(page.locator(".reply p").first).to_have_text(MARKUP)
    expect(page.locator("#who")).to_have_text("<i>eve</i>")
    targets = page.locator(".reply a").evaluate_all("links => links.map(link => link.href)")
    assert targets == ["http://other.example/b.png", "https://example.org/"]
    expect(page.locator("body :is(img, script, h1)")).to_have_count(0)

    rig.replies(MARKUP)
    rig.open_issue(1, title=MARKUP, body=MARKUP)
    page.get_by_role("link", name="Activity").click()
    page.locator(".card", has=page.get_by_role("heading", name="Events")).get_by_role("button").click()
    page.locator("summary", has_text="Report").click()
    expect(page.locator("dialog .markdown")).to_contain_text(["<script>"] * 2)  # the answer and the report
    expect(page.locator("body :is(img, script)")).to_have_count(0)
    assert page.title() == "harnessd"


def test_activity_approves_for_anyone_and_shows_calls_and_tokens(page, rig, name):
    rig.say("make operated", name)
    page.goto(f"{rig.link}&participant=operator#activity")
    expect(page.locator(".asks")).to_contain_text("touch operated")
    button(page, "Approve").click()
    expect(page.locator(".asks article")).to_have_count(0)
    page.locator(".row", has_text="make operated").click()
    expect(page.locator("dialog .markdown")).to_have_text("Finished with operated.")
    expect(page.locator("dialog .tool")).to_contain_text("approved by operator")
    expect(page.locator(".bar").last.locator("i")).to_be_visible()
    expect(page.get_by_role("status")).to_be_hidden()


def test_a_visitor_is_asked_for_the_token_and_for_a_name(page, rig, name):
    page.goto(rig.harness.web_url)
    page.get_by_label("Token").fill(TOKEN)
    button(page, "Open").click()
    page.get_by_label("Participant").fill(name)
    button(page, "Continue").click()
    expect(page.locator(".conversation")).to_have_count(1)
    say(page, "Hello")
    expect(page.locator(".entry.user footer")).to_contain_text(name)
    page.evaluate("localStorage.clear()")
    page.reload()
    expect(page.get_by_label("Token")).to_be_visible()


def test_another_site_cannot_drive_it(page, rig, name):
    open_chat(page, rig, name)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), http.server.BaseHTTPRequestHandler) as other:
        threading.Thread(target=other.serve_forever, args=[0.01], daemon=True).start()
        page.goto(f"http://127.0.0.1:{other.server_port}/")
        other.shutdown()
    send = """([url, participant]) => fetch(url, {
        method: "POST", mode: "no-cors", credentials: "include", body: JSON.stringify({text: "Hello", participant})
    }).catch(() => {})"""
    with page.expect_request("**/Say"):
        page.evaluate(send, [f"{rig.harness.web_url}/api/conductor/Say", name])
    assert name not in [turn["participant"] for turn in rig.turns()]


def test_the_fake_alone_shows_formatting_and_refusals_and_its_buttons_work(page):
    with running("telegram-fake", "web") as rig, httpx2.Client(trust_env=False, timeout=60) as http:

        def bot(method, **parameters):
            return (
                http.post(f"{rig.harness.fake_url}/bot1:test/{method}", json=parameters).json().get("result")
            )

        page.goto(f"{rig.link}#fake")
        expect(page.locator(".phone header")).to_contain_text("No bot has called yet")
        say(page, MARKUP)
        (update,) = bot("getUpdates", timeout=30)
        assert update["message"]["text"] == MARKUP

        text = '🙂 <b>bold <i>both</i></b> <a href="tg://resolve?domain=x">odd</a> &lt;h1&gt;big&lt;/h1&gt;'
        keys = {"inline_keyboard": [[{"text": "<b>Go</b>", "callback_data": "go"}]]}
        sent = bot("sendMessage", chat_id=1000, text=text, parse_mode="HTML", reply_markup=keys)
        bot("sendMessage", chat_id=1000, text=MARKUP, parse_mode="HTML")
        expect(page.locator(".from-bot b i")).to_have_text("both")
        expect(page.locator(".from-user")).to_contain_text(MARKUP)
        expect(page.locator(".refused")).to_contain_text("can't parse entities")
        page.locator(".refused summary").click()
        expect(page.locator(".refused pre")).to_contain_text("<script>")
        expect(page.locator("main :is(img, script, h1, a[href^=tg])")).to_have_count(0)

        button(page, "<b>Go</b>").click()
        (update,) = bot("getUpdates", offset=update["update_id"] + 1, timeout=30)
        assert update["callback_query"]["data"] == "go"
        bot("answerCallbackQuery", callback_query_id=update["callback_query"]["id"], text="Got it")
        bot("editMessageText", chat_id=1000, message_id=sent["message_id"], text="Changed")
        expect(page.locator(".toast")).to_have_text("Got it")
        expect(page.locator(".from-bot")).to_contain_text("Changed")
        expect(page.locator(".keys")).to_have_count(0)

        bot("sendPoll", chat_id=1000, question="Tea?", options=[{"text": "With milk"}, {"text": "Without"}])
        button(page, "With milk").click()
        expect(button(page, "With milk")).to_contain_text("1")
        bot("sendMessage", chat_id=1000, text="Pick", reply_markup={"keyboard": [["Left", "Right"]]})
        button(page, "Right").click()
        expect(page.locator(".from-user").last).to_contain_text("Right")
        page.locator("input[type=file]").set_input_files(
            {"name": "p.png", "mimeType": "image/png", "buffer": PIXEL}
        )
        button(page, "Send").click()
        expect(page.locator(".from-user img")).to_have_js_property("naturalWidth", 1)

        rig.harness.fake.call("Reset")
        bot("getMe")
        expect(page.locator(".message")).to_have_count(0)
        expect(page.locator(".timeline details")).to_have_count(1)
        assert page.title() == "harnessd"


def test_no_view_is_wider_than_a_phone(page, rig, name):
    page.set_viewport_size({"width": 340, "height": 640})
    rig.replies(Reply(text=f"{'w' * 200}\n\n```\n{'c' * 200}\n```", bash=f"touch {'f' * 200}"))
    open_chat(page, rig, name)
    say(page, "u" * 200)
    for view in ("Chat", "Activity"):
        page.get_by_role("link", name=view).click()
        expect(button(page, "Approve")).to_be_visible()
        overflows = "each => each.scrollWidth > each.clientWidth"
        assert not page.locator("html, .scroller, .activity, .prompt pre").evaluate_all(
            f"all => all.some({overflows})"
        )
