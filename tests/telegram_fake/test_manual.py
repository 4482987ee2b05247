"""`python -m tests.telegram_fake.test_manual` rewrites the manual's lists of methods from the code."""

import re
import textwrap

from harnessd.harnessctl import fake_commands
from harnessd.harnessctl.commands import Commands
from harnessd.telegram_fake.control import TelegramFakeInterface
from harnessd.telegram_fake.methods import METHODS
from harnessd.telegram_fake.methods.thin import THIN
from tests.support import REPOSITORY

MANUAL = REPOSITORY / "docs" / "telegram-fake.md"
GENERATED = re.compile(r"(?<=<!-- methods -->\n).*(?=<!-- end of methods -->)", re.DOTALL)


def method_lists():
    sections = []
    for title, is_thin in (("With state", False), ("Checked only", True)):
        names = sorted(method.name for method in METHODS.values() if (method.name in THIN) == is_thin)
        listed = textwrap.fill(", ".join(f"`{name}`" for name in names), 110)
        sections.append(f"### {title} ({len(names)})\n\n{listed}\n\n")
    return "".join(sections)


def test_the_manual_lists_the_methods_as_the_code_has_them():
    assert GENERATED.search(MANUAL.read_text())[0] == method_lists(), __doc__


def test_the_manual_names_every_command_and_control_call():
    commands = Commands()
    fake_commands.register(commands)
    calls = [name for name in dir(TelegramFakeInterface) if name[0].isupper()]
    text = MANUAL.read_text() + MANUAL.with_name("telegram-actions.md").read_text()
    assert [name for name in [*commands.by_name, *calls] if not re.search(rf"`{name}[ `]", text)] == []


if __name__ == "__main__":
    MANUAL.write_text(GENERATED.sub(method_lists(), MANUAL.read_text()))
