"""Runs a real host's executable without access to the network."""

import socket
import subprocess

OFFLINE_ENV = {
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "DISABLE_AUTOUPDATER": "1",
    "DISABLE_ERROR_REPORTING": "1",
    "DISABLE_TELEMETRY": "1",
    "DO_NOT_TRACK": "1",
    "OPENCODE_DISABLE_AUTOUPDATE": "1",
    "OPENCODE_DISABLE_DEFAULT_PLUGINS": "1",
    "OPENCODE_DISABLE_MODELS_FETCH": "1",
    "NO_COLOR": "1",
    "npm_config_offline": "true",
    "NO_PROXY": "127.0.0.1,localhost",
    "MCP_TIMEOUT": "120000",
}


def run_host(command, env, cwd):
    with socket.socket() as closed_socket:
        # Any remaining request goes to a proxy port that is bound but refuses connections.
        closed_socket.bind(("127.0.0.1", 0))
        proxies = dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY"), f"http://127.0.0.1:{closed_socket.getsockname()[1]}")
        result = subprocess.run(
            command, env=OFFLINE_ENV | proxies | env, cwd=cwd, input="", capture_output=True, text=True, timeout=240
        )
    assert result.returncode == 0, result.stdout + result.stderr
    return result
