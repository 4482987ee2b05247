"""The runtime that calls a model's API itself."""

import asyncio
from contextlib import suppress

from harnessd.agent.messages import Message
from harnessd.agent.model import Model, Request
from harnessd.agent.runtime import RunningTurn, Runtime
from harnessd.config.turn import Models
from harnessd.errors import ConfigError, HarnessError, ModelError
from harnessd.runtimes.builtin.loop import Loop
from harnessd.text import one_line

_TRIAL_TOKENS = 16


class BuiltinRuntime(Runtime):
    label = "model"

    def __init__(self, models: Models, model: Model | None) -> None:
        self._names = sorted({*models.tiers.values()})
        self._model = model
        if model is None:
            mend = "Add one, with the base_url of your model's server"
            self.problem = ConfigError("the config has no [llm] section", mend)
        elif not self._names:
            mend = f'Add {models.classes[models.default_class]} = "MODEL" there'
            self.problem = ConfigError("[models.tiers] names no model", mend)

    async def run(self, turn: RunningTurn) -> str:
        assert self._model
        return await Loop(self._model, turn).run()

    async def check(self) -> list[str | HarnessError]:
        assert self._model
        return await asyncio.gather(*(_try(self._model, name) for name in self._names))

    async def close(self) -> None:
        if self._model:
            await self._model.aclose()


async def _try(model: Model, name: str) -> str | HarnessError:
    """A real request, as some servers list their models to anyone, and some to no one."""
    try:
        await model.complete(Request(name, [Message("user", "Say OK.")], max_tokens=_TRIAL_TOKENS))
    except ModelError as error:
        text = f"{name}: {error}"
        with suppress(ModelError):
            if error.permanent and name not in (offered := await model.list_models()):
                text = f"{text.rstrip('.')}. The server offers: {one_line(', '.join(offered), 300)}"
        return ModelError(text)
    return f"{name} answers"
