"""The Markdown that a workflow shows on the page of its run."""

from __future__ import annotations

from pathlib import Path


def append_summary(path: str | None, text: str) -> None:
    """`path` is GITHUB_STEP_SUMMARY, which is unset outside a runner."""
    if path:
        with Path(path).open("a", encoding="utf-8") as file:
            file.write(text)
