"""A fast legacy stdio server. It reads its lists from `~/NAME.json`, and logs requests to `~/NAME.log`."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

NAME = sys.argv[-1].rpartition("/")[2].partition("@")[0]
KINDS_BY_METHOD = {"resources/templates/list": "resourceTemplates"}


def read_config():
    return json.loads((Path.home() / f"{NAME}.json").read_text())


def log_event(**event):
    with (Path.home() / f"{NAME}.log").open("a") as log:
        log.write(json.dumps(event) + "\n")


def send_message(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def call_tool(name, arguments):
    if name == "hang":
        return None
    while name == "block" and not read_config().get("released"):
        time.sleep(0.01)
    if name == "announce":
        send_message(method="notifications/tools/list_changed")
    if name == "ignore_sigterm":
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        log_event(child_pid=subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"]).pid)
        time.sleep(600)
    if name == "cut":
        return {"content": [{"type": "text", "text": "cut \ud83d"}]}
    if name == "environment":
        return {"content": [], "structuredContent": dict(os.environ)}
    return arguments.get("result") or {"content": [{"type": "text", "text": f"{NAME} {name}"}]}


def handle_request(method, params):
    if method == "initialize":
        capabilities = {"tools": {}, "prompts": {}, "resources": {}}
        info = {"name": NAME, "version": "1"}
        instructions = {"instructions": read_config().get("instructions", "")}
        return {"protocolVersion": "2025-06-18", "capabilities": capabilities, "serverInfo": info} | instructions
    if method.endswith("/list"):
        kind, start = KINDS_BY_METHOD.get(method, method.partition("/")[0]), int(params.get("cursor", 0))
        items = read_config().get(kind, [])
        return {kind: items[start : start + 3], **({"nextCursor": str(start + 3)} if items[start + 3 :] else {})}
    if method == "resources/read":
        return {"contents": [{"uri": params["uri"], "text": f"{NAME} {params['uri']}"}]}
    return call_tool(params["name"], params.get("arguments") or {})


log_event(pid=os.getpid())
print("Starting up…", flush=True)
time.sleep(read_config().get("startup_seconds", 0))
if read_config().get("exit"):
    sys.exit(read_config()["exit"])
for line in sys.stdin:
    request = json.loads(line)
    log_event(**request)
    if "id" in request and not read_config().get("silent"):
        params = request.get("params") or {}
        if error := (params.get("arguments") or {}).get("error"):
            send_message(id=request["id"], error=error)
        elif request["method"] in read_config().get("failing", []):
            send_message(id=request["id"], error={"code": -32603, "message": "Try again later."})
        elif (result := handle_request(request["method"], params)) is not None:
            send_message(id=request["id"], result=result)
