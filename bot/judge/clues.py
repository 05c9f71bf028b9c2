"""Relates a report to a codebase: the lines, files and commands that it points at."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import islice
from typing import Final, NamedTuple

from bot import limits
from bot.autograd.context import Context
from bot.autograd.libraries.shell import commands_in
from bot.autograd.ops import node_stem
from bot.engine.machine import Hints
from bot.judge.frames import RepoFrame, is_in_a_library, map_frames
from bot.judge.versions import torch_versions
from bot.model.kinds import Wording
from bot.model.report import ErrorMessage, Frame, Mark, Report
from bot.model.versions import Version, parse_version
from bot.source import SourceTree

_SHORTEST_QUOTE: Final = 10
_MOST_COPIES: Final = 4  # a line that stands in more places than this points at none


class Clues(NamedTuple):
    report: Report
    context: Context
    backward_frames: tuple[RepoFrame, ...]  # of the failing call, which for some errors is a write
    forward_frames: tuple[RepoFrame, ...]
    traced_writes: tuple[RepoFrame, ...]  # for each write of a pasted trace, its innermost line in the repository
    backward_is_ours: bool  # the innermost frame that is no library's is in the repository
    backward_is_foreign: bool  # it is in the reporter's own code
    save_is_foreign: bool  # anomaly mode shows the save in code that is not in the repository
    lines: tuple[tuple[str, int], ...]  # those that the report links, names or quotes
    torch: Version | None  # stated, or implied closely enough to word an explanation
    marks: tuple[tuple[Mark, tuple[RepoFrame, ...]], ...] = ()  # of a pasted trace of this error, in the repository

    def marked(self, *marks: Mark) -> list[RepoFrame]:
        """The innermost line of each such stack."""
        return [stack[-1] for mark in marks for other, stack in self.marks if other is mark]

    @property
    def ends_at_a_write(self) -> bool:
        """Whether the traceback's last line is the write itself."""
        wordings = self.report.error.wordings if self.report.error else ()
        in_backward = any(frame.function == "backward" for frame in self.report.backward_frames)
        return any(one.is_raised_at_a_write for one in wordings) and not (in_backward or self.backward_is_ours)


def _named_files(tree: SourceTree, report: Report) -> tuple[str, ...]:
    names = [*(command[0] for command in report.commands if command), *report.files, *(p.path for p in report.places)]
    found: dict[str, None] = {}
    for name in names:
        paths = tree.match_frame(name) or tree.match_frame(f"{name}.py")
        by_words = sorted(paths, key=lambda path: -sum(part.lower() in report.words for part in path.split("/")))
        found.update(dict.fromkeys(by_words[:12]))
    return tuple(found)


def _commands(tree: SourceTree, report: Report, files: tuple[str, ...]) -> tuple[tuple[str, ...], ...]:
    """The reporter's commands, then those in the shell scripts that they name."""
    inner = [command for path in files if path.endswith(".sh") for command in commands_in(tree.text(path))[:1]]
    return (*report.commands, *inner)


def _activation_in(error: ErrorMessage | None) -> str:
    stem = node_stem(error.grad_fn).lower() if error and error.grad_fn else ""
    stem = stem.removeprefix("leaky").removeprefix("log") if stem.endswith(("relu", "softmax")) else stem
    return stem if stem in ("relu", "sigmoid", "tanh", "softmax") else ""


def _quoted_lines(tree: SourceTree, report: Report) -> Iterator[tuple[str, int]]:
    """Where the repository has a write or a backward that the report quotes."""
    pasted = (line for block in report.code for line in block.split("\n"))
    texts = dict.fromkeys(text.partition("#")[0].strip() for text in (*report.quoted, *pasted))
    wanted = (
        text
        for text in texts
        if len(text) >= _SHORTEST_QUOTE and re.search(r"[-+*/\]] ?= |_\(|\.step\(|\.backward\(", text)
    )
    for text in islice(wanted, limits.QUOTED_LINES):
        paths = [path for path in tree.python_paths if text in tree.text(path)][: _MOST_COPIES + 1]
        found = [
            (path, n) for path in paths for n, line in enumerate(tree.lines(path), 1) if line.strip().startswith(text)
        ]
        yield from found if len(found) <= _MOST_COPIES else ()


def _ends_outside(frames: tuple[Frame, ...], mapped: list[RepoFrame | None]) -> bool:
    """Whether the innermost frame that is no library's is missing from the repository."""
    own = [place for frame, place in zip(frames, mapped, strict=True) if place or not is_in_a_library(frame)]
    return bool(own) and own[-1] is None


def _calls_backward(tree: SourceTree, frame: RepoFrame) -> bool:
    return "backward" in "".join(tree.lines(frame.path)[frame.line - 1 : frame.line])


def clues_of(report: Report, tree: SourceTree) -> Clues:
    error = report.error or ErrorMessage()
    ends_in_backward = not error.wordings or not error.wordings.isdisjoint((Wording.FREED_GRAPH, Wording.MOVED_LEAF))
    backward = map_frames(tree, report.backward_frames, ends_in_backward)
    saving = report.traced.saved if report.traced and report.traced.saved else report.forward_frames
    saved = map_frames(tree, saving)
    forward = tuple(filter(None, saved))
    stacks = (list(filter(None, map_frames(tree, stack))) for stack in (report.traced.writes if report.traced else ()))
    marks = report.traced.marks if report.traced and report.traced.error is error.kind else ()
    marked = ((mark, tuple(filter(None, map_frames(tree, stack)))) for mark, stack in marks)
    is_foreign = _ends_outside(report.backward_frames, backward)
    ours = () if is_foreign else tuple(filter(None, backward))
    places = list(filter(None, map_frames(tree, report.places)))
    if not ours and not is_foreign and ends_in_backward:
        ours = tuple(place for place in places if _calls_backward(tree, place))[:1]
    files = _named_files(tree, report)
    commands = _commands(tree, report, files)
    files += tuple(path for command in commands[len(report.commands) :] for path in tree.match_frame(command[0])[:1])
    context = Context(
        torch_versions(report),
        report.error.device if report.error else None,
        Hints(report.words, dict(report.settings), tuple((frame.path, frame.line) for frame in (ours or forward))),
        tuple(dict.fromkeys((*files, *(frame.path for frame in forward)))),
        commands,
        tuple(size for size in (report.error and report.error.shape) or () if size),
        not _activation_in(report.error),
        errors=frozenset({error.kind}),
    )
    return Clues(
        report,
        context,
        ours,
        forward,
        tuple(stack[-1] for stack in stacks if stack),
        bool(ours) and _calls_backward(tree, ours[-1]),
        is_foreign,
        _ends_outside(saving, saved),
        tuple(dict.fromkeys((*((place.path, place.line) for place in places), *_quoted_lines(tree, report)))),
        parse_version(report.torch),
        tuple((mark, stack) for mark, stack in marked if stack),
    )
