"""Unprivileged network and mount namespaces, in which a test can disable the network and fill the disk.

Run as a module, it is the process that owns the namespaces. It reads commands on stdin: `up`, `down`, or a loopback
`host:port`, whose connections it relays over a Unix socket to the same address outside.
"""

import errno
import fcntl
import socket
import struct
import subprocess
import sys
import threading
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from tests.support.needs import ROOT

SIOCSIFFLAGS, SIOCSIFADDR, IFF_UP = 0x8914, 0x8916, 1


class IsolatedNamespace:
    def __init__(self, directory, disk_megabytes):
        self.directory, self.disk, self.stack = directory, directory / "disk", ExitStack()
        self.disk.mkdir()
        command = ["unshare", "--map-root-user", "--mount", "--net", sys.executable, "-m", __name__, directory]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self.process = self.stack.enter_context(subprocess.Popen(command, cwd=ROOT, **pipes))
        self._send_command("up")
        # Command prefixes that enter the mount namespace, or the network namespace too.
        self.disk_prefix = ["nsenter", f"--target={self.process.pid}", "--user", "--preserve-credentials", "--mount"]
        self.network_prefix = [*self.disk_prefix, "--net"]
        subprocess.run(
            [*self.disk_prefix, "mount", "-t", "tmpfs", f"-osize={disk_megabytes}m", "disk", self.disk], check=True
        )

    def forward_address(self, host, port):
        listener = self.stack.enter_context(socket.socket(socket.AF_UNIX))
        listener.bind(f"{self.directory}/{host}:{port}")
        _start_relay(listener, socket.AF_INET, (host, port))
        self._send_command(f"{host}:{port}")

    @contextmanager
    def disable_network(self):
        """New connections have no route, and open ones stall. Unix sockets still work."""
        self._send_command("down")
        yield
        self._send_command("up")

    @contextmanager
    def fill_disk(self):
        """Space that other processes free in the meantime is filled too."""
        filler, stop_event = Path(f"/proc/{self.process.pid}/root{self.disk}/filler"), threading.Event()

        def write_until_full():
            with filler.open("ab", buffering=0) as file:
                try:
                    while file.write(bytes(2**20)):
                        pass
                except OSError as error:
                    assert error.errno == errno.ENOSPC

        def fill_until_stopped():
            while not stop_event.wait(0.05):
                write_until_full()

        write_until_full()
        refill_thread = threading.Thread(target=fill_until_stopped)
        refill_thread.start()
        try:
            yield
        finally:
            stop_event.set()
            refill_thread.join()
            filler.unlink()

    def _send_command(self, command):
        print(command, file=self.process.stdin, flush=True)
        assert self.process.stdout.readline() == "done\n", "The namespace process exited. It requires user namespaces."

    def __enter__(self):
        return self

    def __exit__(self, *exc_info):
        self.stack.close()


def _start_relay(listener, family, address):
    def copy_stream(source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    def relay_connection(client):
        with client, socket.socket(family) as upstream, suppress(OSError):
            upstream.connect(address)
            response_thread = threading.Thread(target=copy_stream, args=(upstream, client), daemon=True)
            response_thread.start()
            copy_stream(client, upstream)
            response_thread.join()

    def accept_connections():
        with suppress(OSError):
            while True:
                threading.Thread(target=relay_connection, args=[listener.accept()[0]], daemon=True).start()

    listener.listen(128)
    threading.Thread(target=accept_connections, daemon=True).start()


def _serve_commands(directory):
    for command in map(str.strip, sys.stdin):
        if command in ("up", "down"):
            with socket.socket() as control_socket:
                if command == "down":  # Removes the address and its routes. Bringing the link up restores them.
                    fcntl.ioctl(control_socket, SIOCSIFADDR, struct.pack("16sH22x", b"lo", socket.AF_INET))
                flags = IFF_UP if command == "up" else 0
                fcntl.ioctl(control_socket, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", flags))
        else:
            host, port = command.split(":")
            _start_relay(socket.create_server((host, int(port))), socket.AF_UNIX, f"{directory}/{command}")
        print("done", flush=True)


if __name__ == "__main__":
    _serve_commands(sys.argv[1])
