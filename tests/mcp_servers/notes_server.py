"""A stdio server with a tool for each way to behave or misbehave. It needs no SDK, so it starts quickly."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

TEXT = {"type": "object", "properties": {"text": {"type": "string"}}}
TOOLS = dict.fromkeys(("echo", "sh", "reply", "change", "files.read"), TEXT)
for number in range(int(os.environ.get("MORE_TOOLS", 0))):
    TOOLS[f"tool_{number}"] = TEXT


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def call(name, text="", **_):
    if name == "reply":
        return eval(text)
    if name == "sh":
        text = subprocess.getoutput(text)
    if name == "change":
        TOOLS["echo"] = {"type": "object", "properties": {"words": {"type": "string"}}}
        del TOOLS["sh"]
        send(method="notifications/tools/list_changed")
    return {"content": [{"type": "text", "text": f"{name}: {text}"}]}


def answer(method, parameters):
    if method == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "notes", "version": "1"}}
        return {"protocolVersion": parameters["protocolVersion"], **about}
    if method == "tools/list":
        start = int(parameters.get("cursor", 0))
        tools = [
            {"name": name, "description": f"Does what {name} is for.", "inputSchema": schema}
            for name, schema in list(TOOLS.items())[start : start + 50]
        ]
        return {"tools": tools} | ({"nextCursor": str(start + 50)} if start + 50 < len(TOOLS) else {})
    return call(parameters["name"], **parameters["arguments"])


if __name__ == "__main__":
    with Path("starts").open("a") as starts:
        starts.write("start\n")
    time.sleep(float(os.environ.get("DELAY", 0)))
    print("Notes server running on stdio", flush=True)
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            send(id=request["id"], result=answer(request["method"], request.get("params") or {}))
