import os
import socket
import subprocess
import sys

_PROGRAM = """
import logging, sys, logging_journald
from harnessd.config.secrets import hide
from harnessd.service import log
logging_journald.JournaldTransport.SOCKET_PATH = sys.argv[1]
hide("the-secret")
log.configure("harnessd-test")
log.warning("odd\\nforged \\x1b[2J", event=7, title="has the-secret in it", turn=None)
logging.getLogger("library").info("https://host/the-secret")
try:
    raise ValueError("the-secret")
except ValueError:
    log.exception("failed")
"""


def logged(tmp_path, *, as_unit):
    """What it prints, and what it sends to a journal of our own."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as journal, open(tmp_path / "out", "w") as output:
        journal.bind(str(tmp_path / "journal"))
        stream = os.fstat(output.fileno())
        # A child of a unit inherits the variable, though its output may go elsewhere.
        environment = {"JOURNAL_STREAM": f"{stream.st_dev}:{stream.st_ino + (not as_unit)}"}
        subprocess.run(
            [sys.executable, "-c", _PROGRAM, tmp_path / "journal"], env=environment, stderr=output, check=True
        )
        journal.setblocking(False)
        return (tmp_path / "out").read_text(), [journal.recv(65536) for _ in range(2 * as_unit)]


def test_outside_systemd_lines_are_plain_and_show_no_secret_or_control_character(tmp_path):
    first, second, *trace = logged(tmp_path, as_unit=False)[0].splitlines()
    assert first.endswith(r"harnessd-test: warning: odd\nforged \x1b[2J event=7 title='has *** in it'")
    assert second.endswith("error: failed") and trace[-1] == "  ValueError: ***"


def test_under_systemd_entries_have_a_priority_and_fields(tmp_path):
    printed, (warning, error) = logged(tmp_path, as_unit=True)
    assert {b"PRIORITY=4", b"HARNESSD_EVENT=7", b"HARNESSD_TITLE=has *** in it"} <= set(warning.splitlines())
    assert b"PRIORITY=3" in error and b"ValueError: ***" in error and not printed
