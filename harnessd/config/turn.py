"""[turn] and [demo]: what runs a turn, where, and within which limits."""

from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta

from harnessd.config.tools import Mode
from harnessd.config.values import Section


class Turn(Section, frozen=True, kw_only=True):
    runtime: Annotated[
        Literal["builtin", "claude"], Meta(description="The built-in loop, or Claude Code in tmux.")
    ] = "builtin"
    mode: Annotated[Mode, Meta(description="What the agent may do without asking.")] = "default"
    dirs: Annotated[
        tuple[Path, ...], Meta(description="Where the agent may work; by default, a folder of its own.")
    ] = ()
    max_rounds: Annotated[
        int, Meta(ge=1, description="Model requests in one turn, with those that the server fails.")
    ] = 250
    max_tokens: Annotated[
        int, Meta(ge=1, description="Tokens in one turn, sent and received. Cached input counts a tenth.")
    ] = 6_000_000
    max_cost: Annotated[float, Meta(gt=0, description="Dollars in one turn, where the price is known.")] = 10
    max_seconds: Annotated[
        float, Meta(gt=0, description="Working time of one turn; waiting for a person does not count.")
    ] = 7200
    max_tokens_per_day: Annotated[int, Meta(ge=1, description="Tokens in one UTC day, over all turns.")] = (
        50_000_000
    )
    max_cost_per_day: Annotated[float, Meta(gt=0, description="Dollars in one UTC day, over all turns.")] = 50
    max_concurrent: Annotated[
        int, Meta(ge=1, description="Turns at work at once; one that waits for a person does not count.")
    ] = 10
    context_tokens: Annotated[
        int, Meta(ge=1000, description="The model's context size. History is compacted to fit it.")
    ] = 100_000
    approval_timeout_seconds: Annotated[
        float, Meta(gt=0, description="How long a turn started by an event waits for an answer.")
    ] = 900
    max_goal_turns: Annotated[int, Meta(ge=1, description="Turns that one /goal may take.")] = 10


class Demo(Section, frozen=True, kw_only=True):
    prompt: Annotated[str, Meta(min_length=1, description="What `harnessd once --demo` asks.")] = (
        "Tell me about yourself."
    )
