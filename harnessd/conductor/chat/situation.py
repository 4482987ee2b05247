"""What a chat's model is told of the day, the directory and the chat's schedules.

It changes seldom, so the prompt stays cached.
"""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from harnessd.conductor.engine.workspaces import private_dirs
from harnessd.config import Config
from harnessd.store.schedules import Schedule
from harnessd.text import one_line

_MOST_SCHEDULES = 25
_LONGEST_PROMPT = 120


def situation(
    config: Config, directory: Path, moment: float, zone: str, schedules: Sequence[Schedule]
) -> str:
    day = _local(moment, zone)
    lines = [f"Today is {day:%A %Y-%m-%d}." + (f" The user's time zone is {zone}." if zone else "")]
    if directory in config.dirs:
        lines.append(f"The working directory is {directory}.")
    else:
        lines.append("The working directory is a folder of this conversation's own, which began empty.")
    if others := [str(each) for each in private_dirs(config) if each != directory]:
        lines.append(
            f"Only the user can switch, with /dir, to: {', '.join(others[:20])}. "
            "Earlier messages may be from before a switch."
        )
    listed = "".join(f"\n- {_line(each)}" for each in schedules[:_MOST_SCHEDULES])
    return " ".join(lines) + (listed and f"\nThis chat's schedules:{listed}")


def _local(moment: float, zone: str) -> datetime:
    if not zone:
        return datetime.fromtimestamp(moment).astimezone()
    from zoneinfo import ZoneInfo

    return datetime.fromtimestamp(moment, ZoneInfo(zone))


def _line(schedule: Schedule) -> str:
    when = schedule.calendar or f"{_local(schedule.next_run or 0, schedule.zone):%F %R}"
    state = ", paused" if schedule.state == "paused" else ""
    prompt = one_line(" ".join(schedule.prompt.split()), _LONGEST_PROMPT)
    return f"{schedule.label} ({when if schedule.next_run else 'over'}, {schedule.zone}{state}): {prompt}"
