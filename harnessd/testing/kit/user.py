"""What a person does in a chat."""

import base64
from functools import cached_property, partial
from pathlib import Path

from harnessd.errors import HarnessError
from harnessd.testing.kit.actions import Actions
from harnessd.testing.kit.aio import AsyncUser
from harnessd.testing.kit.chat import encoded
from harnessd.testing.kit.values import (
    Answer,
    Button,
    ExpectationFailed,
    FileRef,
    Json,
    Message,
    MessageRef,
    MiniApp,
    Text,
    Wanted,
    describe,
    holds,
)


class User(Actions):
    """One person in one chat. The actions here wait for something or read a file; the others are generated."""

    @cached_property
    def aio(self) -> AsyncUser:
        """The same for async tests, where a blocking wait would stall a bot on the test's own loop."""
        return AsyncUser(self)

    def send_file(
        self,
        file: FileRef,
        *,
        name: str | None = None,
        kind: str = "document",
        caption: str | None = None,
        album: str | None = None,
        reply_to: MessageRef | None = None,
        thread: int | None = None,
    ) -> int:
        """Send bytes, or the file at a path, as a document, photo and so on. Files with one `album` value form one."""
        own_name = "file" if isinstance(file, bytes) else Path(file).name
        return self._write(
            "SendFile",
            data=encoded(file),
            name=name or own_name,
            kind=kind,
            caption=caption,
            album=album,
            reply_to=reply_to,
            thread=thread,
        )

    def vote(self, poll: MessageRef, *options: int) -> None:
        self._act("Vote", message_id=poll, options=options)

    def tap(self, button: str, on: MessageRef | None = None, *, timeout: float | None = None) -> None:
        """Tap an inline button, by label or callback data. By default on the newest message to have it."""
        __tracebackhide__ = True
        message = on or self.wait_until(
            partial(self._newest_with, button), f"a {Wanted(buttons=[button])}", timeout
        )
        self._act("Tap", message_id=message, button=button)

    def press(self, label: str, value: str | None = None, *, timeout: float | None = None) -> None:
        """Press a button of the reply keyboard, once there is one. `value` is what the button asks for."""
        __tracebackhide__ = True
        self.wait_until(lambda state: _is_offered(state, label), f"a reply keyboard with [{label}]", timeout)
        self._act("Press", label=label, value=value)

    def open_app(
        self,
        button: str | None = None,
        *,
        on: MessageRef | None = None,
        link: str | None = None,
        timeout: float | None = None,
    ) -> MiniApp:
        """Open the Mini App of a button, once there is one, or of a link; else that of the menu button."""
        __tracebackhide__ = True

        def place(state: Json) -> int | None:
            """The newest message with the button, or 0 for the reply keyboard."""
            return self._newest_with(button or "", state) or (0 if _is_offered(state, button or "") else None)

        if button and not on:
            on = self.wait_until(place, f"a button [{button}]", timeout)
        return MiniApp(**self._act("OpenApp", button=button, message_id=on, link=link)["app"])

    def expect_answer(self, text: Text = "", *, timeout: float | None = None) -> Answer:
        """Wait for the bot to answer the last tap, which is what stops the button's spinner."""
        __tracebackhide__ = True
        if not self._last_query:
            raise HarnessError("there is no tap to be answered", "Tap a callback button first")
        given = self._answer(self._last_query, "an answer to the tap", timeout)
        answer = Answer(given.get("text") or "", bool(given.get("show_alert")), given.get("url"))
        if not holds(answer.text, text):
            raise ExpectationFailed(f"expected an answer {describe(text)}, but it was {answer.text!r}")
        return answer

    def inline_query(
        self, query: str, *, offset: str | None = None, timeout: float | None = None
    ) -> list[Json]:
        """Type an inline query, and wait for the bot's results."""
        __tracebackhide__ = True
        query_id = self._act("InlineQuery", query=query, offset=offset)["query_id"]
        return list(self._answer(query_id, "an answer to the inline query", timeout)["results"])

    def choose(self, result_id: str) -> None:
        """Send one of the last inline query's results to the chat."""
        self._act("ChooseResult", query_id=self._last_query or "", result_id=result_id)

    def pay(
        self,
        invoice: MessageRef | str,
        shipping_option: str | None = None,
        *,
        tip: int | None = None,
        timeout: float | None = None,
    ) -> str | None:
        """Check out an invoice or its link. Gives None once paid, or the bot's reason for declining."""
        __tracebackhide__ = True
        named = {"link" if isinstance(invoice, str) else "message_id": invoice}
        query_id = self._act("Pay", **named, shipping_option=shipping_option, tip=tip)["query_id"]
        outcome = self._answer(query_id, "an answer to the checkout", timeout)
        return None if outcome["ok"] else str(outcome.get("error_message"))

    def download(self, message: Message) -> bytes:
        """The file in a message."""
        if not message.media or "file_id" not in message.media:
            raise HarnessError(f"message {message.id} holds no file")
        return base64.b64decode(
            self._connection.client.call("Download", file_id=message.media["file_id"])["data"]
        )

    def _newest_with(self, button: str, state: Json) -> int | None:
        """An inline result with buttons is the user's own message, so those count too."""
        return next((each.id for each in reversed(self._messages_in(state)) if each.button(button)), None)

    def _answer(self, query_id: str, what: str, timeout: float | None) -> Json:
        __tracebackhide__ = True
        seconds = self._connection.seconds(timeout)
        answer: Json | None = self._connection.client.call("Answer", query_id=query_id, timeout=seconds)[
            "answer"
        ]
        if answer is None:
            raise self._connection.gave_up(what, timeout)
        return answer


def _is_offered(state: Json, label: str) -> bool:
    rows = (state.get("keyboard") or {}).get("rows", [])
    return any(Button.of(button).is_called(label) for row in rows for button in row)
