"""Removes a folder in which an agent has written."""

import functools
import subprocess
from pathlib import Path


def remove_tree(path: Path) -> None:
    """Go's module cache has read-only folders, and a tree may be too deep for shutil.rmtree."""
    run = functools.partial(subprocess.call, env={}, stderr=subprocess.DEVNULL)
    if run(["/bin/rm", "-rf", "--", path]) and not path.is_symlink():  # chmod would follow the link
        run(["/bin/chmod", "-R", "u+rwX", "--", path])
        run(["/bin/rm", "-rf", "--", path])
