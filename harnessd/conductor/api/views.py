"""Prompts and tool calls as front ends show them."""

from dataclasses import dataclass

from harnessd.conductor.chat import wording
from harnessd.store import Connection, history, prompts, turns
from harnessd.store.prompts import Kind, Prompt
from harnessd.text import one_line

_WIDEST_CALL = 200


@dataclass(frozen=True)
class Ask:
    """A pending prompt, in the words that a chat uses."""

    prompt: int
    turn: int
    participant: str  # whose turn it is
    kind: Kind
    text: str
    code: str  # shown after the text, verbatim and whole
    options: list[str]
    can_allow_always: bool
    grants: dict[str, str]  # the labels of the choices "always" and "rule", where they are offered
    is_first: bool  # its turn has asked nothing before


@dataclass(frozen=True)
class ToolCall:
    turn: int
    tool: str
    text: str
    state: str


def ask(connection: Connection, prompt: Prompt) -> Ask:
    turn = turns.get(connection, prompt.turn_id)
    return Ask(
        prompt=prompt.id,
        turn=turn.id,
        participant=turn.participant,
        kind=prompt.kind,
        text=wording.prompt_text(prompt, turn),
        code=prompt.text if prompt.kind == "plan" else wording.prompt_code(prompt),
        options=prompt.options,
        can_allow_always=bool(prompt.scope),
        grants=wording.grant_labels(prompt),
        is_first=prompts.first_id(connection, prompt.turn_id) == prompt.id,
    )


def ended_calls(connection: Connection, turn_id: int) -> list[ToolCall]:
    """The one that still runs is its live entry's `activity`."""
    return [
        ToolCall(
            turn_id, one_line(use.tool, 60), one_line(use.text.partition("\n")[0], _WIDEST_CALL), use.state
        )
        for use in history.tool_uses_of(connection, turn_id)
        if use.state != "started"
    ]
