from registry.protocol.messages import ProbeMessage


class SandboxError(Exception):
    """The package could not be run, which does not mean that it is broken. `message` is shown on the server's page."""

    def __init__(self, message: ProbeMessage, output: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.output = output
