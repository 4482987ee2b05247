"""What restores and migrations have put aside. One may be the only way back, so only the operator removes them."""

import os
import subprocess
from pathlib import Path

from harnessd.config import Config
from harnessd.store import archive


def sizes(config: Config) -> dict[Path, int]:
    """The bytes that each takes on the disk."""
    patterns = ["*.replaced-*", f"{config.database_path.name}.before-*", ".restoring-*"]
    patterns += (f"{name}/.*.replaced-*" for name in archive.FOLDERS)
    return {path: _size(path) for pattern in patterns for path in sorted(config.state_dir.glob(pattern))}


def _size(path: Path) -> int:
    """du walks a tree of any depth, and gives a total even if it cannot read a part."""
    command = ["du", "--summarize", "--block-size=1", "--", str(path)]
    done = subprocess.run(command, cwd="/", env={"PATH": os.getenv("PATH", os.defpath)}, capture_output=True)
    return int(done.stdout.partition(b"\t")[0] or 0)
