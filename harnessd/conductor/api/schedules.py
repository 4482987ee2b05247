"""Every schedule, from the config or from any chat."""

from typing import TypedDict, cast, get_args

from asyncvarlink import varlinkmethod

from harnessd.conductor.api.base import Methods, acting
from harnessd.conductor.schedules import wording
from harnessd.conductor.schedules.service import Change
from harnessd.errors import HarnessError
from harnessd.store import Connection, chats, conversations, schedules, turns
from harnessd.store.schedules import Schedule


class ScheduleView(TypedDict):
    id: int
    name: str  # in the config, or else its id
    when: str
    zone: str
    prompt: str
    to: str  # a participant or a shared chat; empty if it only leaves reports
    mode: str
    state: str  # active or paused
    reason: str  # why it paused by itself
    next_run: float | None
    last_run: float | None
    last_turn: int | None
    last_state: str  # that turn's, or "silent"


class ScheduleMethods(Methods):
    @varlinkmethod(return_parameter="schedules")
    def Schedules(self) -> list[ScheduleView]:
        with self._db.read() as connection:
            return [_view(connection, each) for each in schedules.listed(connection)]

    @varlinkmethod(return_parameter="schedule")
    async def ChangeSchedule(self, *, name: str, action: str, participant: str | None = None) -> ScheduleView:
        """The action is pause, resume, run or remove."""
        actor = acting(participant)
        if action not in get_args(Change):
            raise HarnessError("there is no such action", f"Use one of: {', '.join(get_args(Change))}")
        async with self._db.write() as connection:
            schedule = self._schedules.named(connection, name)
            return _view(
                connection, self._schedules.change(connection, schedule, cast(Change, action), actor)
            )


def _view(connection: Connection, schedule: Schedule) -> ScheduleView:
    own = conversations.get(connection, schedule.conversation_id)
    running = turns.unfinished(connection, own.id)
    return ScheduleView(
        id=schedule.id,
        name=schedule.label,
        when=wording.when(schedule),
        zone=schedule.zone,
        prompt=schedule.prompt,
        to=chats.get(connection, own.chat_id).key.removeprefix("own:") if own.chat_id else "",
        mode=own.mode,
        state=schedule.state,
        reason=schedule.reason,
        next_run=schedule.next_run if schedule.state == "active" else None,
        last_run=schedule.last_run,
        last_turn=schedule.last_turn,
        last_state=running[0].state if running else schedule.last_state,
    )
