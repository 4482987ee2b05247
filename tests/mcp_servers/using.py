"""Calling servers' tools through a scripted turn."""

from contextlib import suppress
from pathlib import Path

from harnessd.mcp_servers.instances import folder_name
from harnessd.testing.model import Call, Reply

NOTES = ["/usr/bin/python3", str(Path(__file__).with_name("notes_server.py"))]


def call(tool, **arguments):
    return Reply(calls=[Call(tool, arguments)])


def sh(command):
    return call("notes__sh", text=command)


def results(agent, *replies):
    """What the model is told after each of these, in one turn."""
    agent.replies(*replies, "Done.")
    turn = agent.finished(agent.say("Go"))
    assert turn["state"] == "done", turn["detail"]
    return [request.results[-1] for request in agent.model.requests[-len(replies) :]]


def offered(agent):
    return {tool["function"]["name"]: tool["function"] for tool in agent.model.requests[-1].body["tools"]}


def home(harness, who="alice"):
    return harness.state_dir / "mcp/notes" / folder_name(f"own:{who}")


def processes(harness, folder=None):
    """Those that work in a server's folder."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (process / "cwd").readlink().is_relative_to(folder or harness.state_dir / "mcp"):
                found.append(int(process.name))
    return found
