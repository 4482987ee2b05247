"""The words and buttons with which a chat shows prompts and the ends of turns."""

from collections.abc import Sequence

from harnessd.agent.tools import DOWNLOAD
from harnessd.store.chats import Button
from harnessd.store.prompts import Prompt
from harnessd.store.turns import Turn
from harnessd.text import one_line, spelled_out, without_middle

CUT_OFF = "\nThis was cut off, and may have run in part:"
_WIDEST_LABEL = 32
_HALF_A_COMMAND = 300
_DECISIONS = {
    "y",
    "yes",
    "yep",
    "ok",
    "okay",
    "sure",
    "go",
    "go ahead",
    "approve",
    "approved",
    "allow",
    "always",
    "👍",
    "n",
    "no",
    "nope",
    "reject",
    "deny",
}
_ENDINGS = {
    "limited": "⚠️ Stopped: {detail}.",
    "failed": "⚠️ The turn failed: {detail}",
    "set_aside": "⚠️ The turn did not finish: {detail}.",
    "cancelled": "⏹ Stopped.",
}
_CLOSINGS = {
    "approved": "✅ Approved{by}",
    "rejected": "❌ Rejected{by}",
    "answered": "💬 Answered{by}: {answer}",
    "expired": "⌛ Not answered in time",
    "withdrawn": "No longer asked",
}


def switch_button(slot: int | None) -> Button:
    return Button(f"Switch to #{slot}", f"sess:sw:{slot}")


def ending(turn: Turn) -> str:
    """What to say after a finished turn's answer, if anything."""
    if turn.state == "done":
        return "" if turn.answer.strip() else "The model gave no answer."
    return _ENDINGS.get(turn.state, "").format(detail=turn.detail)


def commands(texts: Sequence[str]) -> str:
    short = (
        text if len(text) <= 3 * _HALF_A_COMMAND else without_middle(text, _HALF_A_COMMAND) for text in texts
    )
    return spelled_out("\n".join(short))


def typed_decision(text: str) -> str:
    """What to tell someone who types an answer that only a button can give. Empty for any other text."""
    if text.strip().rstrip(".!").lower() not in _DECISIONS:
        return ""
    return f"👆 Typing “{text.strip()}” decides nothing, so it was not sent. Use Approve or Reject on the prompt."


def postponement(turn: Turn) -> str:
    return f"⏳ {turn.detail}\nYour message is kept and will be tried again; /stop gives up."


def prompt_text(prompt: Prompt, turn: Turn) -> str:
    asker = "" if turn.attended else f"Turn {turn.id}, {one_line(turn.title or turn.name, 100)}\n"
    if prompt.tool == DOWNLOAD:
        return f"{asker}🌐 Download from {prompt.text}?"
    if prompt.kind == "approval":
        return f"{asker}🔐 Allow {one_line(prompt.tool, 60)}? ({one_line(prompt.reason, 200)})"
    if prompt.kind == "plan":
        return "📋 Carry out this plan? To revise it, send what should change."
    how = "type your answer" if turn.attended else f"send /answer {prompt.id} TEXT, or reply in Telegram"
    how = f"Choose, or {how}" if prompt.options else how[0].upper() + how[1:]
    # A button shows only so much.
    cut = any(len(option) > _WIDEST_LABEL for option in prompt.options)
    listed = "".join(f"\n• {option}" for option in prompt.options) if cut else ""
    return f"{asker}❓ {prompt.text}{listed}\n({how}.)"


def prompt_code(prompt: Prompt) -> str:
    return spelled_out(prompt.text) if prompt.kind == "approval" and prompt.tool != DOWNLOAD else ""


def prompt_buttons(prompt: Prompt) -> list[list[Button]]:
    def button(label: str, choice: object) -> Button:
        return Button(label, f"ask:{prompt.id}:{choice}")

    if prompt.kind == "question":
        return [
            [button(one_line(option.strip(), 60) or "…", index)]
            for index, option in enumerate(prompt.options)
        ]
    rows = [[button("✅ Approve", "yes"), button("❌ Reject", "no")]]
    return [*rows, *([button(label, choice)] for choice, label in grant_labels(prompt).items())]


def grant_labels(prompt: Prompt) -> dict[str, str]:
    """The choices that allow more than this one action."""
    if prompt.project:
        return {"always": "Always for this project"}
    labels = {"always": "Allow for this conversation"} if prompt.scope else {}
    return labels | {"rule": f"Allow {_rules(prompt)} in this conversation"} if prompt.rules else labels


def _rules(prompt: Prompt) -> str:
    return " and ".join(prompt.rules.splitlines())


def quotation(heading: str, text: str) -> str:
    return "\n> ".join([f"{heading}:", *text.splitlines()])


def closing(prompt: Prompt, reader: str) -> str:
    """It names who answered, unless that is the participant who reads it."""
    by = "" if prompt.answered_by == reader else f" by {prompt.answered_by}"
    if prompt.state == "approved" and prompt.answer:
        what = f" {_rules(prompt)}" if prompt.answer == "rule" else ""
        return f"✅ Allowed{what} for this {'project' if prompt.project else 'conversation'}{by}"
    return _CLOSINGS[prompt.state].format(by=by, answer=one_line(prompt.answer, 200))
