"""A bot on plain HTTP and a user on the control socket, with nothing of a library in between."""

import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from typing import NamedTuple

from tests.support import wait_until

BOT_ID = 4242
TOKEN = f"{BOT_ID}:AAHsecret-of-the-test-bot"
CHAT = 1000
DAY = 86_400
NOT_MODIFIED = (
    "Bad Request: message is not modified: specified new message content and reply markup are exactly "
    "the same as a current content and reply markup of the message"
)


class Answer(NamedTuple):
    status: int
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Bot:
    """`bot.sendMessage(...)` gives the result, and `bot.refused("sendMessage", ...)` the description."""

    def __init__(self, harness, token=TOKEN):
        self.harness = harness
        self.token = token
        self.id = int(token.partition(":")[0])
        self._offset = 0

    def http(self, path, body=None, **headers):
        connection = HTTPConnection(self.harness.fake_address, timeout=90)
        try:
            headers = {name.replace("_", "-"): value for name, value in headers.items()}
            connection.request("GET" if body is None else "POST", path, body, headers)
            response = connection.getresponse()
            return Answer(response.status, dict(response.headers), response.read())
        finally:
            connection.close()

    def post(self, method, body, content_type="application/json", **headers):
        return self.http(f"/bot{self.token}/{method}", body, content_type=content_type, **headers)

    def call(self, method, /, **params):
        """A value that is a (name, bytes) pair is uploaded."""
        if any(isinstance(value, tuple) for value in params.values()):
            return self.post(method, multipart(params), "multipart/form-data; boundary=BOUNDARY")
        return self.post(method, json.dumps(params).encode())

    def refused(self, method, /, **params):
        answer = self.call(method, **params)
        assert answer.json["ok"] is False, answer.json
        assert answer.json["error_code"] == answer.status
        return answer.json["description"]

    def __getattr__(self, method):
        def succeed(**params):
            answer = self.call(method, **params)
            assert answer.status == 200, answer.json
            return answer.json["result"]

        return succeed

    def say(self, text="hello", chat_id=CHAT, **params):
        return self.sendMessage(chat_id=chat_id, text=text, **params)

    def heard(self, kind=None):
        """The updates since this was last asked; of one kind, their payloads."""
        updates = self.getUpdates(offset=self._offset)
        self._offset = updates[-1]["update_id"] + 1 if updates else self._offset
        return [update[kind] for update in updates if kind in update] if kind else updates

    def in_background(self, method, /, **params):
        pool = ThreadPoolExecutor(1)
        future = pool.submit(self.call, method, **params)
        pool.shutdown(wait=False)
        return future

    def park(self, **params):
        poll = self.in_background("getUpdates", timeout=50, **params)
        wait_until(self.is_polling, "the poll to park")
        return poll

    def is_polling(self):
        return any(bot["polling"] for bot in self.harness.fake.call("Info")["bots"] if bot["id"] == self.id)


class Control:
    """`user.Send(text="hi")` makes that Varlink call."""

    def __init__(self, harness):
        self.stream = harness.fake.stream
        self._call = harness.fake.call

    def __getattr__(self, method):
        return lambda **parameters: self._call(method, **parameters)

    def texts(self, **who):
        return [message["text"] for message in self.State(**who)["messages"]]


@contextmanager
def unwritable_timeline(harness):
    with closing(sqlite3.connect(harness.database_path, isolation_level=None)) as saboteur:
        saboteur.execute("ALTER TABLE fake_calls RENAME TO away")
        try:
            yield
        finally:
            saboteur.execute("ALTER TABLE away RENAME TO fake_calls")


def multipart(params):
    parts = []
    for name, value in params.items():
        if isinstance(value, tuple):
            disposition, data = f'name="{name}"; filename="{value[0]}"', value[1]
        else:
            disposition, data = (
                f'name="{name}"',
                (value if isinstance(value, str) else json.dumps(value)).encode(),
            )
        parts.append(
            f"--BOUNDARY\r\nContent-Disposition: form-data; {disposition}\r\n\r\n".encode() + data + b"\r\n"
        )
    return b"".join(parts) + b"--BOUNDARY--\r\n"


def keyboard(*buttons):
    """One row. A string is a button whose label and data are that string."""
    row = [
        {"text": button, "callback_data": button} if isinstance(button, str) else button for button in buttons
    ]
    return {"inline_keyboard": [row]}
