"""Version 0.3 of the protocol, translated by the SDK."""

from collections.abc import Callable
from typing import Any

from a2a.types import a2a_pb2
from a2a.utils.errors import InvalidParamsError
from google.protobuf.json_format import MessageToDict, ParseDict, ParseError

from harnessd.frontend.frames import Json
from harnessd.text import one_line

METHODS = {
    "message/send": "SendMessage",
    "message/stream": "SendStreamingMessage",
    "tasks/get": "GetTask",
    "tasks/cancel": "CancelTask",
    "tasks/resubscribe": "SubscribeToTask",
}


def upgrade(method: str, params: Json) -> tuple[str, Json, Callable[[Json], Json]]:
    """Today's method and parameters, and what turns each of its results back."""
    # Its models take longer to load than all the rest of this daemon.
    from a2a.compat.v0_3 import conversions, types
    from pydantic import ValidationError

    def downgrade(result: Json) -> Json:
        event = ParseDict({"task": result} if "id" in result else result, a2a_pb2.StreamResponse())
        old: Any = conversions.to_compat_stream_response(event).result
        if event.status_update.status.state == a2a_pb2.TASK_STATE_INPUT_REQUIRED:
            old.final = True
        return dict(old.model_dump(mode="json", by_alias=True, exclude_none=True))

    if method.startswith("message/"):
        # A message may lack its id, as in version 1.0. It is then never taken for a repeat.
        if isinstance(params.get("message"), dict):
            params["message"].setdefault("messageId", "")
        try:
            request = types.SendMessageRequest(id=0, params=types.MessageSendParams.model_validate(params))
            params = MessageToDict(conversions.to_core_send_message_request(request))
        except ValidationError as error:
            first = error.errors()[0]
            where = ".".join(map(str, first["loc"]))
            raise InvalidParamsError(one_line(f"{where}: {first['msg']}", 300)) from None
        except (ValueError, ParseError, RecursionError) as error:
            raise InvalidParamsError(one_line(str(error), 300)) from None
    return METHODS[method], params, downgrade
