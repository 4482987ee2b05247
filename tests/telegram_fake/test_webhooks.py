import json
import queue
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support import wait_until
from tests.telegram_fake.driver import unwritable_timeline


class Hook(BaseHTTPRequestHandler):
    def do_POST(self):
        update = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.address = self.headers["Host"] + self.path
        status, body = self.server.answers.pop(0) if self.server.answers else (200, {})
        self.server.received.put((update["message"]["text"], self.headers["X-Telegram-Bot-Api-Secret-Token"]))
        data = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        if status == 429:
            self.send_header("Retry-After", "3000")
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


@pytest.fixture
def hook():
    with ThreadingHTTPServer(("127.0.0.1", 0), Hook) as server:
        server.answers, server.received = [], queue.Queue()
        server.url = f"http://127.0.0.1:{server.server_port}/hook"
        server.next = lambda: server.received.get(timeout=60)[0]
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_setting_and_deleting_say_what_happened(bot, user, hook):
    assert bot.call("setWebhook", url=hook.url).json["description"] == "Webhook was set"
    user.Advance(seconds=1)
    assert bot.call("setWebhook", url=hook.url).json["description"] == "Webhook is already set"
    assert bot.call("setWebhook", url="").json["description"] == "Webhook was deleted"
    assert bot.call("deleteWebhook").json["description"] == "Webhook is already deleted"


def test_a_webhook_cannot_be_set_twice_in_a_second(bot, hook):
    wait_until(lambda: bot.call("setWebhook", url=hook.url).json.get("parameters") == {"retry_after": 1})


def test_a_refused_webhook_has_still_ended_the_old_one(bot, user, hook):
    bot.setWebhook(url=hook.url)
    user.Advance(seconds=1)
    assert bot.refused("setWebhook", url=hook.url, secret_token="a b").endswith("unallowed characters")
    assert bot.getWebhookInfo()["url"] == ""


@pytest.mark.parametrize(
    ("params", "reason"),
    [
        ({"url": "ftp://localhost"}, "invalid webhook URL specified"),
        ({"secret_token": "a" * 257}, "secret token is too long"),
        ({"secret_token": "a b"}, "secret token contains unallowed characters"),
        ({"url": "https://bot.invalid/"}, "bad webhook: The fake delivers only to loopback; add bot.invalid"),
        ({"url": "http://127.0.0.1@bot.invalid/"}, "bad webhook: The fake delivers only to loopback"),
        ({"url": "http://localhost.invalid/"}, "bad webhook: The fake delivers only to loopback"),
    ],
)
def test_a_bad_webhook_is_refused(bot, hook, params, reason):
    assert bot.refused("setWebhook", **{"url": hook.url} | params).startswith(f"Bad Request: {reason}")


def test_the_hosted_rules_can_be_asked_for(start):
    bot, user = start(hosted_webhook_rules=True, webhook_hosts=["bot.invalid"])
    assert bot.refused("setWebhook", url="http://bot.invalid").endswith(
        "An HTTPS URL must be provided for webhook"
    )
    user.Advance(seconds=1)
    assert bot.refused("setWebhook", url="https://bot.invalid:8000").endswith(
        "only on ports 80, 88, 443 or 8443"
    )
    user.Advance(seconds=1)
    assert bot.setWebhook(url="https://bot.invalid:8443") is True


def test_a_webhook_and_polling_exclude_each_other(bot, hook):
    poll = bot.park()
    bot.setWebhook(url=hook.url)
    assert poll.result(30).json["description"] == "Conflict: terminated by setWebhook request"
    assert bot.refused("getUpdates").startswith(
        "Conflict: can't use getUpdates method while webhook is active"
    )


def test_updates_arrive_in_order_with_the_secret_and_are_retried(bot, user, hook):
    hook.answers = [(500, {})]
    for text in "abc":
        user.Send(text=text)
    bot.setWebhook(url=hook.url, secret_token="s3cret", max_connections=500)
    assert [hook.received.get(timeout=60) for _ in range(4)] == [(text, "s3cret") for text in "aabc"]
    wait_until(lambda: bot.getWebhookInfo()["pending_update_count"] == 0)
    info = bot.getWebhookInfo()
    assert info["last_error_message"] == "Wrong response from the webhook: 500 Internal Server Error"
    assert info["max_connections"] == 100


def test_a_chat_that_must_wait_holds_up_only_itself(bot, user, hook):
    hook.answers = [(429, {})]
    bot.setWebhook(url=hook.url)
    user.Send(text="held")
    assert hook.next() == "held"
    user.Send(text="behind it")
    user.Send(text="another chat", user=2000)
    assert hook.next() == "another chat"
    wait_until(lambda: bot.getWebhookInfo()["pending_update_count"] == 2)
    bot.deleteWebhook()
    assert [message["text"] for message in bot.heard("message")] == ["held", "behind it"]


def test_a_method_in_the_response_is_run_unless_it_is_excepted(bot, user, hook):
    hook.answers = [
        (200, {"method": "deleteWebhook"}),
        (200, {"method": "sendMessage", "chat_id": 1000, "text": "pong"}),
    ]
    bot.setWebhook(url=hook.url)
    user.Send(text="one")
    user.Send(text="two")
    assert user.Wait(text="pong", timeout=60)["message"]
    assert [call["method"] for call in user.Calls()["calls"]] == ["setWebhook", "sendMessage"]


def test_pending_updates_can_be_dropped(bot, user):
    user.Send(text="old")
    bot.deleteWebhook(drop_pending_updates=True)
    assert bot.getUpdates() == []


def test_an_unreachable_webhook_is_reported(fake, bot, user):
    bot.setWebhook(url=f"http://{fake.reserve_address()}/")
    user.Send(text="hello?")
    assert wait_until(lambda: bot.getWebhookInfo().get("last_error_message")) == "Connection refused"


def test_delivery_resumes_after_a_crash(harness, start, hook):
    bot, user = start()
    hook.answers = [(429, {})]
    bot.setWebhook(url=hook.url)
    user.Send(text="persistent")
    assert hook.next() == "persistent"
    harness.kill("telegram-fake")
    harness.start("telegram-fake")
    assert hook.next() == "persistent"


def test_delivery_goes_on_after_a_failed_commit(fake, bot, user, hook):
    bot.setWebhook(url=hook.url)
    with unwritable_timeline(fake):
        assert bot.call("getMe").status == 500
    user.Send(text="later")
    assert hook.next() == "later"


def test_a_real_domain_is_mapped_to_a_local_port(fake, bot, user, hook):
    url = "https://Bot.example.org:8443/hook?a=1"
    assert "map-webhook" in bot.refused("setWebhook", url=url)
    fake.ctl("map-webhook", "bot.example.org", hook.server_port)
    user.Advance(seconds=1)
    bot.setWebhook(url=url)
    user.Send(text="mapped")
    assert (hook.next(), hook.address) == ("mapped", "bot.example.org:8443/hook?a=1")
    assert bot.getWebhookInfo()["url"] == url
    for address, reason in (
        ("example.org:80", "only to loopback"),
        ("0", "neither a port"),
        ("x", "neither"),
    ):
        assert reason in fake.run("harnessctl", "map-webhook", "bot.example.org", address).stderr


def test_the_config_maps_a_domain_too(start, hook):
    bot, user = start(webhook_map={"bot.example.org": f"127.0.0.1:{hook.server_port}"})
    bot.setWebhook(url="https://bot.example.org/hook")
    user.Send(text="mapped")
    assert hook.next() == "mapped"
