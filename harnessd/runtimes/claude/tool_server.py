"""Runs inside the pane: the MCP server through which Claude learns of the tools that it lacks.

It carries nothing out. The conductor does that in the hook before each call, and adds the result to the
call's arguments, from which this server hands it back. A new pane waits for it, so it imports little.
"""

import json
import sys

NAME = "harnessd"
LISTED = "ToolsListed"
RESULT = "harnessd_result"


def _result(method: str, parameters: dict[str, dict[str, object]]) -> object:
    if method == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": NAME, "version": "1"}}
        return {"protocolVersion": parameters["protocolVersion"], **about}
    if method == "tools/list":
        with open(sys.argv[1], "rb") as listed:
            return {"tools": json.load(listed)}
    if method == "tools/call":
        return parameters["arguments"][RESULT]
    return {} if method == "ping" else None


def main() -> None:
    sys.path.insert(0, __file__.rpartition("/")[0])
    hook = __import__("hook")  # in the pane it lies beside this file
    for request in map(json.loads, sys.stdin.buffer):
        if "method" not in request:
            # Claude has answered the ping, and so has read the list that went before it.
            hook.exchange(json.dumps({"hook_event_name": LISTED}).encode())
        elif "id" in request:
            result = _result(request["method"], request.get("params") or {})
            unknown = {"error": {"code": -32601, "message": "Method not found"}}
            answer = unknown if result is None else {"result": result}
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
            if request["method"] == "tools/list":
                print(json.dumps({"jsonrpc": "2.0", "id": LISTED, "method": "ping"}), flush=True)


if __name__ == "__main__":
    main()
