"""Carries out actions in a directory as an ordinary user, and prints their results."""

import asyncio
import os
import pickle
import sys
from pathlib import Path

import harnessd.gate.judge  # noqa: F401 (while Python's own files can be read)
from harnessd.config import load_config
from tests.tools.toolbox import Toolbox


async def main(directory, actions):
    toolbox = Toolbox(load_config(), Path(directory))
    await asyncio.to_thread(int)  # loads what threads need, while Python's own files can be read
    if os.geteuid() == 0:
        owner = os.stat(directory)
        os.setgroups([owner.st_gid])
        os.setgid(owner.st_uid)
        os.setuid(owner.st_uid)
    for action in pickle.loads(bytes.fromhex(actions)):
        print((await toolbox.run(action, "auto")).text, flush=True)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
