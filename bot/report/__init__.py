"""Turns what people paste into an issue into a `Report`. Knows nothing of repositories.

The functions import their work lazily, so that a webhook that is no report costs little.
"""

from __future__ import annotations

from collections.abc import Sequence

from bot.model.report import Post, Report

__all__ = ["Post", "Report", "decode_log", "mentions_error", "parse_report", "parse_thread"]


def parse_report(body: str, title: str = "") -> Report:
    """Reads one post, a log, or a saved thread (a title, then posts under `[login]` lines)."""
    from bot.report.thread import read_thread, split_saved_thread

    return read_thread(*split_saved_thread(body, title))


def parse_thread(title: str, posts: Sequence[Post]) -> Report:
    """Reads an issue with its comments, the opening post first, as the report of one person."""
    from bot.report.thread import read_thread

    return read_thread(title, posts)


def mentions_error(text: str) -> bool:
    """Whether one of torch's messages is in `text`. Unrelated text is dismissed without loading the parser."""
    from bot.report.phrase import may_hold_error

    if not may_hold_error(text):
        return False
    from bot.report.clean import clean, shorten
    from bot.report.message import find_messages
    from bot.report.neighbours import find_neighbours

    cleaned = clean(shorten(text))
    return bool(find_messages(cleaned) or find_neighbours(cleaned))


def decode_log(data: bytes) -> str:
    """Text from a saved log in any encoding. Never fails."""
    from charset_normalizer import detect

    return data.decode(detect(data)["encoding"] or "utf-8", "replace")
