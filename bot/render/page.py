"""Paragraphs, listings and headings on a terminal."""

from __future__ import annotations

import io
import re
import sys
from collections.abc import Iterable

from rich.console import Console
from rich.text import Text

from bot.render.escape import visible

_MAX_WIDTH = 100
_MAX_LISTED = 10
_CODE_OR_BOLD = re.compile(r"(`+)(.+?)\1(?!`)|\*\*(.+?)\*\*")


def styled(markdown: str) -> Text:
    """Our own sentences use only code spans and bold. Backticks stay, for readers without colour."""
    markdown = visible(markdown)
    text, position = Text(), 0
    for match in _CODE_OR_BOLD.finditer(markdown):
        text.append(markdown[position : match.start()])
        text.append(match[3] or match[0], "bold" if match[3] else "cyan")
        position = match.end()
    return text.append(markdown[position:])


class Page:
    """Paragraphs with a blank line between them. Prose is wrapped; code and paths never are."""

    def __init__(self, console: Console | None) -> None:
        if console is None and isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")  # for a locale that lacks the source's characters
        self._console = console or Console()
        self._started = False

    def block(self, lines: Iterable[Text]) -> None:
        if rows := list(lines):
            self._console.print(Text("\n").join([Text()] * self._started + rows), soft_wrap=True)
            self._started = True

    def heading(self, label: str, claim: str, style: str) -> None:
        self.block([Text.assemble((f"{label}: ", style), (claim, "bold"))])

    def say(self, markdown: str) -> None:
        if markdown:
            self.block(self._wrap(styled(markdown)))

    def listing(self, heading: str, items: Iterable[str | Text]) -> None:
        entries = list(items)
        rows = [Text(f"{heading}:", "bold")] if entries else []
        for entry in entries[:_MAX_LISTED]:
            lines = [entry] if isinstance(entry, Text) else self._wrap(styled(entry), indent=4)
            rows += [Text("    " if index else "  - ") + line for index, line in enumerate(lines)]
        if len(entries) > _MAX_LISTED:
            rows.append(Text(f"  - and {len(entries) - _MAX_LISTED} more"))
        self.block(rows)

    def _wrap(self, text: Text, indent: int = 0) -> list[Text]:
        lines = list(text.wrap(self._console, max(min(self._console.width, _MAX_WIDTH) - indent, 20)))
        for line in lines:
            line.rstrip()
        return lines
