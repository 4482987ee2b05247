"""What a chat's model is told of the day and the directory. It changes seldom, so the prompt stays cached."""

from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

from harnessd.conductor.engine.workspaces import private_dirs
from harnessd.config import Config


def situation(config: Config, directory: Path, moment: float, zone: str) -> str:
    day = datetime.fromtimestamp(moment, ZoneInfo(zone) if zone else None)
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
    return " ".join(lines)
