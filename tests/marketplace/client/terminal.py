"""Runs the CLI in a pseudo-terminal and responds to its prompts."""

import os
import pty
import select
from contextlib import suppress


def run_in_terminal(client_env, arguments, *prompts):
    """`prompts` are `(expected_prompt, response)` pairs. Return the terminal's output."""
    master_fd, slave_fd = pty.openpty()
    process = client_env.start(*arguments, stdin=slave_fd, stdout=slave_fd, stderr=slave_fd, start_new_session=True)
    os.close(slave_fd)
    output, offset, pending_prompts = b"", 0, list(prompts)
    try:
        # Reading a terminal whose program has exited raises OSError on Linux, and returns EOF elsewhere.
        with suppress(OSError):
            while select.select([master_fd], [], [], 90)[0] and (chunk := os.read(master_fd, 65536)):
                output += chunk
                if pending_prompts and pending_prompts[0][0].encode() in output[offset:]:
                    os.write(master_fd, pending_prompts.pop(0)[1].encode() + b"\n")
                    offset = len(output)
        assert (process.wait(60), pending_prompts) == (0, []), output.decode()
    finally:
        process.kill()
        os.close(master_fd)
    return output.decode()
