"""The program in the pane, against the conductor's end of its socket."""

import asyncio
import json
import sys

import pytest

from harnessd.runtimes.claude import hooks

CALL = b'{"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": {"command": "ls \\ud800"}}'
PROGRAM = """
import sys
from harnessd.runtimes.claude import hook
hook._SOCKET, hook._GRACE_SECONDS = "hook.sock", 0
sys.exit(hook.main())
"""


def run_hook(folder, receive, request=CALL, *arguments):
    async def main():
        server = await hooks.serve(folder / "hook.sock", receive) if receive else None
        pipes = dict.fromkeys(("stdin", "stdout"), asyncio.subprocess.PIPE)
        process = await asyncio.create_subprocess_exec(
            sys.executable, "-c", PROGRAM, *arguments, cwd=folder, **pipes
        )
        output, _ = await process.communicate(request)
        if server:
            server.close()
        return process.returncode, output

    return asyncio.run(main())


def test_the_conductors_answer_is_printed(tmp_path):
    (folder := tmp_path / ("long" * 40)).mkdir()
    status, output = run_hook(folder, lambda hook: hook.refuse(hook.arguments["command"]))
    answer = json.loads(output)["hookSpecificOutput"]
    assert (status, answer["permissionDecision"], answer["permissionDecisionReason"]) == (0, "deny", "ls ?")


@pytest.mark.parametrize(
    ("receive", "request_"),
    [
        (None, CALL),
        (lambda hook: hook.output.cancel(), CALL),
        (lambda hook: hook.allow({}), b"{not json"),
        (lambda hook: hook.allow({}), b'{"tool_input": 7}'),
    ],
    ids=["no conductor", "no answer", "not JSON", "another shape"],
)
def test_a_call_without_an_answer_is_blocked(tmp_path, receive, request_):
    assert run_hook(tmp_path, receive, request_) == (2, b"")


def test_as_an_editor_it_replaces_the_draft(tmp_path):
    (tmp_path / "draft").write_text("what was left in the input box")
    run_hook(tmp_path, lambda hook: hook.write("héllo"), b"", "draft")
    assert (tmp_path / "draft").read_text() == "héllo"
