"""[turn], [models] and [demo]: what runs a turn, where, and within which limits."""

from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, field

from harnessd.config.tools import Mode
from harnessd.config.values import BadValue, Section


class Turn(Section, frozen=True, kw_only=True):
    runtime: Annotated[
        Literal["builtin", "claude"], Meta(description="The built-in loop, or Claude Code in tmux.")
    ] = "builtin"
    mode: Annotated[Mode, Meta(description="What the agent may do without asking.")] = "default"
    dirs: Annotated[
        tuple[Path, ...], Meta(description="Where the agent may work; by default, a folder of its own.")
    ] = ()
    max_rounds: Annotated[int, Meta(ge=1, description="Model requests in one turn.")] = 30
    max_tokens: Annotated[int, Meta(ge=1, description="Tokens in one turn, sent and received.")] = 1_000_000
    max_seconds: Annotated[
        float, Meta(gt=0, description="Working time of one turn; waiting for a person does not count.")
    ] = 1800
    max_tokens_per_day: Annotated[int, Meta(ge=1, description="Tokens in one UTC day, over all turns.")] = (
        10_000_000
    )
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


class Models(Section, frozen=True, kw_only=True):
    default_class: Annotated[str, Meta(description="The task class of work that names none.")] = "general"
    classes: Annotated[dict[str, str], Meta(description="The tier of each task class.")] = field(
        default_factory=lambda: {"general": "standard"}
    )
    tiers: Annotated[dict[str, str], Meta(description="The model that each tier names in its requests.")] = {}

    def __post_init__(self) -> None:
        if self.default_class not in self.classes:
            raise BadValue(
                f"{self.default_class!r} is not in [models.classes]",
                f"Add it there, or use one of: {', '.join(self.classes)}",
                key="default_class",
            )
        for task_class, tier in self.classes.items():
            if self.tiers and not self.tiers.get(tier):
                raise BadValue(
                    f"{task_class} has the tier {tier!r}, for which [models.tiers] names no model",
                    f"Add it there, or use one of: {', '.join(self.tiers)}",
                    key="classes",
                )


class Demo(Section, frozen=True, kw_only=True):
    prompt: Annotated[str, Meta(min_length=1, description="What `harnessd once --demo` asks.")] = (
        "Tell me about yourself."
    )
