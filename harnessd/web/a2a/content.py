"""What an A2A message holds."""

import base64
import hashlib
from typing import Any

import msgspec
from a2a.types import a2a_pb2
from a2a.utils import errors
from google.protobuf.json_format import MessageToDict

from harnessd.frontend.frames import Json

_DECISIONS = {
    "approve": "approve",
    "yes": "approve",
    "always": "always",
    "rule": "rule",
    "reject": "reject",
    "no": "reject",
}


class _Data(msgspec.Struct):
    """The keys of a data part that mean something here. JSON numbers reach us as floats."""

    button: str | None = None
    entry: float | None = None
    prompt: float | None = None
    answer: str | None = None


class Content:
    def __init__(self, message: a2a_pb2.Message) -> None:
        if not message.parts:
            raise errors.InvalidParamsError("the message has no parts")
        self.id = message.message_id or None
        # The same for a repeat of this message, and for no other.
        self.fingerprint = (
            self.id and hashlib.sha256(message.SerializeToString(deterministic=True)).hexdigest()
        )
        metadata = MessageToDict(message.metadata)
        self.conversation = _conversation(metadata.get("conversation"))
        self.time_zone = zone if isinstance(zone := metadata.get("time_zone"), str) else None
        self.data = _Data()
        self.files: list[Json] = []
        texts = []
        for part in message.parts:
            match part.WhichOneof("content"):
                case "text":
                    texts.append(part.text)
                case "raw":
                    data = base64.b64encode(part.raw).decode()
                    self.files.append(
                        {"name": part.filename or "file", "mime_type": part.media_type, "data": data}
                    )
                case "data":
                    texts.append(self._read(MessageToDict(part.data), is_answer=bool(message.task_id)))
                case _:
                    raise errors.ContentTypeNotSupportedError(
                        "send text, data or a file's bytes: no URL is fetched"
                    )
        self.text = "\n".join(filter(None, texts))
        self.decision = None if self.files else _DECISIONS.get(self.text.strip().rstrip(".!").lower())

    def _read(self, value: Any, *, is_answer: bool) -> str:
        """Data that is not meant for the harness goes to the agent, as JSON."""
        ours = {"button", "prompt", "answer"} if is_answer else {"button"}
        if not (isinstance(value, dict) and ours & set(value)):
            return msgspec.json.encode(value).decode()
        try:
            self.data = msgspec.convert(value, _Data)
        except msgspec.ValidationError as error:
            raise errors.InvalidParamsError(f"in a data part: {error}") from None
        return self.data.answer or ""


def _conversation(value: object) -> int | None:
    if value is None or (isinstance(value, int | float) and 0 < value < 2**53):
        return None if value is None else int(value)
    raise errors.InvalidParamsError("the metadata's conversation is not an id")
