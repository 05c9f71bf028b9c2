"""Failures that GitHub is known to produce, on demand or at random."""

import random
import re
import time
from dataclasses import dataclass

from tests.standin.routing import ApiError, Reply


@dataclass
class Fault:
    method: str  # or "*"
    pattern: str  # searched for in the path
    reply: Reply | None = None
    after_write: bool = False  # the call takes effect, and then its reply is lost
    times: float = 1
    action: object = None  # called first, outside the stand-in's lock
    installation: object = None  # None: any caller

    def applies(self, method, path, installation):
        return (
            self.times > 0
            and self.method in ("*", method)
            and self.installation in (None, installation)
            and re.search(self.pattern, path)
        )


def server_error(status):
    return Reply(status, b"<html>Unicorn!</html>", {"Content-Type": "text/html"})


def cut_short():
    """A reply that promises more than it sends."""
    return Reply(200, b"\x1f\x8b", {"Content-Length": "1000", "Connection": "close"})


def rate_limit(status, wait, primary):
    if primary:
        headers = {"x-ratelimit-remaining": "0", "x-ratelimit-reset": str(int(time.time() + wait))}
        return ApiError(status, "API rate limit exceeded for installation ID 1.", headers).reply
    headers = {} if wait is None else {"retry-after": str(wait)}
    return ApiError(status, "You have exceeded a secondary rate limit.", headers).reply


class RandomFaults:
    def __init__(self, share, seed):
        self._share = share
        self._random = random.Random(seed)

    def draw(self):
        if self._random.random() >= self._share:
            return None
        reply, after_write = self._random.choice(
            [
                (server_error(500), False),
                (server_error(503), False),
                (server_error(502), True),
                (server_error(504), True),
                (rate_limit(403, 1, primary=False), False),
                (rate_limit(429, 1, primary=False), False),
            ]
        )
        return Fault("*", "", reply, after_write)
