"""Results go to stdout; errors, notices and progress go to stderr."""

from __future__ import annotations

import os
import sys
import threading
from typing import TYPE_CHECKING, NoReturn

import typer

from bot.render.escape import one_line, visible

if TYPE_CHECKING:
    from rich.status import Status

UNUSABLE_INPUT = 2
_QUIET_SECONDS = 0.7


def write(text: str) -> None:
    """Exact bytes, whatever the locale. Only a terminal gets control characters spelled out."""
    if sys.stdout.isatty():
        text = visible(text.replace("\r\n", "\n"))
    sys.stdout.flush()
    sys.stdout.buffer.write(text.encode("utf-8", "surrogateescape"))
    sys.stdout.buffer.flush()


def notice(message: str) -> None:
    print(one_line(message, 2_000), file=sys.stderr)


def fail(message: str) -> NoReturn:
    notice(f"error: {message}")
    raise typer.Exit(UNUSABLE_INPUT)


class Progress:
    """A spinner that appears only on a terminal, and only once the work has turned out to be long."""

    def __init__(self) -> None:
        self._step = ""
        self._status: Status | None = None
        self._timer = threading.Timer(_QUIET_SECONDS, self._show)

    def __enter__(self) -> Progress:
        if sys.stderr.isatty() and os.environ.get("TERM") != "dumb":
            self._timer.start()
        return self

    def __call__(self, step: str) -> None:
        self._step = one_line(step)

    def __rich__(self) -> object:
        from rich.text import Text

        return Text(self._step)

    def _show(self) -> None:
        from rich.console import Console

        self._status = Console(stderr=True).status(self)  # type: ignore[arg-type]
        self._status.start()

    def __exit__(self, *exception: object) -> None:
        self._timer.cancel()
        if self._timer.is_alive():
            self._timer.join()
        if self._status:
            self._status.stop()
