"""A stdio server whose arguments select its modes."""

import json
import os
import signal
import subprocess
import sys
import time

modes = sys.argv[1:]


def send_response(request, **fields):
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **fields}), flush=True)


if "slow" in modes:
    time.sleep(4)
if "banner" in modes:
    print("Starting…\n[1] {not json}\n42\nready: ", end="", flush=True)
if "parent" in modes:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(120)"])
    print(os.getpid(), child.pid, file=sys.stderr, flush=True)
if "crash" in modes:
    sys.exit("noise\n" * 5000 + "\x1b[31mAPI_KEY is not set\x1b[0m")
while "flood" in modes:
    print("x" * 100_000, end="")

exits_on_next_request = False
for line in sys.stdin:
    request = json.loads(line)
    method = request["method"]
    if exits_on_next_request:
        sys.exit(1)
    if "id" not in request or "mute" in modes:
        continue
    if method == "server/discover" and ("fragile" in modes or "deaf" in modes):
        exits_on_next_request = "fragile" in modes
    elif method == "server/discover" and "modern" in modes:
        send_response(request, result={"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}})
    elif method == "initialize" and "modern" not in modes:
        info = {"name": "\x1b]0;title\x07peer"}
        send_response(
            request, result={"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": info}
        )
    elif method == "tools/list" and ("_meta" in request["params"]) == ("modern" in modes):
        tool = {"name": "echo\x1b[2J", "description": "a\x9b2J\u202e\nb", "inputSchema": {"type": "object"}}
        send_response(request, result={"tools": [tool]})
    else:
        send_response(request, error={"code": -32601, "message": "Method not found"})
if "parent" in modes:
    time.sleep(120)
