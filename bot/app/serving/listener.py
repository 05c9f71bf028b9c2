"""Opens the port, on any platform."""

from __future__ import annotations

import errno
import socket
import time

_PORT_WAIT_SECONDS = 3.0


def listen(host: str, port: int) -> socket.socket:
    """Bind here, not in gunicorn, so that a busy port is a clear error before anything has started."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    deadline = time.monotonic() + _PORT_WAIT_SECONDS
    while True:
        try:
            return socket.create_server((host, port), family=family, backlog=2048)
        except OSError as error:
            # The web processes of an instance that was just killed take a moment to notice.
            if error.errno != errno.EADDRINUSE or time.monotonic() > deadline:
                raise
            time.sleep(0.1)
