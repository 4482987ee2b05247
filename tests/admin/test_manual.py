import re
import shutil
import subprocess

import pytest

from harnessd.admin.scope import system_scope
from harnessd.cli.install import completions
from harnessd.cli.parser import build_parser
from harnessd.config import load_config
from scripts import manual
from tests.support import REPOSITORY


def test_the_man_pages_say_what_the_code_does():
    stale = [path.name for path, text in manual.pages().items() if path.read_text() != text]
    assert not stale, "run: python -m scripts.manual"


def test_every_option_has_its_help():
    assert not [path.name for path, text in manual.pages().items() if "\n\\&\n" in text]


def test_the_example_config_loads_as_it_is_and_with_every_setting_on(tmp_path):
    example = (REPOSITORY / "etc/harness.toml.example").read_text()
    for text in (example, re.sub(r"(?m)^#(?=[a-z\[])", "", example)):
        (tmp_path / "harness.toml").write_text(text)
        config = load_config(tmp_path / "harness.toml")
    assert len(config.events.sources()) == 4 and config.telegram and config.web


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("harnessd pru", "prune"),
        ("harnessctl log --f", "--follow"),
        (f"harnessd restore {REPOSITORY}/pyproj", f"{REPOSITORY}/pyproject.toml"),
        (f"harnessctl --config {REPOSITORY}/pyproj", f"{REPOSITORY}/pyproject.toml"),
    ],
    ids=("command", "option", "file", "file of an option"),
)
def test_bash_completes_commands_options_and_files(typed, offered):
    program, words = typed.split()[0], len(typed.split())
    script = {path.name: text for path, text in completions(system_scope()).items()}[program]
    script += f"\nCOMP_WORDS=({typed}); COMP_CWORD={words - 1}; _shtab_{program}; echo ${{COMPREPLY[*]}}"
    assert (
        subprocess.run([shutil.which("bash")], input=script, capture_output=True, text=True).stdout
        == offered + "\n"
    )


def test_the_operating_manual_uses_only_commands_that_exist():
    commands = re.findall(
        r"(?m)(?:^|`|sudo )harnessd ([a-z][^`#\n]*)", (REPOSITORY / "docs/operating.md").read_text()
    )
    assert len(commands) > 10
    for command in commands:
        build_parser().parse_args(command.split())
