"""One JSON object per line on stderr, with the delivery id and without secrets or repository text."""

from __future__ import annotations

import json
import logging
import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime
from pathlib import Path

_delivery: ContextVar[str | None] = ContextVar("delivery", default=None)
_STANDARD_FIELDS = frozenset(vars(logging.makeLogRecord({}))) | {"message", "asctime"}
_LONGEST_TEXT = 1000
_FRAMES_SHOWN = 8

# Our own messages hold no secrets. These catch what a library may put into one of its warnings.
_SECRETS = (
    (r"(?s)-----BEGIN [A-Z ]*PRIVATE KEY-----.*", "[key]"),
    (r"(?:gh[opsur]_|github_pat_)[\w.-]+", "[token]"),
    (r"eyJ[\w-]+\.[\w-]+\.[\w-]*", "[token]"),
    (r"(?<=://)[^/\s]+@", "[password]@"),
    (r"\?[^\s=?]+=[^\s'\"]*", "?[query]"),
)


def redact(text: str) -> str:
    text = text[:_LONGEST_TEXT]
    for pattern, replacement in _SECRETS:
        text = re.sub(pattern, replacement, text)
    return text


def describe_failure(error: BaseException) -> str:
    """The type and the place. The message is left out: it may quote an issue, a file or a signed URL."""
    frames = [(frame.f_code, line) for frame, line in traceback.walk_tb(error.__traceback__)][-_FRAMES_SHOWN:]
    places = " < ".join(f"{Path(code.co_filename).name}:{line} {code.co_name}" for code, line in reversed(frames))
    return f"{type(error).__name__} at {places}" if places else type(error).__name__


@contextmanager
def about_delivery(delivery: str) -> Iterator[None]:
    """Stamp every line that this thread logs meanwhile."""
    token = _delivery.set(delivery)
    try:
        yield
    finally:
        _delivery.reset(token)


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line: dict[str, object] = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": redact(record.getMessage()),
        }
        if delivery := _delivery.get():
            line["delivery"] = delivery
        for name, value in vars(record).items():
            if name not in _STANDARD_FIELDS and value is not None:
                line[name] = value if isinstance(value, int | float) else redact(str(value))
        if record.exc_info and record.exc_info[1]:
            line["error"] = describe_failure(record.exc_info[1])
        return json.dumps(line)


def configure_logging(level: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    # Libraries stay at WARNING whatever the level: below it, they log whole requests and replies.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("bot").setLevel(level)
    logging.captureWarnings(True)
    for name in ("dbos", "github"):  # each would otherwise add a plain-text handler of its own
        library = logging.getLogger(name)
        library.handlers = [handler]
        library.propagate = False
        library.setLevel(logging.WARNING)
