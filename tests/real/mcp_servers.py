"""The reference MCP servers from npm."""

import json
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.real.programs import npm
from tests.support import wait_until

VERSION = "2026.8.31"


def install(name):
    """The program of server-everything or server-memory."""
    packages = (f"@modelcontextprotocol/server-{each}@{VERSION}" for each in ("everything", "memory"))
    return npm(f"mcp-servers-{VERSION}", *packages) / f"node_modules/.bin/mcp-server-{name}"


@contextmanager
def over_http(name, port, **variables):
    """Gives the process. Call it within `only_loopback`, as server-everything listens on every interface."""
    program = install(name)
    command = [program, "streamableHttp"]
    if name == "memory":
        bridge = Path(__file__).with_name("mcp_bridge.mjs").read_text()
        command = ["--input-type=module", "-e", bridge, program]
    node = subprocess.check_output(["node", "-p", "JSON.stringify(process.execPath)"])
    with subprocess.Popen(
        [json.loads(node), *command],
        cwd=program.parents[2],
        env={"PORT": str(port), **variables},
        stdout=subprocess.DEVNULL,
    ) as process:
        try:
            wait_until(lambda: _listens(port), f"server-{name} to listen")
            yield process
        finally:
            process.kill()


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
