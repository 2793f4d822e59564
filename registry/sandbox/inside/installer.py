"""Runs in the install sandbox: installs into /pkg, prints the package's metadata, and copies the files to /out.

It uses only the standard library and runs no code of the package. /pkg is a fixed-size tmpfs, which limits the copy.
"""

import json
import socket
import subprocess
import sys
from importlib.metadata import Distribution
from pathlib import Path

# Far above any real README. The ownership marker must occur within this length.
MAX_README_LENGTH = 1 << 20


def send_listener(port: int) -> None:
    """Send a listening socket over stdin, so that the index proxy can accept connections from outside the sandbox."""
    with socket.create_server(("", port), backlog=128) as listener, socket.socket(fileno=0) as channel:
        socket.send_fds(channel, [b"."], [listener.fileno()])


def describe_npm(name: str) -> dict:
    manifest = json.loads(Path("/pkg/node_modules", name, "package.json").read_text("utf-8-sig"))
    programs = manifest.get("bin")
    if isinstance(programs, str):
        programs = {name: programs}
    # Not through node_modules/.bin, which may link to a dependency's executable of the same name.
    files = {Path(key).name: Path("/pkg/node_modules", name, path) for key, path in (programs or {}).items()}
    files = {key: file for key, file in files.items() if file.is_file()}
    for file in files.values():
        file.chmod(0o755)
    return {
        "version": str(manifest.get("version", "")),
        "programs": {key: str(file) for key, file in files.items()},
        "ownership_text": str(manifest.get("mcpName", "")),
    }


def describe_pypi(name: str) -> dict:
    (distribution,) = Distribution.discover(
        name=name, path=[str(path) for path in Path("/pkg/v/lib").glob("*/site-packages")]
    )
    return {
        "version": distribution.version,
        # uvx searches the whole environment.
        "programs": {file.name: str(file) for file in Path("/pkg/v/bin").iterdir()},
        "ownership_text": (distribution.read_text("METADATA") or "")[:MAX_README_LENGTH],
    }


def main(config: dict) -> int:
    send_listener(config["port"])
    for command in config["commands"]:
        if exit_code := subprocess.run(command, stdin=subprocess.DEVNULL, stdout=sys.stderr).returncode:
            return exit_code
    description = {"npm": describe_npm, "pypi": describe_pypi}[config["registry"]](config["name"])
    subprocess.run(["cp", "-a", "/pkg/.", "/out/files"], stdin=subprocess.DEVNULL, check=True)
    print(json.dumps(description))
    return 0


if __name__ == "__main__":
    sys.exit(main(json.loads(sys.argv[1])))
