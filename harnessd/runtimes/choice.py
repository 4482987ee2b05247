"""Picks the runtime that the config asks for, and imports only that one."""

from harnessd.conductor.engine.routing import missing_model
from harnessd.config import Config
from harnessd.runtimes.base import Runtime


def prepare_runtime(config: Config) -> None:
    """Resolve the secrets that the runtime uses."""
    if config.turn.runtime == "claude":
        from harnessd.runtimes.claude.runtime import prepare

        prepare(config)
    elif config.llm and config.llm.key:
        config.llm.key.resolve()


def build_runtime(config: Config) -> Runtime | None:
    """None if no model is configured."""
    if config.turn.runtime == "claude":
        from harnessd.runtimes.claude.runtime import ClaudeRuntime

        return ClaudeRuntime(config)
    if config.llm is None or missing_model(config):
        return None
    from harnessd.models.chat.client import ModelClient
    from harnessd.runtimes.builtin.loop import BuiltinRuntime

    return BuiltinRuntime(config, ModelClient(config.llm))
