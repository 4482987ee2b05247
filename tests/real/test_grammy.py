import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.kit.support import BOTS, assert_bot_holds_the_conversation
from tests.real.programs import npm
from tests.real.test_bot_manuals import page, save_files


@pytest.mark.parametrize("transport", ["polling", "webhook"])
def test_a_grammy_bot_needs_only_the_base_url(telegram_fake, harness, transport):
    modules = npm("grammy", "grammy@1") / "node_modules"
    address = harness.reserve_address() if transport == "webhook" else None
    command = ["node", BOTS / "with_grammy.cjs"]
    assert_bot_holds_the_conversation(telegram_fake, command, address, {"NODE_PATH": str(modules)})


@pytest.fixture
def project(harness):
    """The manual's project, with the client installed as the manual says."""
    save_files("any-language.md", harness.root)
    (harness.root / "package.json").write_text('{"scripts": {"test": "node --test"}}')
    install = (
        re.search(r"^npm install .*", page("any-language.md"), re.MULTILINE)[0] + " --offline --no-audit"
    )
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    subprocess.run(
        install, shell=True, cwd=harness.root, env=harness.environment | {"PATH": path}, check=True
    )
    (harness.root / "node_modules/grammy").symlink_to(npm("grammy", "grammy@1") / "node_modules/grammy")
    return harness


def test_a_grammy_bot_is_tested_wholly_from_javascript(project):
    shutil.copy(Path(__file__).with_name("js_client.test.mjs"), project.root)
    done = project.run("harnessd", "with-fake", "--", "npm", "test")
    assert done.returncode == 0, done.stdout + done.stderr
    assert re.search(r"\bpass 5\b", done.stdout), done.stdout


def test_the_clients_types_pass_the_manuals_tests_and_catch_a_mistake(project):
    tools = npm("typescript", "typescript@5", "@types/node@20") / "node_modules"
    (project.root / "wrong.mjs").write_text(
        'import { FakeTelegram } from "harnessd-telegram";\n'
        'await (await FakeTelegram.connect()).sendLocation("north", 2);\n'
    )
    options = (
        f"--noEmit --checkJs --strictNullChecks --module nodenext --typeRoots {tools}/@types --types node"
    )
    command = ["node", tools / "typescript/bin/tsc", *options.split(), "bot.test.mjs", "wrong.mjs"]
    output = subprocess.run(command, cwd=project.root, capture_output=True, text=True).stdout
    errors = [line for line in output.splitlines() if "error" in line and "grammy" not in line]
    assert [line.partition("(")[0] for line in errors] == ["wrong.mjs"], output
