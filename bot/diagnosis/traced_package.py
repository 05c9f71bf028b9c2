"""A finding for a trace block whose write is in an installed package. The package's source may be missing."""

from __future__ import annotations

import ast
from dataclasses import replace
from typing import Final

from bot.diagnosis.dependency import NO_COPIES_FOR_A_STEP, with_upstream
from bot.diagnosis.findings import place_at
from bot.fixes import propose_for_line
from bot.fixes.request import Refusal
from bot.fixes.workarounds import copy_saves
from bot.judge.frames import RepoFrame, map_frames
from bot.model.diagnosis import Dependency, Facts, Finding, Fix, Place, Verdict
from bot.model.kinds import Kind, Strategy
from bot.model.packages import INSTALLED, Package, import_name, is_installed, path_in_package
from bot.model.report import Frame, Report, TracedSites
from bot.model.versions import parse_version
from bot.rulebook.rules import rule_for, rule_for_report
from bot.source import SourceTree

_DEFERRED: Final = ("<lambda>", "<genexpr>")  # these run after the statement that holds them
_UNREAD: Final = Refusal(
    "Its source was not read. `inplace-doctor diagnose --env PATH` makes the patch where that version is installed."
)


def _locate(tree: SourceTree, frame: Frame) -> RepoFrame | None:
    """A block's lines are exact, so one that the source does not bear out belongs to another revision."""
    found = map_frames(tree, (frame,))[0]
    return found if found and found.line == frame.line <= len(tree.lines(found.path)) else None


def _own_calls(tree: SourceTree, stack: tuple[Frame, ...]) -> list[RepoFrame]:
    """The repository's lines in a stack, as long as they hold code that can run a tensor op."""
    located = (_locate(tree, frame) for frame in stack)
    return [frame for frame in located if frame and not is_installed(frame.path) and _has_code(tree, frame)]


def _has_code(tree: SourceTree, frame: RepoFrame) -> bool:
    nodes = ast.walk(tree.parse(frame.path) or ast.Module([], []))
    kinds = (ast.Call, ast.BinOp, ast.AugAssign, ast.Subscript, ast.Attribute)
    return any(isinstance(node, kinds) and node.lineno <= frame.line <= (node.end_lineno or 0) for node in nodes)


def _place(tree: SourceTree, frame: Frame) -> Place | None:
    function = frame.function or "<module>"
    if found := _locate(tree, frame):
        return place_at(tree, found.path, found.line, found.line, function)
    path = path_in_package(frame.path)
    return Place(INSTALLED + path, frame.line, frame.line, function, "") if path else None


def _is_users_step(traced: TracedSites) -> bool:
    """An optimizer does as it is told, wherever it is installed, unless one call both saves and steps."""

    def last_call(stack: tuple[Frame, ...]) -> list[Frame]:
        return [frame for frame in stack if path_in_package(frame.path) is None][-1:]

    write = traced.writes[0]
    entered = next(frame for frame in write if path_in_package(frame.path))
    # Earlier tracers name no package, and know only torch's own optimizers.
    is_step = traced.is_step or (traced.package is None and entered.function == "step")
    return is_step and last_call(write) != last_call(traced.saved)


def traced_in_package(tree: SourceTree, report: Report) -> Finding | None:
    traced = report.traced
    if traced is None or not traced.writes or (path := path_in_package(traced.writes[0][-1].path)) is None:
        return None
    frame = traced.writes[0][-1]
    own = map_frames(tree, (frame,))[0]
    write = _place(tree, frame)
    if write is None or (own and not is_installed(own.path)) or import_name(path) == "torch" or _is_users_step(traced):
        return None
    torch, calls = parse_version(report.torch), _own_calls(tree, traced.writes[0])
    saving = [(one.path, one.line) for one in _own_calls(tree, traced.saved) if one.function not in _DEFERRED]
    way_round = NO_COPIES_FOR_A_STEP if traced.is_step else copy_saves(tree, [saving], torch)
    upstream = propose_for_line(tree, write.path, write.line) if write.code else _UNREAD
    dependency = Dependency(
        traced.package or (tree.package_of(write.path) if write.code else Package(import_name(path))),
        path,
        place_at(tree, calls[-1].path, calls[-1].line, calls[-1].line, calls[-1].function or "") if calls else None,
    )
    rule = rule_for(Kind.EARLY_STEP) if traced.is_step else rule_for_report(report) or rule_for(Kind.INPUT_WRITE)
    return Finding(
        rule.id,
        write,
        _place(tree, traced.saved[-1]) if traced.saved else None,
        Facts(writer="step()" if traced.is_step else None, torch=torch),
        clues=("the run-time trace names this line",),
        guesses=("the run-time trace is genuine and comes from this revision",),
        fix=way_round if isinstance(way_round, Fix) else None,
        no_fix_reason=None if isinstance(way_round, Fix) else way_round.reason,
        traced_only=True,
        dependency=with_upstream(dependency, upstream),
    )


def blame_package(
    tree: SourceTree, report: Report, verdict: Verdict, findings: list[Finding]
) -> tuple[Verdict, list[Finding]]:
    """Where a trace shows the write in a package, the repository's call is no more than the way there."""
    traced = traced_in_package(tree, report)
    if traced is None or traced.dependency is None or verdict is Verdict.IN_REPORT:
        return verdict, findings
    if verdict is Verdict.SUSPECTS and findings[-1].traced_only:  # reading disputes the block
        return verdict, [*findings[:-1], replace(traced, fix=None, no_fix_reason=None)]
    read = findings[0] if verdict is Verdict.LOCATED and not findings[0].traced_only else None
    if read and read.dependency and read.write.path == traced.write.path:
        called_at = read.dependency.called_at or traced.dependency.called_at
        dependency = replace(read.dependency, package=traced.dependency.package, called_at=called_at)
        read = read if read.dependency.called_at else replace(read, fix=traced.fix, no_fix_reason=traced.no_fix_reason)
        return verdict, [replace(read, dependency=dependency)]
    if read and read.fix and read.fix.strategy is Strategy.DROP_FLAG and read.origin:
        traced = replace(traced, origin=read.origin, fix=read.fix, no_fix_reason=None)  # known from a summary
    return Verdict.LOCATED, [traced]
