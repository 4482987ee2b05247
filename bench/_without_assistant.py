"""Copies of the package for `unused`: one whole, and one in which the assistant's modules are empty."""

import compileall
import shutil
from pathlib import Path

import harnessd

# Whatever is asked of such a module is nothing, does nothing and holds nothing.
_EMPTY = """
class Nothing:
    __getattr__ = __call__ = lambda self, *_, **__: self
    __iter__ = lambda self: iter(())
    __bool__ = lambda self: False
    async def run(self): pass
def __getattr__(name):
    if name.startswith("__"): raise AttributeError(name)
    return Nothing()
"""
_REPLACED = {
    **dict.fromkeys(
        (
            *(f"conductor/chat/{name}" for name in ("files", "memory", "situation", "tiers")),
            *(f"conductor/schedules/{name}" for name in ("in_chat", "service", "zones")),
            *(f"store/{name}" for name in ("notes", "schedules")),
            "tools/skills",
        ),
        _EMPTY,
    ),
    "conductor/api/schedules": "class ScheduleMethods: pass",
    "conductor/engine/readers": "equipped = lambda *given: given[-1]",
    "config/mcp": "McpServer = dict; check_names = lambda *_: None",
    "config/schedules": "Schedule = dict; check_schedules = lambda *_: None",
}
# With no such setting, these must never be imported.
_REMOVED = ("mcp_servers/*.py", "models/transcription.py", "config/calendar.py", "config/zone_names.py")


def copy(folder: Path, *, whole: bool) -> Path:
    """Gives the folder, for PYTHONPATH."""
    source, package = Path(harnessd.__file__).parent, folder / "harnessd"
    shutil.copytree(source, package, ignore=shutil.ignore_patterns("__pycache__"))
    (folder / "migrations").symlink_to(source.parent / "migrations")
    for path in [path for pattern in _REMOVED for path in package.glob(pattern)]:
        path.unlink()
    for name, text in {} if whole else _REPLACED.items():
        (path := package / f"{name}.py").unlink()  # fails if it has been renamed
        path.write_text(text)
    compileall.compile_dir(package, quiet=1)
    return folder
