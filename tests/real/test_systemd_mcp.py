"""A local MCP server under the hardened units."""

from pathlib import Path

from tests.mcp_servers.using import NOTES
from tests.real.installed import BOT
from tests.support import wait_until

SERVER = """
[mcp.notes]
command = ["/usr/bin/python3", "/home/bob/server.py"]
env = { TOKEN = "file:notes.token" }
writable = ["/srv/notes"]
allow = ["sh"]
"""


def test_a_server_gets_its_secret_and_its_paths_through_the_drop_ins(system):
    system.run("chmod 755 /home/bob; mkdir -p /srv/notes; chmod 777 /srv/notes; rm -f /srv/notes/*")
    system.container.write("/home/bob/server.py", Path(NOTES[1]).read_text(), "644")
    system.write("harnessd/notes.token", "token-of-the-notes\n")
    system.set_up(more=BOT + SERVER)
    system.ctl("inject 'Please use the server'")
    wait_until(lambda: [turn for turn in system.ctl("turns") if turn["state"] == "done"], "the turn")
    assert system.run("cat /srv/notes/seen") == "token-of-the-notes\n"
    assert "5 tools. Run unasked: sh" in system.run("harnessd check")
