"""ask_user: a question to the person."""

from typing import Annotated

from msgspec import Meta, Struct

from harnessd.agent.tools import Question
from harnessd.tools.typed import TypedTool

_Option = Annotated[str, Meta(min_length=1, max_length=200)]


class AskUser(Struct, frozen=True):
    question: Annotated[str, Meta(min_length=1, max_length=3000)]
    options: Annotated[tuple[_Option, ...], Meta(max_length=10)] = ()


TOOL = TypedTool(
    "ask_user",
    "Ask the user a question, with short options to pick from if there are any.",
    AskUser,
    lambda asked: Question(asked.question, asked.options),
)
