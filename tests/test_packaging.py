import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions

import pytest

from tests.support import REPOSITORY

PROJECT = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
OWN = {"harnessd", "tests", "bench", "scripts"}


def canonical(requirement):
    return re.sub(r"[-_.]+", "-", re.match(r"[\w.-]+", requirement)[0]).lower()


def imported_in(folder):
    for path in (REPOSITORY / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module.partition(".")[0]


@pytest.mark.parametrize("folder", [*sorted(OWN), "migrations"])
def test_every_imported_package_is_declared(folder):
    # Users install no extra that is meant for tests. Only pytest itself loads the plugin.
    hidden = ("dev", "real") if folder in ("harnessd", "migrations") else ()
    extras = [
        one for name, extra in PROJECT["optional-dependencies"].items() if name not in hidden for one in extra
    ]
    declared = {"pytest", *map(canonical, PROJECT["dependencies"] + extras)}
    providers = packages_distributions()
    foreign = set(imported_in(folder)) - OWN - sys.stdlib_module_names
    assert not {name for name in foreign if declared.isdisjoint(map(canonical, providers.get(name, [name])))}
