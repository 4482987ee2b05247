"""Every use of a tool: judged by the gate, put to a person if need be, and never run twice."""

import hashlib
from collections.abc import Callable, Sequence

from harnessd.conductor.engine.context import TurnContext, clean
from harnessd.config.tools import Mode
from harnessd.gate.judge import Verdict
from harnessd.service import log
from harnessd.store import Connection, audit, conversations, history, prompts
from harnessd.text import one_line, spelled_out, well_formed
from harnessd.tools.actions import Action, AskUser, Bash, ToolError, describe, parse_action
from harnessd.tools.toolbox import Toolbox, ToolResult

INTERRUPTED = (
    "Interrupted: the harness stopped while this was running, so it may have run in full, in part or not "
    "at all. It was not run again. Check its effects before you repeat it."
)
_NO_ANSWER = "Nobody answered. Go on with your best judgement, and say what you assumed."
_REFUSALS = {
    "rejected": "the user rejected it",
    "expired": "nobody approved it in time",
    "withdrawn": "the request for approval was withdrawn",
}


class ToolUses:
    """`key` names a call within its turn, and must be the same when the turn resumes."""

    def __init__(self, context: TurnContext) -> None:
        self._context = context
        self.toolbox = Toolbox(context.around.config, context.directory)
        self.running = 0

    async def call(self, key: str, tool: str, arguments: str) -> str:
        """Carry out one of the model's calls, and give the result that the model gets."""
        try:
            action = parse_action(tool, arguments)
        except ToolError as error:
            with self._context.write() as connection:
                if not history.tool_use(connection, self._context.turn.id, key):
                    self._record(connection, key, tool, arguments, "failed", result=f"Error: {error}")
            return f"Error: {error}"
        if isinstance(action, AskUser):
            return await self.ask(key, action.question, action.options)
        if refusal := await self.authorize(key, tool, action):
            return refusal
        try:
            self.running += 1
            result = await self.toolbox.run(action, self._context.turn.mode)
        finally:
            self.running -= 1
        return self.finish(key, result)

    async def authorize(self, key: str, tool: str, action: Action) -> str | None:
        """None if the action may run now, exactly once; call `finish` after it. Else what to tell the model."""
        text = describe(action)
        scope = text if isinstance(action, Bash) else getattr(action, "path", text)
        return await self._authorize(key, tool, text, scope, lambda mode: self.toolbox.judge(action, mode))

    async def authorize_unknown(self, key: str, tool: str, text: str) -> str | None:
        """As `authorize`, for a runtime's own tool, which the gate cannot judge and so always asks for."""
        return await self._authorize(
            key, tool, text, text, lambda _: Verdict("ask", "it runs outside the sandbox")
        )

    def finish(self, key: str, result: ToolResult) -> str:
        text = clean(result.text)
        with self._context.write() as connection:
            history.end_tool_uses(
                connection, self._context.turn.id, key, "done" if result.ok else "failed", text
            )
            self._context.change(connection)
        self._context.show(self._context.progress.text)
        return text

    async def ask(self, key: str, question: str, options: Sequence[str] = ()) -> str:
        """A person's answer to the agent's question."""
        if not self._context.around.audience.can_answer:
            return _NO_ANSWER
        labels = [clean(option) for option in options]
        prompt = await self._context.prompt(key, kind="question", text=clean(question), options=labels)
        return prompt.answer if prompt.state == "answered" else _NO_ANSWER

    async def _authorize(
        self, key: str, tool: str, text: str, scope: str, judge: Callable[[Mode], Verdict]
    ) -> str | None:
        context = self._context
        await context.checkpoint()
        scope = hashlib.sha256(well_formed(f"{tool}\0{scope}").encode()).hexdigest()
        with context.write() as connection:
            if earlier := history.tool_use(connection, context.turn.id, key):
                history.end_tool_uses(connection, context.turn.id, key, "interrupted", INTERRUPTED)
                return INTERRUPTED if earlier.state == "started" else earlier.result or "(no output)"
            verdict = self._with_earlier_answers(connection, key, scope, judge(context.turn.mode))
        if verdict.decision == "ask":
            verdict = await self._put_to_a_person(key, tool, text, scope, verdict.reason)
            await context.checkpoint()
        with context.write() as connection:
            # The mode may have changed during the wait, and no approval lifts a denial.
            if verdict.decision == "allow" and (now := judge(context.turn.mode)).decision == "deny":
                verdict = now
            if verdict.decision == "deny":
                refusal = f"Denied: {verdict.reason}. It was not run."
                self._record(connection, key, tool, text, "denied", verdict.reason, refusal)
                context.change(connection, denials=context.turn.denials + 1)
                return refusal
            self._record(connection, key, tool, text, "started", verdict.reason)
        first_line = clean(text).partition("\n")[0]
        context.show(context.progress.text, f"{tool}: {one_line(first_line, 120)}")
        return None

    def _with_earlier_answers(
        self, connection: Connection, key: str, scope: str, verdict: Verdict
    ) -> Verdict:
        turn = self._context.turn
        if verdict.decision == "deny":
            if (asked := prompts.by_key(connection, turn.id, key)) and asked.state == "pending":
                self._context.around.prompts.close(connection, asked, "withdrawn")
            return verdict
        if asked := prompts.by_key(connection, turn.id, key):
            return Verdict("ask", asked.reason)
        if verdict.decision == "ask" and conversations.is_granted(connection, turn.conversation_id, scope):
            return Verdict("allow", "allowed for this conversation")
        return verdict

    async def _put_to_a_person(self, key: str, tool: str, text: str, scope: str, reason: str) -> Verdict:
        if not self._context.around.audience.can_answer:
            return Verdict("deny", f"it needs approval ({reason}), and nobody can be asked")
        if clean(text) != text:
            return Verdict(
                "deny", "it needs approval, but holds a secret or broken text, and cannot be shown"
            )
        prompt = await self._context.prompt(
            key, kind="approval", tool=tool, text=text, reason=spelled_out(clean(reason)), scope=scope
        )
        if prompt.state == "approved":
            return Verdict("allow", f"approved by {prompt.answered_by}")
        return Verdict("deny", _REFUSALS[prompt.state])

    def _record(
        self,
        connection: Connection,
        key: str,
        tool: str,
        text: str,
        state: str,
        reason: str = "",
        result: str = "",
    ) -> None:
        turn = self._context.turn
        tool, text, reason, result = map(clean, (tool, text, reason, result))
        history.add_tool_use(
            connection,
            turn_id=turn.id,
            key=key,
            tool=tool,
            text=text,
            state=state,
            reason=reason,
            result=result,
        )
        audit.record(connection, f"tool.{state}", turn=turn.id, tool=tool, text=text[:500], reason=reason)
        log.info(
            f"tool {state}", tool=tool, turn=turn.id, event=turn.event_id, conversation=turn.conversation_id
        )
