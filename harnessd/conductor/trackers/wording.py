"""What the agent is told about an event, and what the tracker is told about a turn."""

from collections.abc import Sequence

from harnessd.conductor.engine.embeds import without_embeds
from harnessd.config.sources import Action, Pipeline
from harnessd.sources.kinds import KINDS
from harnessd.store.event import Event
from harnessd.store.turns import Turn
from harnessd.text import without_middle

_LONGEST_REQUEST = 40_000
_LONGEST_REMARK = 4_000
_CUT = "\n\n[The rest is cut. The whole answer is in the report.]"


def instruction(event: Event, action: Action, pipeline: Pipeline) -> str:
    """Empty for a pipeline step that has no prompt."""
    if action == "pipeline_step":
        return {"opened": pipeline.opened, "merged": pipeline.merged}.get(
            event.verb, pipeline.updated
        ).strip()
    if event.number is None:
        return "Act on this event."
    return "Respond to the last message." if action == "respond_turn" else f"Work on this {_noun(event)}."


def prompt(event: Event, task: str, *, introduce: bool, remarks: Sequence[Event] = (), answers: bool) -> str:
    """`introduce` adds the description; `remarks` are earlier comments that the agent has not seen."""
    parts = [f"{KINDS[event.source].title} {name_of(event)}" + (f": {event.title}" if event.title else "")]
    if introduce:
        parts.append(_cut(event.description, _LONGEST_REQUEST))
    parts += [f"{one.actor} wrote earlier:\n{_cut(one.text, _LONGEST_REMARK)}" for one in remarks]
    parts += [_what_happened(event), task]
    if answers:
        parts.append(f"Your final message is posted there{', privately' if event.private else ''}.")
    return "\n\n".join(filter(None, parts))


def name_of(event: Event) -> str:
    if event.number is None:
        return event.repo or event.site or "event"
    return f"{_noun(event)} {event.repo or ''}#{event.number}"


def reply(turn: Turn, remark: str, *, failed_to_publish: bool) -> str:
    """A failure's cause may name internal hosts and paths, so it stays in the report."""
    if turn.outcome == "done" or failed_to_publish:
        parts = [turn.answer, remark]
    elif turn.outcome == "limited":
        parts = [turn.answer, f"I stopped before I had finished: {turn.detail}.", remark]
    elif turn.outcome == "cancelled":
        parts = ["I was stopped before I had finished."]
    else:
        parts = [f"I could not finish this: the turn failed. The cause is in `harnessctl report {turn.id}`."]
    return "\n\n".join(filter(None, map(str.strip, parts))) or "I have finished, and have nothing to add."


def postable(text: str, source: str, longest: int) -> str:
    """Short enough for the service, and loading nothing when viewed. The cut comes first: it may end a code span."""
    kept = min(len(text), longest)
    while True:
        safe = without_embeds(text if kept == len(text) else text[:kept] + _CUT)
        if other := KINDS[source].other_images:
            safe = other.sub(lambda found: f"&#{ord(found[0])};", safe)
        if len(safe) <= longest:
            return safe
        kept = kept * longest // len(safe) - len(_CUT)


def _what_happened(event: Event) -> str:
    who = event.actor or "Somebody"
    did = event.verdict or f"{'pushed to' if event.verb == 'pushed' else event.verb} it"
    if event.text:
        how = did if event.verb == "reviewed" else "wrote privately" if event.private else "wrote"
        return f"{who} {how}:\n{_cut(event.text, _LONGEST_REQUEST)}"
    if event.verb in ("other", "commented"):
        return f"The event is {event.kind}, from {who}." if event.actor else ""
    return f"{who} {did}."


def _noun(event: Event) -> str:
    return "pull request" if event.is_pull else KINDS[event.source].noun


def _cut(text: str, characters: int) -> str:
    text = text.strip()
    return text if len(text) <= characters else without_middle(text, characters // 2)
