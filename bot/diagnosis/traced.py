"""A finding that rests on a pasted trace block, checked against the source as far as syntax allows."""

from __future__ import annotations

import ast
from dataclasses import replace
from typing import Final

from bot.diagnosis.findings import place_at
from bot.diagnosis.traced_package import traced_in_package
from bot.judge.clues import Clues
from bot.judge.frames import RepoFrame
from bot.model.diagnosis import Facts, Finding, Fix, Place
from bot.model.kinds import Error, Kind
from bot.model.packages import is_installed
from bot.model.report import Mark, Report
from bot.rulebook.rules import rule_for, rule_for_report
from bot.source import SourceTree

_GENUINE: Final = "the run-time trace is genuine and comes from this revision"
_NOT_FOLLOWED: Final = "Reading did not follow the run that the trace shows, and the right edit depends on that."


def _statement_at(tree: SourceTree, frame: RepoFrame) -> ast.stmt | None:
    module = tree.parse(frame.path)
    simple = (ast.Assign, ast.AugAssign, ast.AnnAssign, ast.Expr, ast.Return)
    statements = (node for node in (ast.walk(module) if module else ()) if isinstance(node, simple))
    return next((node for node in statements if node.lineno <= frame.line <= (node.end_lineno or 0)), None)


def _can_write(statement: ast.stmt | None) -> bool:
    """Any call may be an in-place module or an optimizer's step."""
    nodes = list(ast.walk(statement)) if statement else []
    stores = (node for node in nodes if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store))
    return any(isinstance(node, ast.AugAssign | ast.Call) for node in nodes) or any(stores)


def _place(tree: SourceTree, frame: RepoFrame) -> Place:
    return place_at(tree, frame.path, frame.line, frame.line, frame.function or "<module>")


def _only(tree: SourceTree, clues: Clues, *marks: Mark) -> RepoFrame | None:
    """None where the tracer could not choose between lines, or the source has no such line."""
    frames = set(clues.marked(*marks))
    frame = frames.pop() if len(frames) == 1 else None
    return frame if frame and frame.line <= len(tree.lines(frame.path)) else None


def _is_before_the_loop(tree: SourceTree, clues: Clues) -> bool:
    """Whether the carried tensor is made outside every loop that the failing call is seen to be in."""
    made = [frame for mark, stack in clues.marks if mark is Mark.CARRIED for frame in stack]
    loops = [
        (frame.path, range(node.lineno, (node.end_lineno or 0) + 1))
        for frame in clues.backward_frames
        if (module := tree.parse(frame.path))
        for node in ast.walk(module)
        if isinstance(node, ast.For | ast.While) and node.lineno <= frame.line <= (node.end_lineno or 0)
    ]
    return bool(loops) and not any(one.path == path and one.line in lines for one in made for path, lines in loops)


def _second_backward(tree: SourceTree, clues: Clues) -> tuple[Kind, RepoFrame | None, RepoFrame | None]:
    """The kind, the line to blame and its origin, in the roles that the checker gives them."""
    carried, joined = _only(tree, clues, Mark.CARRIED), _only(tree, clues, Mark.JOINED)
    if carried and _is_before_the_loop(tree, clues):
        return Kind.HOISTED_GRAPH, carried, joined
    if carried and joined:
        return Kind.KEPT_STATE, joined, carried
    freed, failing = _only(tree, clues, Mark.FREED), next(reversed(clues.backward_frames), None)
    return Kind.SHARED_GRAPH, freed and (joined or failing), freed


def _marked_finding(tree: SourceTree, report: Report, clues: Clues, error: Error) -> Finding | None:
    if error is Error.SECOND_BACKWARD:
        kind, line, origin = _second_backward(tree, clues)
        rule = rule_for(kind)
    elif by_message := rule_for_report(report):
        rule, origin = by_message, _only(tree, clues, Mark.MADE)
        line = _only(tree, clues, Mark.CHANGED) or _only(tree, clues, Mark.USED)
        if line and clues.marked(Mark.CHANGED) and not _can_write(_statement_at(tree, line)):
            return None
    else:
        return None
    if line is None or _statement_at(tree, line) is None:
        return None
    raises = clues.backward_frames[-1] if clues.backward_is_ours else None
    return Finding(
        rule.id,
        _place(tree, line),
        None,
        # The message of a write fits several causes, and without a writer the rule's is worded as likely.
        Facts(writer="this line" if error is Error.SECOND_BACKWARD else None, torch=clues.torch),
        _place(tree, origin) if origin and origin != line else None,
        _place(tree, raises) if raises else None,
        clues=("the run-time trace names this line",),
        guesses=(_GENUINE,),
        no_fix_reason=_NOT_FOLLOWED,
        traced_only=True,
        error=error,
    )


def with_traced_origin(finding: Finding, tree: SourceTree, clues: Clues) -> Finding:
    """Reading does not name the line that builds a layer, which the run has seen."""
    made = _only(tree, clues, Mark.MADE)
    place = _place(tree, made) if made and finding.origin is None else None
    is_apart = place and (place.path, place.line) != (finding.write.path, finding.write.line)
    return replace(finding, origin=place) if is_apart else finding


def traced_finding(tree: SourceTree, report: Report, clues: Clues) -> Finding | None:
    from bot.fixes import propose_for_line

    if report.error and report.error.kind is not Error.OVERWRITTEN_SAVE:
        return _marked_finding(tree, report, clues, report.error.kind) if clues.marks else None
    if any(is_installed(frame.path) for frame in clues.traced_writes[:1]):
        return traced_in_package(tree, report)
    writes = [frame for frame in clues.traced_writes if _can_write(_statement_at(tree, frame))]
    if not writes or writes[0] != clues.traced_writes[0] or not clues.forward_frames:
        return None
    first, saved = writes[0], clues.forward_frames[-1]
    if saved.line > len(tree.lines(saved.path)):
        return None
    write = _place(tree, first)
    is_step = ".step(" in write.code or bool(report.traced and report.traced.is_step)
    rule = rule_for(Kind.EARLY_STEP) if is_step else rule_for_report(report) or rule_for(Kind.INPUT_WRITE)
    result = propose_for_line(tree, first.path, first.line)
    return Finding(
        rule.id,
        write,
        _place(tree, saved),
        Facts(writer="step()" if is_step else None, torch=clues.torch),
        also=tuple(_place(tree, frame) for frame in dict.fromkeys(writes) if frame != first)[:8],
        clues=("the run-time trace names this line, and the line can write in place",),
        guesses=(_GENUINE,),
        fix=result if isinstance(result, Fix) else None,
        no_fix_reason=None if isinstance(result, Fix) else result.reason,
        traced_only=True,
    )
