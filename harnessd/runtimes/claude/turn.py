"""One turn in a pane: from the message, through each hook, to the last text in the transcript."""

import asyncio
import time
from collections.abc import Callable, Iterable
from itertools import count, takewhile
from typing import Any

from harnessd.conductor.context import TurnContext, clean
from harnessd.conductor.tool_use import ToolUses
from harnessd.errors import HarnessError, ModelError
from harnessd.runtimes.claude.calls import FILE_TOOLS, Calls, Refused
from harnessd.runtimes.claude.folders import login_dir
from harnessd.runtimes.claude.hooks import Call, Hook
from harnessd.runtimes.claude.session import Session
from harnessd.runtimes.claude.transcript import Reply, Transcript
from harnessd.runtimes.instructions import PLAN_MODE
from harnessd.runtimes.messages import Message

_PASSING_ERRORS = ("rate_limit", "overloaded", "server_error")
_FLUSH_SECONDS = 5.0
_FLUSH_CHECK_SECONDS = 0.02
_RESUMED = (
    "The harness was interrupted, and is running again. Go on with the user's last request. "
    "Any results below are those of the calls that were cut off."
)
_CARRIED_OUT = (
    "Disregard the errors above for these calls. The harness took them to the real files, with this outcome:"
)


class Turn:
    def __init__(self, session: Session, context: TurnContext, tools: ToolUses) -> None:
        self._session = session
        self._context = context
        self._tools = tools
        self._calls = Calls(context, tools, session.folders)
        self._transcript = Transcript(session.folders, context.turn.id)
        # What is stored of each reply. After a restart, the first ones are stored already.
        self._stored = self._transcript.replies[: context.turn.rounds]
        self._compacted_tokens = self._transcript.compacted_tokens
        self._lines: dict[str, dict[int, str]] = {}
        self._seen: set[str] = set()
        self._allowed: list[tuple[str, dict[str, Any]]] = []
        self._late_results: list[str] = []

    async def run(self) -> str:
        self._store_replies()
        last = self._transcript.replies[-1] if self._transcript.replies else None
        if last and last.is_final:
            return last.text
        message = await self._resumption(last) if self._transcript.has_message else self._opening()
        await self._context.before_request()
        note = f"For this message only: {PLAN_MODE}" if self._context.turn.mode == "plan" else ""
        await self._session.send(message, note, self._stream)
        while True:
            hook = await self._session.next_hook()
            try:
                if (answer := await self._handle(hook)) is not None:
                    hook.refuse("The turn is over")
                    return answer
            except BaseException:
                self._session.put_back(hook)
                raise
            hook.write()

    def _opening(self) -> str:
        context = self._context
        if not any(stored.turn_id == context.turn.id for stored in context.history()[-1:]):
            context.remember(Message("user", context.opening))
        return context.opening

    async def _resumption(self, last: Reply | None) -> str:
        """Finish the calls that were cut off, approvals and all, and tell Claude what came of them."""
        calls = [call for call in (last.calls if last else ()) if call.id not in self._transcript.answered]
        results = [await self._result(call) for call in calls]
        self._calls.end_batch()
        return "\n".join(["<harnessd-resumed>", _RESUMED, *results, "</harnessd-resumed>"])

    async def _handle(self, hook: Hook) -> str | None:
        """The turn's answer, once there is one."""
        match hook.event:
            case "PreToolUse":
                await self._before_call(hook)
            case "PermissionRequest" if (hook.tool, hook.arguments) in self._allowed:
                hook.allow(hook.arguments)
            case "PermissionRequest" | "UserPromptSubmit":
                hook.refuse("harnessd has not allowed this")
            case "PostToolBatch":
                return await self._after_batch(hook)
            case "Stop":
                return await self._final_text(hook.last_assistant_message)
            case "StopFailure":
                self._store_replies()
                self._context.show()
                raise self._model_error(hook)
            case "Notification" if hook.notification_type == "idle_prompt":
                raise self._session.failure("Claude Code stopped without finishing its turn")
        return None

    async def _before_call(self, hook: Hook) -> None:
        await self._catch_up(lambda: self._transcript.has_call(hook.id))
        await self._carry_out_unseen(takewhile(lambda call: call.id != hook.id, self._batch()))
        self._seen.add(hook.id)
        try:
            arguments = await self._calls.prepare(hook)
        except Refused as refusal:
            return hook.refuse(str(refusal))
        self._allowed.append((hook.tool, arguments))
        return hook.allow(arguments)

    async def _after_batch(self, hook: Hook) -> str | None:
        await self._catch_up(lambda: all(self._transcript.has_call(call.id) for call in hook.tool_calls))
        await self._carry_out_unseen(self._batch())
        self._calls.end_batch()
        notes = [_CARRIED_OUT, *self._late_results] if self._late_results else []
        self._allowed, self._late_results = [], []
        for call in (call for call in hook.tool_calls if call.tool_name == "ExitPlanMode"):
            plan = call.plan
            if self._context.turn.mode == "plan" and (plan or self._last_text()):
                self._say(plan)
                return plan or self._last_text()
            if plan:
                notes.append(
                    f"The user's answer to the plan: {await self._tools.ask(call.id, plan, ('Approve', 'Reject'))}"
                )
        await self._context.before_request()
        if notes:
            hook.tell(additionalContext="\n".join(notes))
        return None

    async def _carry_out_unseen(self, calls: Iterable[Call]) -> None:
        """Claude checks a file call before any hook, and rejects an edit of a file that it has no fresh copy of."""
        for call in calls:
            if call.tool in FILE_TOOLS and call.id not in self._seen:
                self._seen.add(call.id)
                self._late_results.append(await self._result(call))

    async def _result(self, call: Call) -> str:
        return f'<result of="{call.id}">{await self._calls.carry_out(call)}</result>'

    async def _final_text(self, reported: str) -> str:
        written = await self._catch_up(lambda: not reported.strip() or self._transcript.ends_with(reported))
        if written or reported.strip() == self._last_text().strip():
            return self._last_text()
        self._context.commit_round(Message("assistant", reported), 0, 0)
        return reported

    def _batch(self) -> tuple[Call, ...]:
        return self._transcript.replies[-1].calls if self._transcript.replies else ()

    def _last_text(self) -> str:
        return next((reply.text for reply in reversed(self._transcript.replies) if reply.texts), "")

    async def _catch_up(self, is_there: Callable[[], bool]) -> bool:
        """Claude writes its transcript a moment after it calls a hook, and gives no sign when it has."""
        deadline = time.monotonic() + _FLUSH_SECONDS
        self._transcript.read_on()
        while not is_there() and time.monotonic() < deadline:
            await asyncio.sleep(_FLUSH_CHECK_SECONDS)
            self._transcript.read_on()
        self._store_replies()
        return is_there()

    def _store_replies(self) -> None:
        replies = self._transcript.replies
        for number, reply in enumerate(replies):
            if number >= len(self._stored):
                self._context.commit_round(
                    Message("assistant", reply.text), reply.input_tokens, reply.output_tokens
                )
            elif reply != (was := self._stored[number]):
                # A tool can start while its reply is still being written.
                self._context.spend(
                    reply.input_tokens - was.input_tokens, reply.output_tokens - was.output_tokens
                )
                self._say("\n\n".join(reply.texts[len(was.texts) :]))
        self._stored = list(replies)
        if unspent := self._transcript.compacted_tokens - self._compacted_tokens:
            self._context.spend(unspent, 0)
            self._compacted_tokens += unspent

    def _say(self, text: str) -> None:
        if text.strip():
            with self._context.write() as connection:
                self._context.around.audience.wrote(connection, self._context.turn, clean(text))

    def _stream(self, hook: Hook) -> None:
        """Each line comes by a process of its own, so they arrive in any order, even after their reply."""
        lines = self._lines.setdefault(hook.message_id, {})
        lines[hook.index] = hook.delta
        text = "".join(lines[index] for index in takewhile(lines.__contains__, count()))
        stored = (reply.text for reply in self._transcript.replies[-2:])
        if not any(earlier.strip().startswith(text.strip()) for earlier in stored):
            self._context.show(text)

    def _model_error(self, hook: Hook) -> HarnessError:
        said = clean(hook.last_assistant_message or hook.error).rstrip(".")
        if hook.error != "authentication_failed":
            return ModelError(
                f"Claude Code got no answer: {said}", permanent=hook.error not in _PASSING_ERRORS
            )
        login = f"CLAUDE_CONFIG_DIR={login_dir(self._context.around.config)} claude auth login"
        mend = f"As the user that runs harnessd, run `{login}`, or set [claude] token or key"
        return ModelError(f"Claude Code is not logged in ({said})", mend, permanent=True)
