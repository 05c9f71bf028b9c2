"""`# inplace-doctor: ignore`, or `ignore[rule, ...]`, on a line of the write or of its origin."""

from __future__ import annotations

import io
import re
import tokenize
from collections.abc import Iterator
from contextlib import suppress
from typing import Final

from bot.model.diagnosis import Finding
from bot.source import SourceTree

_DIRECTIVE: Final = re.compile(r"#\s*inplace-doctor:\s*ignore(?:\s*\[([^\]]*)\]|(?![\w-]|\s*\[))")


def is_ignored(tree: SourceTree, finding: Finding) -> bool:
    for place in filter(None, (finding.write, finding.origin)):
        for first, last, rules in _directives(tree, place.path):
            is_there = tree.file_line(place.path, first) <= place.line <= tree.file_line(place.path, last)
            if is_there and (rules is None or finding.rule in re.split(r"[\s,]+", rules)):
                return True
    return False


def _directives(tree: SourceTree, path: str) -> Iterator[tuple[int, int, str | None]]:
    """Each comment's rules, with the lines of its statement: a formatter may move it to any of them."""
    if "inplace-doctor" not in tree.text(path):
        return
    first, pending = 0, []
    # Without indentation, a file that mixes tabs and spaces tokenizes too.
    text = "".join(f"{line.lstrip()}\n" for line in tree.lines(path))
    with suppress(tokenize.TokenError, SyntaxError):
        for token in tokenize.generate_tokens(io.StringIO(text).readline):
            if token.type == tokenize.COMMENT:
                if first and (match := _DIRECTIVE.search(token.string)):
                    pending.append(match[1])
            elif token.type == tokenize.NEWLINE:
                yield from ((first, token.start[0], rules) for rules in pending)
                first, pending = 0, []
            elif token.type != tokenize.NL:
                first = first or token.start[0]
