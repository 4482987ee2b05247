"""The built-in loop: request, tool calls, results, and again."""

import base64
from itertools import takewhile

from msgspec.structs import replace

from harnessd.agent.messages import Completion, Message, StoredMessage, estimate_text_tokens, estimate_tokens
from harnessd.agent.model import Model, Request
from harnessd.agent.runtime import LimitReached, RunningTurn
from harnessd.agent.tools import INTERRUPTED
from harnessd.errors import ContextOverflow, ModelError
from harnessd.runtimes.builtin.compaction import compact, fitted
from harnessd.runtimes.instructions import directory_instructions, instructions

_IMAGE_TYPES = ("image/jpeg", "image/png", "image/webp", "image/gif")
_LARGEST_IMAGE_BYTES = 5 * 1024 * 1024
_MOST_OVERFLOWS = 4


class Loop:
    def __init__(self, model: Model, turn: RunningTurn) -> None:
        self._model = model
        self._turn = turn
        self._specs = [tool.spec for tool in turn.tools.offered.values()]
        self._spec_tokens = estimate_text_tokens(str(self._specs))
        self._context_tokens = turn.workspace.limits.context_tokens
        self._instructions = directory_instructions(turn.workspace)
        self._history = turn.history()
        self._images = tuple(
            f"data:{file.mime_type};base64,{base64.b64encode(file.data).decode()}"
            for file in turn.attachments
            if file.mime_type in _IMAGE_TYPES and len(file.data) <= _LARGEST_IMAGE_BYTES
        )

    async def run(self) -> str:
        """The history alone says what comes next, so a resumed turn needs no other path."""
        if not self._history or self._history[-1].turn_id != self._turn.id:
            await self._open()
        while True:
            reply, answered = self._last_reply()
            if reply and not reply.message.tool_calls:
                if not (note := await self._turn.closing_note(reply.message.content)):
                    return reply.message.content
                await self._remember(Message("user", note))
            for index, call in list(enumerate(reply.message.tool_calls if reply else ()))[answered:]:
                key = f"{self._turn.rounds}.{index}"
                result = await self._turn.tools.call(key, call.name, call.arguments)
                await self._remember(Message("tool", result.text, tool_call_id=call.id))
            completion = await self._request()
            said = Message("assistant", completion.text, completion.tool_calls)
            self._history.append(
                await self._turn.commit_round(said, completion.input_tokens, completion.output_tokens)
            )
            if completion.truncated and not completion.tool_calls:
                raise LimitReached("the answer was cut at the model's own output limit")

    async def _open(self) -> None:
        # A turn that was stopped may have left calls without results, which servers refuse.
        reply, answered = self._last_reply()
        if reply:
            for call in reply.message.tool_calls[answered:]:
                await self._remember(Message("tool", INTERRUPTED, tool_call_id=call.id), reply.turn_id)
        await self._remember(Message("user", self._turn.opening))

    async def _remember(self, message: Message, turn_id: int | None = None) -> None:
        self._history.append(await self._turn.remember(message, turn_id=turn_id))

    def _last_reply(self) -> tuple[StoredMessage | None, int]:
        """The model's last reply, if only results follow it, and how many do."""
        results = sum(
            1 for _ in takewhile(lambda stored: stored.message.role == "tool", reversed(self._history))
        )
        before = self._history[-results - 1] if len(self._history) > results else None
        return (before if before and before.message.role == "assistant" else None), results

    async def _request(self) -> Completion:
        turn, overflows = self._turn, 0
        while True:
            self._turn.before_request()
            system = Message("system", instructions(self._turn, self._instructions))
            # A fifth of the context is kept for the answer, and for errors of the estimate.
            room = max(200, self._context_tokens * 4 // 5 - estimate_tokens([system]) - self._spec_tokens)
            if shorter := await compact(self._model, self._turn, self._history, room):
                self._history = shorter
                self._turn.before_request()
            messages = [system, *fitted(self._with_images(), room)]
            try:
                return await self._model.complete(
                    Request(turn.model, messages, self._specs), turn.stream, turn
                )
            except ContextOverflow:
                turn.show()
                if (overflows := overflows + 1) > _MOST_OVERFLOWS:
                    raise
                self._context_tokens = (
                    min(self._context_tokens, estimate_tokens(messages) + self._spec_tokens) * 2 // 3
                )
            except ModelError as error:
                turn.show()
                if not (error.permanent and self._images):
                    raise
                # Many models take no images. The files are still in the directory.
                self._images = ()

    def _with_images(self) -> list[Message]:
        """Images go with this turn's message only, so that they do not weigh on every later request."""
        turn_id = self._turn.id
        return [
            replace(stored.message, images=self._images)
            if self._images and stored.turn_id == turn_id and stored.message.role == "user"
            else stored.message
            for stored in self._history
        ]
