"""A task of 100 rounds with an instant model, beside mini-swe-agent, which has no sandbox and syncs nothing.

Both run in a network namespace that has only loopback, with a fresh home and a made-up key.
"""

import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from bench.report import Row
from harnessd.store import open_database
from harnessd.testing.harness import TemporaryHarness
from harnessd.testing.model import Reply, ScriptedModel
from tests.real import programs

_PEER = "mini-swe-agent==2.4.6"
_ROUNDS = 100
_RUNS = 3
_TASK = "Look through the project."
_COMMANDS = (
    "ls -l",
    "sed -n '{0},+20p' module.py",
    "grep -n 'value_{0} ' module.py",
    "echo {0} >> notes.txt",
)
_WORK = [Reply("Next.", bash=_COMMANDS[number % 4].format(number + 1)) for number in range(_ROUNDS)]


def run() -> list[Row]:
    programs.apt("iproute2")
    alone = ["unshare", "--map-root-user", "--net", "sh", "-ec", 'ip link set lo up; exec "$@"', "sh"]
    # It takes a config path with "=" in it for a setting.
    peer = programs.cached(_PEER.replace("==", "-"), _install) / "bin/mini"
    ours, theirs = json.loads(subprocess.check_output([*alone, sys.executable, "-m", "bench.rounds", peer]))
    return [
        Row(f"a round, over {_ROUNDS} commands", ours[0], "ms", theirs[0], "mini-swe-agent", at_most=1 / 2),
        Row("the whole task, start to exit", ours[1], "ms", theirs[1], "mini-swe-agent", at_most=1 / 3),
    ]


def _install(directory: Path) -> None:
    subprocess.run([sys.executable, "-m", "venv", directory], check=True)
    subprocess.run([directory / "bin/pip", "install", "-qq", _PEER], check=True)


def _ours(harness: TemporaryHarness, project: Path, model: ScriptedModel) -> None:
    harness.configure(
        llm={"base_url": model.url},
        models={"tiers": {"standard": "m"}},
        turn={"mode": "auto", "dirs": [project], "max_rounds": 2 * _ROUNDS, "max_tokens": 10**9},
        demo={"prompt": _TASK},
    )
    harness.run("harnessd", "once", "--demo").check_returncode()


def _theirs(harness: TemporaryHarness, project: Path, model: ScriptedModel) -> None:
    """Its plain agent, which is quicker than the interactive one, as it prints nothing."""
    (home := harness.root / "peer-home").mkdir()
    environment = {
        "HOME": str(home),
        "PATH": "/usr/bin:/bin",
        "OPENAI_API_BASE": f"{model.url}/v1",
        "OPENAI_API_KEY": "made-up",
        "MSWEA_CONFIGURED": "true",
        "MSWEA_COST_TRACKING": "ignore_errors",
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",  # or it would first try to download its prices
    }
    command = [sys.argv[1], "--agent-class", "default", "-m", "openai/gpt-4o", "-l", "0", "-t", _TASK]
    done = subprocess.run(command, cwd=project, env=environment, input="", capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]


def _time(agent: Callable[[TemporaryHarness, Path, ScriptedModel], None], last: Reply) -> tuple[float, float]:
    """The mean round, from one request to the next, and the whole task."""
    with ScriptedModel([*_WORK, last]) as model, TemporaryHarness() as harness:
        (project := harness.root / "project").mkdir()
        (project / "module.py").write_text("".join(f"value_{n} = compute(first, {n})\n" for n in range(200)))
        open_database(
            harness.database_path
        ).close()  # creating it is part of installing, as the peer's .pyc files are
        began = time.monotonic()
        agent(harness, project, model)
        whole = time.monotonic() - began
        assert len((project / "notes.txt").read_text().split()) == _ROUNDS // 4
        return (
            model.requests[_ROUNDS].monotonic - model.requests[0].monotonic
        ) * 1000 / _ROUNDS, whole * 1000


if __name__ == "__main__":
    submit = Reply("Done.", bash="echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT")
    runs = [(_time(_ours, Reply("Done.")), _time(_theirs, submit)) for _ in range(_RUNS)]
    sides = zip(*runs, strict=True)
    print(json.dumps([[statistics.median(figure) for figure in zip(*side, strict=True)] for side in sides]))
