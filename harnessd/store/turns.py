"""The durable queue of turns, and what they have spent."""

import time
from collections.abc import Collection, Sequence
from typing import Literal, TypedDict, Unpack, get_args

from msgspec import Struct
from sqlalchemy import Connection, bindparam, exists, func, literal_column, select, update

from harnessd.config.tools import Mode
from harnessd.store import rows
from harnessd.store.conversations import Conversation
from harnessd.store.event import Work
from harnessd.store.schema.conductor import turns

Outcome = Literal["done", "limited", "failed", "cancelled", "skipped", "set_aside"]
State = Literal["queued", "running", "waiting", Outcome]
UNFINISHED = ("queued", "running", "waiting")

_earlier = turns.alias("earlier")
_IS_NEXT = ~exists().where(
    _earlier.c.conversation_id == turns.c.conversation_id,
    _earlier.c.state.in_(UNFINISHED),
    _earlier.c.id < turns.c.id,
)
# If `postponed_at` is in the future, the clock has stepped back. The turn is then due at once.
_IS_DUE = (turns.c.not_before <= bindparam("now")) | (turns.c.postponed_at > bindparam("now"))
_READY = (
    select(turns)
    .where(turns.c.state == "queued", _IS_DUE, _IS_NEXT)
    .where(turns.c.origin.in_(bindparam("origins")), turns.c.conversation_id.not_in(bindparam("busy")))
    .order_by(turns.c.attended.desc(), turns.c.id)
    .limit(bindparam("most"))
)
_CLAIM = update(turns).where(turns.c.id == bindparam("turn"), turns.c.state == "queued").returning(turns)
_LEASES = select(turns.c.id, turns.c.worker).where(turns.c.state.in_(("running", "waiting")))
_NEXT_DUE = select(func.min(turns.c.not_before)).where(turns.c.state == "queued", ~_IS_DUE)
_UNFINISHED = select(turns).where(
    turns.c.conversation_id == bindparam("conversation"), turns.c.state.in_(UNFINISHED)
)
_OPEN = (*UNFINISHED, "set_aside")
_OPEN_COUNTS = select(turns.c.state, func.count()).where(turns.c.state.in_(_OPEN)).group_by(turns.c.state)
# With every state named, SQLite seeks the index once for each, and does not read the whole conversation.
_LAST = select(func.max(turns.c.id)).where(
    turns.c.conversation_id == bindparam("conversation"), turns.c.state.in_(get_args(State))
)


class Turn(Struct, frozen=True):
    id: int
    conversation_id: int
    session_id: str
    origin: str  # names the Origin that prepares and finishes it
    task_id: int | None  # the /task or /goal of which it is a phase
    work: Work | None  # set if a tracker's event started it
    event_id: int | None
    participant: str
    attended: bool  # a person in a chat is waiting for it
    name: str  # the task, in its report's file name
    title: str
    task_class: str
    tier: str
    model: str
    mode: Mode
    state: State
    outcome: Outcome | Literal[""]  # stored before the report is written, and then copied to `state`
    detail: str  # why it ended as it did, or why it waits in the queue
    epilogue: str  # what a chat shows after its answer, such as how its task ended
    rounds: int
    denials: int
    input_tokens: int
    output_tokens: int
    cached_tokens: int  # of the input
    cost: float | None  # in dollars, if the price is known
    failed_requests: int
    seconds: float
    crashes: int  # since its last round
    postponements: int
    postponed_at: float
    not_before: float
    worker: int | None  # holds the lease
    report: str  # a file name in reports/
    created_at: float
    finished_at: float | None
    answer: str
    prompt: str

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens


class Details(TypedDict, total=False):
    """What an origin may tell of a new turn, beyond who asks for what."""

    session_id: str
    mode: Mode
    attended: bool
    name: str
    title: str
    task_class: str
    event_id: int | None
    task_id: int | None
    work: Work | None


class TurnChanges(Details, total=False):
    tier: str
    model: str
    state: State
    outcome: Outcome
    detail: str
    epilogue: str
    rounds: int
    denials: int
    input_tokens: int
    output_tokens: int
    cached_tokens: int
    cost: float | None
    failed_requests: int
    seconds: float
    crashes: int
    postponements: int
    postponed_at: float
    not_before: float
    worker: int | None
    report: str
    finished_at: float
    answer: str


def add(
    connection: Connection,
    conversation: Conversation,
    *,
    origin: str,
    prompt: str,
    participant: str,
    **details: Unpack[Details],
) -> Turn:
    details.setdefault("mode", conversation.mode)
    details.setdefault("session_id", conversation.session_id)
    asked = {"origin": origin, "prompt": prompt, "participant": participant, "created_at": time.time()}
    return rows.insert(
        connection, Turn, turns, conversation_id=conversation.id, state="queued", **asked, **details
    )


def get(connection: Connection, turn_id: int) -> Turn:
    return rows.by_id(connection, Turn, turns, turn_id)


def find(connection: Connection, turn_id: int) -> Turn | None:
    return rows.find(connection, Turn, turns, id=turn_id)


def change(connection: Connection, turn_id: int, **changes: Unpack[TurnChanges]) -> Turn:
    return rows.change(connection, Turn, turns, turn_id, **changes)


def ready(
    connection: Connection,
    limit: int,
    *,
    origins: Collection[str],
    busy: Collection[int],
    now: float,
    may_begin: bool = True,
) -> list[Turn]:
    """Queued turns that are next in a conversation not in `busy`, those with a person waiting first."""
    query = _READY
    if not may_begin:
        query = query.where(turns.c.attended | (turns.c.rounds > 0) | (turns.c.outcome != ""))
    return rows.many(connection, Turn, query, most=limit, origins=list(origins), busy=list(busy), now=now)


def claim(connection: Connection, turn_id: int, worker: int) -> Turn | None:
    """Take a queued turn. None means that another worker has it."""
    return rows.first(connection, Turn, _CLAIM, turn=turn_id, state="running", worker=worker)


def leases(connection: Connection) -> list[tuple[int, int]]:
    """Each claimed turn's id, with its worker."""
    return [(turn_id, worker) for turn_id, worker in connection.execute(_LEASES)]


def next_due(connection: Connection, now: float) -> float | None:
    """When the earliest postponed turn may run."""
    due: float | None = connection.scalar(_NEXT_DUE, {"now": now})
    return due


def unfinished(connection: Connection, conversation_id: int) -> list[Turn]:
    return sorted(
        rows.many(connection, Turn, _UNFINISHED, conversation=conversation_id), key=lambda turn: turn.id
    )


def has_unfinished_in_session(connection: Connection, session_id: str) -> bool:
    query = select(turns.c.id).where(turns.c.session_id == session_id, turns.c.state.in_(UNFINISHED))
    return connection.execute(query.limit(1)).first() is not None


def count_unfinished(connection: Connection) -> dict[str, int]:
    """Count unfinished turns by state. Those set aside count too, as they wait for the operator."""
    return dict.fromkeys(_OPEN, 0) | dict(connection.execute(_OPEN_COUNTS).all())


def postponed(connection: Connection, conversation_id: int | None = None) -> Turn | None:
    query = select(turns).where(turns.c.state == "queued", turns.c.postponements > 0)
    if conversation_id is not None:
        query = query.where(turns.c.conversation_id == conversation_id)
    return rows.first(connection, Turn, query.limit(1))


def listed(connection: Connection, ids: Sequence[int]) -> list[Turn]:
    """Oldest first."""
    return rows.many(
        connection, Turn, select(turns).where(rows.is_among(turns.c.id, ids)).order_by(turns.c.id)
    )


def last_in_conversation(connection: Connection, conversation_id: int) -> Turn | None:
    return find(connection, connection.scalar(_LAST, {"conversation": conversation_id}) or 0)


def last_for_event(connection: Connection, event_id: int) -> Turn | None:
    query = select(turns).where(turns.c.event_id == event_id).order_by(turns.c.id.desc())
    return rows.first(connection, Turn, query.limit(1))


def last_reported(connection: Connection) -> Turn | None:
    # A literal, so that SQLite sees that its partial index applies.
    query = select(turns).where(turns.c.report != literal_column("''")).order_by(turns.c.finished_at.desc())
    return rows.first(connection, Turn, query.limit(1))
