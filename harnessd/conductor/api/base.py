"""What the methods share: the conductor's parts, and the check of who is acting."""

from asyncvarlink import TypedVarlinkErrorReply

from harnessd.conductor.chat.service import Chats
from harnessd.conductor.engine.engine import Engine
from harnessd.conductor.engine.participants import Actor
from harnessd.conductor.part import Part
from harnessd.conductor.trackers import Trackers
from harnessd.config import Config
from harnessd.ctl.client import CONDUCTOR
from harnessd.errors import HarnessError
from harnessd.participant import participant_problem
from harnessd.service.changes import Changes
from harnessd.service.control import caller_uid
from harnessd.store import Database

_LARGEST_ID = 2**63 - 1


class NoParticipant(TypedVarlinkErrorReply, interface=CONDUCTOR):
    """The call names no participant, or not a usable one. The server never supplies one."""

    class Parameters:
        message: str


class NotAParticipant(TypedVarlinkErrorReply, interface=CONDUCTOR):
    """The chat or the turn is someone else's."""

    class Parameters:
        message: str


class Methods:
    def __init__(
        self,
        config: Config,
        db: Database,
        engine: Engine,
        chats: Chats,
        trackers: Trackers,
        parts: list[Part],
    ) -> None:
        self._chats = chats
        self._config = config
        self._db = db
        self._engine = engine
        self._trackers = trackers
        self._parts = parts
        self._changes = Changes()
        self._commits = 0

    def on_commit(self) -> None:
        self._commits += 1
        self._changes.notify()


def acting(participant: str | None) -> Actor:
    if participant is None or not participant.strip():
        raise NoParticipant(message="no participant asserted")
    if problem := participant_problem(participant):
        raise NoParticipant(message=f"the participant id {problem}")
    return Actor(participant.strip(), caller_uid.get())


def checked_id(number: int) -> int:
    if not 0 <= number <= _LARGEST_ID:
        raise HarnessError(f"{number} is not an id")
    return number
