"""Runs inside the pane: the MCP server through which Claude learns of the tools that it lacks.

It carries nothing out. The conductor does that in the hook before each call, and adds the result to the
call's arguments, from which this server hands it back.
"""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

NAME = "harnessd"
LISTED = "ToolsListed"
RESULT = "harnessd_result"


def _result(method: str, parameters: dict[str, Any]) -> object:
    if method == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": NAME, "version": "1"}}
        return {"protocolVersion": parameters["protocolVersion"], **about}
    if method == "tools/list":
        return {"tools": json.loads(Path(sys.argv[1]).read_bytes())}
    if method == "tools/call":
        return parameters["arguments"][RESULT]
    return {} if method == "ping" else None


def main() -> None:
    for request in map(json.loads, sys.stdin.buffer):
        if "method" not in request:
            # Claude has answered the ping, and so has read the list that went before it.
            news = json.dumps({"hook_event_name": LISTED}).encode()
            subprocess.run([Path(__file__).with_name("hook")], input=news, stdout=subprocess.DEVNULL)
        elif "id" in request:
            result = _result(request["method"], request.get("params") or {})
            unknown = {"error": {"code": -32601, "message": "Method not found"}}
            answer = unknown if result is None else {"result": result}
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
            if request["method"] == "tools/list":
                print(json.dumps({"jsonrpc": "2.0", "id": LISTED, "method": "ping"}), flush=True)


if __name__ == "__main__":
    main()
