"""Reads back the block that `inplace-doctor trace` prints for pasting into an issue.

inplace-doctor trace v1
torch 2.13.0
RuntimeError: one of the variables needed for gradient computation has been modified by ...
saved by relu
  train.py:31 in <module>
  models/net.py:12 in forward
written by add_
  train.py:31 in <module>
  models/net.py:13 in forward
  site-packages/blocks/gate.py:7 in forward
package torch-blocks 1.2.0
end of trace

A block for another error has a line such as `error leaf-write`, and its own verbs: `made by`, `changed by` and so on.
"""

from __future__ import annotations

import html
import re
from collections.abc import Iterator

from bot.model.kinds import Error
from bot.model.packages import Package
from bot.model.report import Frame, Mark, TracedSites

HEADER = "inplace-doctor trace v1"
FOOTER = "end of trace"

# All above what the tracer prints.
_MAX_BLOCKS = 20
_MAX_BLOCK_CHARACTERS = 200_000
_MAX_LINE_CHARACTERS = 1_000
_MAX_FRAMES = 40
_MAX_WRITES = 20

_PACKAGE = re.compile(r"package ([A-Za-z0-9_][\w.-]{0,99})(?: ([\w.+!-]{1,60}))?", re.ASCII)

_ERRORS = {f"error {error}": error for error in Error if error is not Error.OVERWRITTEN_SAVE}
_MARKS = {mark.value: mark for mark in Mark}

_Stack = tuple[Frame, ...]


def read_traced(text: str) -> TracedSites | None:
    """The sites of the first block in `text` that names a write, else a save, else another error."""
    save_only = other = None
    for block in _blocks(text):
        sites = _read_block(block)
        if sites.writes:
            return sites
        if sites.saved and save_only is None:
            save_only = sites
        if sites.marks and other is None:
            other = sites
    return save_only or other


def _blocks(text: str) -> Iterator[str]:
    for rest in text.split(HEADER, _MAX_BLOCKS + 1)[1 : _MAX_BLOCKS + 1]:
        if not rest[:1].isdigit():  # "v12" is another format
            yield rest[:_MAX_BLOCK_CHARACTERS].partition(FOOTER)[0]


def _read_block(block: str) -> TracedSites:
    saved: list[Frame] = []
    writes: list[list[Frame]] = []
    current: list[Frame] | None = None
    marks: list[tuple[Mark, list[Frame]]] = []
    package, is_step, error = None, False, None
    for raw in block.splitlines():
        line = html.unescape(raw[:_MAX_LINE_CHARACTERS]).replace("\xa0", " ").lstrip("> \t").rstrip("` \t")
        if line.startswith("saved by "):
            current = saved = []
        elif line.startswith("written by "):
            current = []
            writes.append(current)
            is_step |= len(writes) == 1 and line == "written by optimizer step"
        elif line in _ERRORS:
            error, current = error or _ERRORS[line], None
        elif error and (mark := _MARKS.get(line.partition(" by ")[0])):
            current = []
            marks.append((mark, current))
        elif current is not None and (frame := _read_frame(line)):
            current.append(frame)
        elif line:
            if current and writes and current is writes[0] and (named := _PACKAGE.fullmatch(line)):
                package = Package(named[1], named[2])
            current = None
    if error:
        marked = tuple((mark, _innermost(stack)) for mark, stack in marks if stack)
        return TracedSites((), (), error=error, marks=marked[:_MAX_WRITES])
    stacks = tuple(_innermost(stack) for stack in writes if stack)[:_MAX_WRITES]
    return TracedSites(_innermost(saved), stacks, package, is_step)


def _innermost(stack: list[Frame]) -> _Stack:
    return tuple(stack[-_MAX_FRAMES:])


def _read_frame(line: str) -> Frame | None:
    place, _, function = line.rpartition(" in ")
    path, _, number = place.rpartition(":")
    if not (path and number.isascii() and number.isdigit() and len(number) < 8 and int(number) > 0):
        return None
    if not (line.isprintable() and function.strip("<>").isidentifier()):
        return None
    return Frame(path.replace("\\", "/"), int(number), function)
