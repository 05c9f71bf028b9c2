"""How well a possible write may fit a message, by its text alone. This orders the queue, and blames nothing."""

from __future__ import annotations

import re
from typing import Final

from bot.autograd.ops.table import nodes_that
from bot.faults.checkers import CHECKERS
from bot.judge.fit import INTEGRAL, reported_node
from bot.model.report import ErrorMessage
from bot.search.index import PossibleWrite
from bot.search.outline import Outline

_TARGET: Final = re.compile(r"(?:return |[\w.]+ = )?([\w.]+?)(?:\[.*?\])*(?: *\S{0,2}=|\.\w+\()")
_PLAIN_VALUE: Final = re.compile(
    r"""= *(?:-?[\d.]+$|[\[{"]|np\.|numpy\.|(?:int|len|str|float|dict|list|\w+[dD]ict)\()"""
)
_COUNTS: Final = re.compile(r"= *\d+$")
_CALLS_A_MEMBER: Final = re.compile(r"= *(self\.\w+)\(")
_KEEPS_NO_RESULT: Final = re.compile(
    r"= *(?:[\w.]*nn\.(?:\w+Norm|Linear|Conv|Embedding)|torch\.(?:cat|stack|zeros|ones))|\.clone\(\)$"
)
_LOOK_BACK: Final = 30
_NEAR: Final = 6
_CLASS_LINES: Final = 200
_WEIGHT_SYNTAX: Final = {"step": 0.0, "ddp": 0.2, "load": 0.6}

# Added to the reach of the write's file.
BEST: Final = -0.3  # its target comes straight from the op that the message names
_ORDINARY: Final = 0.2
_ACTIVATION_FLAG: Final = 0.5  # there are thousands, and nearly all are harmless
_NOT_A_WEIGHT: Final = 0.3
_OUTSIDE_FORWARD: Final = 0.2
_OTHER_SOURCE: Final = 0.7  # its target comes from an op that the message does not name
_COUNTER: Final = 0.8
_WITHOUT_TORCH: Final = 0.8
_PLAIN: Final = 1.2
_SETS_UP: Final = 1.5


def _last_assignment(lines: list[str], write: PossibleWrite) -> str:
    if target := _TARGET.match(write.code):
        for line in lines[write.line - 1 : max(write.line - _LOOK_BACK, 0) : -1]:
            if (code := line.strip()).startswith((f"{target[1]} =", "def ")):
                return code
    return ""


def _layer_behind(assignment: str, lines: list[str], line: int) -> str:
    """For `y = self.first(x)`, the nearest line above that says what `self.first` is."""
    if called := _CALLS_A_MEMBER.search(assignment):
        above = (text.strip() for text in lines[line : max(line - _CLASS_LINES, 0) : -1] if called[1] in text)
        return " " + next((text for text in above if text.startswith(f"{called[1]} =")), "")
    return ""


def _may_be_a_weight(node: str | None) -> bool:
    return node in (None, "Broadcast", "AsStrided", "ToCopy", "Copy", "CopyBackwards") or node in nodes_that("view")


def can_fit(write: PossibleWrite, error: ErrorMessage) -> bool:
    """What writes only weights and buffers cannot spoil a computed tensor."""
    if error.wordings:
        return CHECKERS[error.kind].near_writes is not None and write.syntax not in _WEIGHT_SYNTAX
    is_state = _may_be_a_weight(reported_node(error)) and (error.dtype not in INTEGRAL or write.syntax != "step")
    return is_state or write.syntax not in _WEIGHT_SYNTAX


def _misfit_by_text(write: PossibleWrite, error: ErrorMessage, outline: Outline) -> float | None:
    """For a message without a fingerprint: whether what makes such a tensor is named round the write."""
    pattern, lines = CHECKERS[error.kind].near_writes, outline.lines(write.path)
    if pattern is None or not can_fit(write, error):
        return None
    source = _last_assignment(lines, write)
    if pattern.search(write.code) or (not source.startswith("def ") and pattern.search(source)):
        return BEST
    if _PLAIN_VALUE.search(source) and not source.startswith("def "):
        return _PLAIN
    is_near = any(map(pattern.search, lines[max(write.line - _NEAR, 0) : write.line + _NEAR]))
    return _ORDINARY if is_near else _OTHER_SOURCE + _ACTIVATION_FLAG * (write.syntax == "flag")


def misfit(write: PossibleWrite, error: ErrorMessage, outline: Outline) -> float | None:
    """None if it cannot give the message."""
    node, text = reported_node(error), outline.tree.text(write.path)
    total = _WITHOUT_TORCH * ("torch" not in text)
    if error.wordings:
        found = _misfit_by_text(write, error, outline)
        return None if found is None else total + found
    if write.syntax in _WEIGHT_SYNTAX:
        total += _NOT_A_WEIGHT * (write.syntax == "step" and ".step()" not in write.code)  # most likely an environment
        return (
            total + _WEIGHT_SYNTAX[write.syntax] + _NOT_A_WEIGHT * (error.expected_version == 0)
            if can_fit(write, error)
            else None
        )
    total += _NOT_A_WEIGHT * (
        node == "T" or (_may_be_a_weight(node) and (error.expected_version or 0) > 0 and error.dtype not in INTEGRAL)
    )
    if write.syntax == "flag":
        return total + (0.0 if "ropout" in write.code else _ACTIVATION_FLAG)
    source, function = (
        _last_assignment(outline.lines(write.path), write),
        "".join(outline.enclosing(write.path, write.line)[-1:]),
    )
    total += _SETS_UP * (function == "__init__" or "init." in write.code) + _OUTSIDE_FORWARD * (function != "forward")
    source += _layer_behind(source, outline.lines(write.path), write.line)
    if node and not source.startswith("def ") and node.lower().removeprefix("leaky") in source.lower().replace("_", ""):
        return total + BEST
    if node in nodes_that("save their result") and _KEEPS_NO_RESULT.search(source):
        return total + _OTHER_SOURCE
    if _PLAIN_VALUE.search(source) and not source.startswith("def "):
        return total + _PLAIN
    return total + (_COUNTER if write.syntax == "augmented" and _COUNTS.search(write.code) else _ORDINARY)


def suits(write: PossibleWrite, error: ErrorMessage, outline: Outline) -> bool:
    found = misfit(write, error, outline)
    return found is not None and found <= _ORDINARY
