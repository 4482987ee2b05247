"""The commands that the manuals for bot authors give, as they are written."""

import os
import re
import shutil
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.real.programs import apt, need_npm, npm
from tests.support import REPOSITORY

PROGRAMS = Path(sys.executable).parent
# Compiling every module of every package would take most of an installation's time.
QUICK_INSTALLS = {
    "PIP_COMPILE": "false",
    "PYTHONDONTWRITEBYTECODE": "",  # so a module that is used is compiled only once
    "npm_config_audit": "false",
    "npm_config_prefer_offline": "true",
    "npm_config_update_notifier": "false",
}


def page(name):
    return (REPOSITORY / "docs" / name).read_text()


def indented_blocks(name):
    prose = re.sub(r"```.*?```", "", page(name), flags=re.DOTALL)
    return [textwrap.dedent(block) for block in re.findall(r"(?<=\n\n)(?:    \S.*\n)+", prose)]


def save_files(name, folder):
    """Each example whose first line names its file."""
    examples = re.findall(
        r"^```(?:js|python)\n(?://|#) (\S+)\n(.*?)^```", page(name), re.DOTALL | re.MULTILINE
    )
    for file_name, source in examples:
        (folder / file_name).write_text(source)


def run(script, folder, environment, *wrapper, code=0):
    environment = {name: value for name, value in environment.items() if not name.startswith("PYTEST_")}
    done = subprocess.run(
        [*wrapper, "bash", "-ec", script], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout


def with_programs(environment, folder=PROGRAMS):
    return {**environment, "PATH": f"{folder}:{os.environ['PATH']}"}


def test_the_ci_job_passes_and_then_the_five_minutes_do(tmp_path):
    """The second uses the first's installation, which is the slow part of both."""
    (project := tmp_path / "project").mkdir()
    save_files("any-language.md", project)
    need_npm()
    (project / "package.json").write_text('{"scripts": {"test": "node --test"}}')
    environment = os.environ | QUICK_INSTALLS
    run("npm install --package-lock-only grammy@1", project, environment)
    steps = "\n".join(re.findall(r"^  - run: (.*)", page("any-language.md"), re.MULTILINE))
    steps = steps.replace("/tmp/", f"{tmp_path}/").replace(
        "https://git.example.org/harnessd.git", REPOSITORY.as_uri()
    )
    assert re.search(r"\bpass 2\b", run(steps, project, with_programs(environment)))

    (project := tmp_path / "python").mkdir()
    save_files("test-your-bot.md", project)
    install, failure = indented_blocks("test-your-bot.md")
    installed = with_programs(environment, tmp_path / "venv/bin")
    run(install.replace("/path/to/harnessd", str(tmp_path / "harnessd")), project, installed)
    broken = shutil.copytree(project, tmp_path / "broken")
    (bot := broken / "bot.py").write_text(bot.read_text().replace(r"1\.50", "1.50"))
    with ThreadPoolExecutor() as pool:  # the failure comes after a wait of 10 s
        failing = pool.submit(run, "pytest -x test_bot.py", broken, installed, code=1)
        assert "2 passed" in run("pytest test_bot.py", project, installed)
    output = failing.result()
    assert [line for line in failure.splitlines() if line[1:].strip() not in output] == []


def test_a_scenario_runs_against_a_bot_that_was_started_by_hand(tmp_path):
    apt("iproute2")
    save_files("any-language.md", tmp_path)
    (tmp_path / "node_modules").symlink_to(npm("grammy", "grammy@1") / "node_modules")
    start = "build(process.env.TELEGRAM_TOKEN, process.env.TELEGRAM_API_URL).start()"
    (tmp_path / "bot.js").write_text(f'import("./bot.mjs").then(({{ build }}) => {start});')
    scenario = re.search(r"```toml\n(.*?)```", page("scenarios.md"), re.DOTALL)[1]
    (tmp_path / "order.toml").write_text(f"timeout = 60\n{scenario}")
    # Namespaces of its own, as the manual's port is fixed, and so that nothing is left running.
    alone = ["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
    places = {
        "HARNESSD_STATE_DIR": str(tmp_path),
        "HARNESSD_RUNTIME_DIR": str(tmp_path),
        "HOME": str(tmp_path),
    }
    script = f"ip link set lo up\n{indented_blocks('scenarios.md')[0]}"
    assert "1 passed, 0 failed" in run(script, tmp_path, with_programs(places), *alone)


def test_the_commands_for_the_shipped_suite_run(harness):
    """On a suite of two, in a mount namespace. tests/chat/test_scenarios.py runs the whole."""
    shipped = REPOSITORY / "harnessd/testing/scenario/shipped"
    (few := harness.root / "few").mkdir()
    for name in ("replay.toml", "plan.toml"):
        shutil.copy(shipped / name, few)
    script = f"mount --bind '{few}' '{shipped}'\n{indented_blocks('scenarios.md')[1]}"
    output = run(script, harness.root, with_programs(harness.environment), "unshare", "--mount")
    assert output.count("2 passed, 0 failed") == 2


def test_another_seed_of_the_chaos_test_runs():
    command = indented_blocks("scenarios.md")[2].strip().replace(".venv/bin", str(PROGRAMS))
    assert "1 passed, 100 deselected" in run(f"{command} -p no:cacheprovider -k 100", REPOSITORY, os.environ)
