"""Sorts frames into the failing backward call's traceback and anomaly mode's forward one."""

from __future__ import annotations

from bisect import bisect_left
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from bot.model.report import Frame
from bot.report.frames import FoundFrame, find_frames
from bot.report.message import Message
from bot.report.patterns import Pattern

_MOST_MARKS = 2_000

_MARK = Pattern(
    r"(?<forward>[Tt]raceback of forward call)|(?<other>Previous calculation was induced by)"
    r"|(?<start>Traceback ?\(most recent call last\)|No forward pass information)"
    r"|(?<forward_end>\(Triggered internally at\s{1,3}\S{0,300}anomaly|\(function _?print_stack\))"
    r"|(?<!except )(?<error>\b\w{0,40}(?:Error|Exception)): *+(?=\S)"
)
_ANOMALY_NODE = Pattern(r"Error detected in ((?:struct )?[\w:]{1,120})", ("error detected in",))


class _Mark(Enum):
    START = auto()
    FORWARD = auto()
    FORWARD_END = auto()
    THIS_ERROR = auto()
    OTHER_ERROR = auto()
    OTHER = auto()  # opens the forward traceback of an op before the one that failed


@dataclass
class _Run:
    """Frames with no mark between them."""

    opened_by: _Mark | None
    frames: list[Frame] = field(default_factory=list)
    closed_by: _Mark | None = None
    closed_at: int = -1

    @property
    def reaches_engine(self) -> bool:
        return _is_engine(self.frames[-1]) or _is_engine(self.frames[0])

    @property
    def calls_backward(self) -> bool:
        return any(_is_engine(frame) or "backward" in f"{frame.function} {frame.code}" for frame in self.frames)

    @property
    def is_forward(self) -> bool:
        if self.opened_by is _Mark.OTHER:
            return False
        if self.closed_by is _Mark.FORWARD_END:
            return True
        if self.opened_by is _Mark.FORWARD:
            return not self.reaches_engine
        headless = self.opened_by is not _Mark.START and self.closed_by is not _Mark.OTHER_ERROR
        return headless and not self.calls_backward and any(frame.function == "forward" for frame in self.frames[-3:])


class Tracebacks(NamedTuple):
    backward: tuple[Frame, ...]
    forward: tuple[Frame, ...]
    anomaly_node: str | None
    spans: list[tuple[int, int]]  # of all frames, also those of other errors


def read_tracebacks(text: str, messages: list[Message], chosen: Message | None) -> Tracebacks:
    marks = _marks(text, messages)
    found = find_frames(text, [position for position, _ in marks])
    runs = _runs(found, marks)
    for run in runs if chosen and chosen.details.wordings else ():
        if run.closed_by is _Mark.THIS_ERROR and run.opened_by is not _Mark.FORWARD:
            run.opened_by = _Mark.START  # these errors can be raised in a `forward`, so only a header tells
    forward = [run for run in runs if run.is_forward]
    unrelated = (_Mark.OTHER_ERROR, _Mark.FORWARD_END)
    backward = [
        run
        for run in runs
        if not run.is_forward and run.closed_by not in unrelated and run.opened_by is not _Mark.OTHER
    ]
    backward.sort(
        key=lambda run: (
            chosen is None or run.closed_at != chosen.start,
            run.closed_by is not _Mark.THIS_ERROR,
            not run.calls_backward,
        )
    )
    node = _ANOMALY_NODE.search(text)
    return Tracebacks(
        _outermost_first(backward[0].frames) if backward else (),
        _outermost_first(forward[0].frames) if forward else (),
        node[1].rstrip(":") if node else None,
        [(each.start, each.end) for each in found],
    )


def _marks(text: str, messages: list[Message]) -> list[tuple[int, _Mark]]:
    marks = [(message.start, _Mark.THIS_ERROR) for message in messages]
    for match in _MARK.all(text)[-_MOST_MARKS:]:
        if not match["error"]:
            marks.append((match.start(), _Mark[str(match.lastgroup).upper()]))
        elif not any(-1 <= message.start - match.end() < 50 for message in messages):
            marks.append((match.start(), _Mark.OTHER_ERROR))
    return sorted(marks, key=lambda mark: mark[0])


def _runs(found: list[FoundFrame], marks: list[tuple[int, _Mark]]) -> list[_Run]:
    positions = [position for position, _ in marks]
    runs: list[_Run] = []
    previous = -1
    for each in found:
        index = bisect_left(positions, each.start + 1)
        if index != previous:
            runs.append(_Run(marks[index - 1][1] if index else None))
        elif _starts_over(runs[-1].frames, each.frame):
            runs[-1].closed_by, runs[-1].closed_at = None, -1
            runs.append(_Run(None))
        previous = index
        run = runs[-1]
        if not run.frames or (run.frames[-1].path, run.frames[-1].line) != (each.frame.path, each.frame.line):
            run.frames.append(each.frame)  # ranks without a prefix print each frame once a rank
        if index < len(marks):
            run.closed_at, run.closed_by = marks[index]
    return runs


def _starts_over(frames: list[Frame], frame: Frame) -> bool:
    """A second traceback whose header was left out begins in the same script again."""
    first = frames[0]
    return len(frames) > 1 and frame.path == first.path and frame.function == first.function == "<module>"


def _is_engine(frame: Frame) -> bool:
    return frame.path.endswith(("autograd/__init__.py", "autograd/graph.py"))


def _outermost_first(frames: list[Frame]) -> tuple[Frame, ...]:
    first, last = frames[0], frames[-1]
    inner_first = _is_engine(first) and not _is_engine(last)
    outer_last = last.function == "<module>" and first.function in ("backward", "forward")
    return tuple(reversed(frames) if inner_first or outer_last else frames)
