"""The built-in loop: request, tool calls, results, and again."""

import base64
from collections.abc import Sequence
from itertools import takewhile

from msgspec.structs import replace

from harnessd.agent.messages import Completion, Message, estimate_text_tokens, estimate_tokens
from harnessd.conductor.engine.budget import LimitReached
from harnessd.conductor.engine.context import TurnContext
from harnessd.conductor.engine.tool_use import INTERRUPTED, ToolUses
from harnessd.config import Config
from harnessd.errors import ContextOverflow, ModelError
from harnessd.models.chat.client import ModelClient
from harnessd.runtimes.base import Runtime
from harnessd.runtimes.builtin.compaction import compact, fitted
from harnessd.runtimes.instructions import system_prompt
from harnessd.store.history import StoredMessage
from harnessd.tools.actions import SCHEMAS

_IMAGE_TYPES = ("image/jpeg", "image/png", "image/webp", "image/gif")
_LARGEST_IMAGE_BYTES = 5 * 1024 * 1024
_MOST_OVERFLOWS = 4
_SCHEMA_TOKENS = estimate_text_tokens(str(SCHEMAS))


class BuiltinRuntime(Runtime):
    def __init__(self, config: Config, client: ModelClient) -> None:
        self._config = config
        self._client = client

    async def run(self, context: TurnContext, tools: ToolUses) -> str:
        return await _Loop(self._client, context, tools, self._config.turn.context_tokens).run()

    async def close(self) -> None:
        await self._client.aclose()


class _Loop:
    def __init__(
        self, client: ModelClient, context: TurnContext, tools: ToolUses, context_tokens: int
    ) -> None:
        self._client = client
        self._context = context
        self._tools = tools
        self._context_tokens = context_tokens
        self._instructions = tools.toolbox.instructions()
        self._history = context.history()
        self._images = tuple(
            f"data:{file.mime_type};base64,{base64.b64encode(file.data).decode()}"
            for file in context.attachments
            if file.mime_type in _IMAGE_TYPES and len(file.data) <= _LARGEST_IMAGE_BYTES
        )

    async def run(self) -> str:
        """The history alone says what comes next, so a resumed turn needs no other path."""
        if not self._history or self._history[-1].turn_id != self._context.turn.id:
            self._open()
        while True:
            reply, answered = self._last_reply()
            if reply and not reply.message.tool_calls:
                return reply.message.content
            for index, call in list(enumerate(reply.message.tool_calls if reply else ()))[answered:]:
                key = f"{self._context.turn.rounds}.{index}"
                result = await self._tools.call(key, call.name, call.arguments)
                self._remember(Message("tool", result, tool_call_id=call.id))
            completion = await self._request()
            said = Message("assistant", completion.text, completion.tool_calls)
            self._history.append(
                self._context.commit_round(said, completion.input_tokens, completion.output_tokens)
            )
            if completion.truncated and not completion.tool_calls:
                raise LimitReached("the answer was cut at the model's own output limit")

    def _open(self) -> None:
        # A turn that was stopped may have left calls without results, which servers refuse.
        reply, answered = self._last_reply()
        if reply:
            for call in reply.message.tool_calls[answered:]:
                self._remember(Message("tool", INTERRUPTED, tool_call_id=call.id), reply.turn_id)
        self._remember(Message("user", self._context.opening))

    def _remember(self, message: Message, turn_id: int | None = None) -> None:
        self._history.append(self._context.remember(message, turn_id=turn_id))

    def _last_reply(self) -> tuple[StoredMessage | None, int]:
        """The model's last reply, if only results follow it, and how many do."""
        results = sum(
            1 for _ in takewhile(lambda stored: stored.message.role == "tool", reversed(self._history))
        )
        before = self._history[-results - 1] if len(self._history) > results else None
        return (before if before and before.message.role == "assistant" else None), results

    async def _request(self) -> Completion:
        overflows = 0
        while True:
            await self._context.before_request()
            system = Message("system", system_prompt(self._context.turn, self._instructions))
            # A fifth of the context is kept for the answer, and for errors of the estimate.
            room = max(200, self._context_tokens * 4 // 5 - estimate_tokens([system]) - _SCHEMA_TOKENS)
            if shorter := await compact(self._client, self._context, self._history, room):
                self._history = shorter
                await self._context.before_request()
            messages = [system, *fitted(self._with_images(), room)]
            try:
                return await self._complete(messages)
            except ContextOverflow:
                if (overflows := overflows + 1) > _MOST_OVERFLOWS:
                    raise
                self._context_tokens = (
                    min(self._context_tokens, estimate_tokens(messages) + _SCHEMA_TOKENS) * 2 // 3
                )
            except ModelError as error:
                if not (error.permanent and self._images):
                    raise
                # Many models take no images. The files are still in the directory.
                self._images = ()

    def _with_images(self) -> list[Message]:
        """Images go with this turn's message only, so that they do not weigh on every later request."""
        turn_id = self._context.turn.id
        return [
            replace(stored.message, images=self._images)
            if self._images and stored.turn_id == turn_id and stored.message.role == "user"
            else stored.message
            for stored in self._history
        ]

    async def _complete(self, messages: Sequence[Message]) -> Completion:
        context = self._context
        try:
            return await self._client.complete(
                context.turn.model,
                messages,
                SCHEMAS,
                on_text=context.stream,
                on_loss=context.spend,
                before_retry=context.start_over,
            )
        except ModelError:
            context.show()
            raise
