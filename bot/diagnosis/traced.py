"""A finding that rests on a pasted trace block, checked against the source as far as syntax allows."""

from __future__ import annotations

import ast

from bot.diagnosis.findings import place_at
from bot.diagnosis.traced_package import traced_in_package
from bot.judge.clues import Clues
from bot.judge.frames import RepoFrame
from bot.model.diagnosis import Facts, Finding, Fix, Place
from bot.model.kinds import Kind
from bot.model.packages import is_installed
from bot.model.report import Report
from bot.rulebook.rules import rule_for, rule_for_report
from bot.source import SourceTree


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


def traced_finding(tree: SourceTree, report: Report, clues: Clues) -> Finding | None:
    from bot.fixes import propose_for_line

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
        guesses=("the run-time trace is genuine and comes from this revision",),
        fix=result if isinstance(result, Fix) else None,
        no_fix_reason=None if isinstance(result, Fix) else result.reason,
        traced_only=True,
    )
