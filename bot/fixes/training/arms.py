"""Extends a training patch to the branches that the reported run does not take.

Each such branch is forced in a copy of the patched code, which is then analysed and mended like any other.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Final, NamedTuple

from bot import limits
from bot.autograd.context import AS_REPORTED
from bot.autograd.events import Trace, ancestors
from bot.engine.sites import Call
from bot.faults.companions import companions_of
from bot.faults.overwritten import OverwrittenSave, find_faults
from bot.fixes.diff import unified_diff
from bot.fixes.editor import Editor
from bot.fixes.edits import Edit, Unfit, apply
from bot.fixes.plan import tensors_of
from bot.fixes.request import FixRequest, Refusal
from bot.fixes.syntax import called_name, dotted, in_scope, read_names, start_of
from bot.fixes.training.schedule import parameters_of
from bot.fixes.verify import is_credible
from bot.model.diagnosis import FileChange, Fix
from bot.model.kinds import Strategy
from bot.rulebook.rules import rule_for
from bot.source import SourceTree

_STRATEGIES: Final = (
    Strategy.DETACH_INPUT,
    Strategy.DETACH_CARRIED,
    Strategy.BACKWARD_INPUTS,
    Strategy.RECOMPUTE,
    Strategy.REORDER,
)
# Put before a condition, they decide it. No code spells a truth value so, which lets them be taken out again.
_FORCING: Final = {True: "0xA11_A2B5 or ", False: "0x0_00_000 and "}
_SAME_RUN: Final = 0.2
_LEFT: Final = "The same error remains in {}, for which no sound edit was found."
_UNCHECKED: Final = "The patch was not checked in {}, which may need the same change."
_STARVES: Final = (
    "The edit that mends this run would leave parameters without a gradient in {}. "
    "Take every loss's gradient before any step, each for the parameters of all the optimizers that it trains."
)
_Conditional = ast.If | ast.IfExp


class _Arm(NamedTuple):
    path: str
    tests: frozenset[tuple[str, bool]]  # the conditions that lead into it, as `ast.dump` spells them
    words: str


def _arms_of(node: _Conditional) -> Iterator[tuple[bool, list[ast.AST]]]:
    for holds, arm in ((True, node.body), (False, node.orelse)):
        parts: list[ast.AST] = [*arm] if isinstance(arm, list) else [arm]
        if parts:
            yield holds, parts


def _branches(
    node: ast.AST, trace: Trace, before: frozenset[tuple[str, bool]] = frozenset()
) -> Iterator[tuple[frozenset[tuple[str, bool]], list[ast.AST]]]:
    """Each arm in one scope, with its own condition and those of the unvisited arms around it."""
    if not isinstance(node, _Conditional):
        for child in ast.iter_child_nodes(node):
            if not isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
                yield from _branches(child, trace, before)
        return
    for holds, parts in _arms_of(node):
        tests = before | {(ast.dump(node.test), holds)}
        is_elif = not holds and len(parts) == 1 and isinstance(parts[0], ast.If) and parts[0].orelse
        if not is_elif:
            yield tests, parts
        for part in parts:
            yield from _branches(part, trace, before if part in trace.record.statements and not is_elif else tests)


def _is_update(fault: OverwrittenSave) -> bool:
    return fault.write.tensor.storage.is_state and fault.backward is not None and not fault.backward.assumed


def _calls_of(fault: OverwrittenSave, fix: Fix) -> list[Call]:
    """The functions that lead to the update or the backward, and those of the edited files that build the loss."""
    ends = [*fault.write.site.stack(), *(fault.backward.site.stack() if fault.backward else ())]
    edited = {change.path for change in fix.changes}
    graph = ancestors(fault.backward.roots) if fault.backward else ()
    users = sorted((node for node in graph if node.order >= fault.save.node.order), key=lambda node: node.order)
    inner = [site for node in users for site in node.site.stack() if site.path in edited]
    return list({site.call.definition: site.call for site in (*reversed(ends), *inner)}.values())


def _is_in_loop(fault: OverwrittenSave, call: Call, part: ast.AST) -> bool:
    """Whether it runs within an iteration of training, unlike the evaluation and logging at an epoch's end."""
    around = [one.loop.node for one in fault.backward.site.loops] if fault.backward else []
    shared = [loop for loop in around if any(one.loop.node is loop for one in fault.save.site.loops)]
    if not around:
        return True
    loop = (shared or around)[-1]
    is_called_there = call.caller is not None and any(one.loop.node is loop for one in call.caller.loops)
    return is_called_there or part in ast.walk(loop)


def _other_arms(request: FixRequest, fix: Fix) -> list[_Arm]:
    """Those that train or use a tracked tensor and were not run, and those with a fault that needs another option."""
    fault, trace = request.fault, request.fault.trace
    others = [one for one in request.known if _is_update(one) and one is not fault and one not in request.companions]

    def places(faults: list[OverwrittenSave]) -> set[ast.AST]:
        sites = (site for one in faults if one.backward for site in (one.write.site, one.save.site, one.backward.site))
        return {outer.node for site in sites for outer in site.stack()}

    faulty = places(others) - places([fault, *request.companions])
    evaluated = {load.node for load in trace.loads}
    tracked: dict[ast.AST, set[str | None]] = {}
    for load in trace.loads:
        if any(tensor.node and not tensor.node.leaf for tensor in tensors_of(load.value)):
            tracked.setdefault(load.call.definition, set()).add(dotted(load.node))
    arms: dict[object, _Arm] = {}
    for call in _calls_of(fault, fix):
        for tests, parts in _branches(call.definition, trace):
            nodes = [node for part in parts for node in in_scope(part)]
            is_run = any(node in trace.record.statements or node in evaluated for node in nodes)
            reads = any(read_names(part) & tracked.get(call.definition, set()) for part in parts)
            called = set(map(called_name, nodes))
            matters = "backward" in called or ((reads or "step" in called) and _is_in_loop(fault, call, parts[0]))
            if not faulty.isdisjoint(nodes) or (not is_run and matters):
                where = "" if any(change.path == call.path for change in fix.changes) else " of the calling code"
                words = f"the branch at line {getattr(parts[0], 'lineno', 0)}{where}"
                arms.setdefault((call.path, tests), _Arm(call.path, tests, words))
    return list(arms.values())


def _forced(tree: SourceTree, arm: _Arm) -> SourceTree:
    """Every test in the file that is spelt like one of the arm's goes the same way."""
    module, outcomes, edits = tree.parse(arm.path), dict(arm.tests), []
    for node in ast.walk(module) if module else ():
        if isinstance(node, _Conditional) and (holds := outcomes.get(ast.dump(node.test))) is not None:
            is_either = isinstance(node.test, ast.BoolOp) and isinstance(node.test.op, ast.Or)
            for part in getattr(node.test, "values", []) if is_either else [node.test]:
                edits.append(Edit(arm.path, start_of(part), start_of(part), _FORCING[holds]))
    forced = tree.with_files(apply(tree, edits))
    if not edits or forced.parse(arm.path) is None:
        raise Unfit
    return forced


def _has_decided(trace: Trace, forced: SourceTree, arm: _Arm) -> bool:
    """Whether the run got to a forced test."""
    editor = Editor(forced, arm.path)
    tests = (node for node in ast.walk(editor.module) if isinstance(node, _Conditional))
    marked = (node for node in tests if any(text in editor.text(node.test) for text in _FORCING.values()))
    statements = (next(one for one in editor.outwards(node) if isinstance(one, ast.stmt)) for node in marked)
    return not trace.record.statements.isdisjoint(statements)


def _unforced(data: bytes) -> bytes:
    return data.replace(_FORCING[False].encode(), b"").replace(_FORCING[True].encode(), b"")


def _starved(trace: Trace) -> int:
    """How many of the optimizers' parameters get no gradient."""
    stepped = parameters_of(one for one in trace.updates if one.action == "step")
    return len(stepped.difference(*(backward.parameters for backward in trace.backwards)))


def _request_for(request: FixRequest, tree: SourceTree, trace: Trace) -> FixRequest | None:
    known = tuple(find_faults(trace))
    for fault in known:
        is_met = request.torch in fault.versions and fault.cost <= request.fault.cost + _SAME_RUN
        if is_met and _is_update(fault) and is_credible(fault, request.fault):
            companions, strategies = companions_of(fault, known, request.torch), rule_for(fault.kind).strategies
            return request._replace(tree=tree, fault=fault, companions=companions, known=known, strategies=strategies)
    return None


def in_every_arm(request: FixRequest, fix: Fix, find_fix: Callable[[FixRequest], Fix | Refusal]) -> Fix | Refusal:
    if fix.strategy not in _STRATEGIES:
        return fix
    files, caveats = {change.path: change.after for change in fix.changes}, list(fix.caveats)
    affordable = min(limits.PATCH_ARMS, limits.PATCH_STEPS // (2 * request.fault.trace.steps + 1))
    arms = _other_arms(request, fix)
    left, unchecked = [], [arm.words for arm in arms[affordable:]]
    for arm in arms[:affordable]:
        try:
            tree, unpatched = _forced(request.tree.with_files(files), arm), _forced(request.tree, arm)
        except Unfit:
            unchecked.append(arm.words)
            continue
        trace = request.reanalyse(tree, AS_REPORTED)
        is_worse = _starved(trace) > _starved(request.fault.trace)
        if is_worse and _starved(trace) > _starved(request.reanalyse(unpatched, AS_REPORTED)):
            return Refusal(_STARVES.format(arm.words))
        if (again := _request_for(request, tree, trace)) is None:
            unchecked += [] if trace.backwards and _has_decided(trace, tree, arm) else [arm.words]
        elif isinstance(extra := find_fix(again), Fix):
            files |= {change.path: _unforced(change.after) for change in extra.changes}
            caveats += extra.caveats
        else:
            left.append(arm.words)
    caveats += [text.format(" and ".join(names)) for text, names in ((_LEFT, left), (_UNCHECKED, unchecked)) if names]
    changes = tuple(FileChange(path, request.tree.read(path), files[path]) for path in sorted(files))
    return replace(fix, caveats=tuple(dict.fromkeys(caveats)), diff=unified_diff(changes), changes=changes)
