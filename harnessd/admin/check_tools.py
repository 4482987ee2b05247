"""What the agent will have in its sandbox, as a command there finds it."""

import asyncio
import os
import sys
from collections.abc import Iterator

from harnessd.admin.findings import Finding, failure, note, ok
from harnessd.agent.workspace import Workspace
from harnessd.config import Config
from harnessd.errors import HarnessError
from harnessd.sandbox import toolchains
from harnessd.sandbox.lasting import probe

_PROGRAMS = (
    *("git", "curl", "make", "cc", "python", "python3", "uv", "node", "npm", "pnpm", "yarn"),
    *("cargo", "go", "java", "mvn", "gradle", "mise", "ruby", "php"),
)
# A version manager's shim may be there and still not start, so each program is run. They run side by side.
_TRY_EACH = f"""for name in {" ".join(_PROGRAMS)}; do
    case $name in go) asks=version ;; java) asks=-version ;; *) asks=--version ;; esac
    command -v $name > /dev/null && {{ timeout 20 $name $asks > /dev/null 2>&1; echo $name $?; }} &
done; wait"""


def check_sandbox(config: Config) -> Iterator[Finding]:
    try:
        lines = asyncio.run(probe(config, command=_TRY_EACH)).splitlines()
    except HarnessError as error:
        yield failure("sandbox", error)
        return
    yield ok("sandbox", "bubblewrap runs commands")
    policy = Workspace.of(config, config.work_dir).sandbox
    working = [name for name in _PROGRAMS if f"{name} 0" in lines]
    managers = ", ".join(each.name for each in toolchains.discover(policy).found)
    yield ok("toolchains", (", ".join(working) or "none") + (managers and f"; with the parts of {managers}"))
    tried = {line.partition(" ")[0] for line in lines}
    if broken := [name for name in _PROGRAMS if name in tried and name not in working]:
        yield note("toolchains", f"found in the sandbox, but failing there: {', '.join(broken)}")
    for folder in toolchains.split_path(policy)[1]:
        lacking = [name for name in _PROGRAMS if name not in tried and os.path.isfile(f"{folder}/{name}")]
        if lacking and folder != os.path.dirname(sys.executable):
            mend = "To show that folder, add it and what it needs to [tools.sandbox] read_only"
            yield note("toolchains", f"the agent lacks {', '.join(lacking)} from {folder}. {mend}")
