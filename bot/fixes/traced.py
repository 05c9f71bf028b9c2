"""Guesses at a patch from the syntax of a traced save and write. Only a run that bears one out makes it a fix."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Final, NamedTuple

from bot.fixes import rewrites
from bot.fixes.editor import Editor
from bot.fixes.edits import Edit, Unfit, apply
from bot.fixes.line import statement_at
from bot.fixes.plan import Plan
from bot.fixes.search import fix_from
from bot.fixes.syntax import (
    bound_names,
    called_name,
    contains,
    dotted,
    end_of,
    keyword_of,
    read_names,
    receiver_of,
    start_of,
    targets_of,
)
from bot.fixes.verify import parses_as_well
from bot.model.diagnosis import Fix
from bot.model.kinds import Strategy
from bot.source import SourceTree

Line = tuple[str, int]
_Planner = Callable[[], Plan]

_GUESSES: Final = 3  # of each kind at one line, since each costs a run
_FRAMES: Final = 2
_ONLY_THIS_RUN: Final = "Reading the source did not find this patch, so only the code that this run reached is checked."
_DIVERTED: Final = (
    "Another name, view or caller that shares the tensor no longer sees the write. Check that none relies on it "
    "in code that these steps did not reach, such as evaluation."
)
_LEAKS_STAY: Final = (
    "Each optimizer applies the gradients that it did before. If another loss adds to them, as when they are cleared "
    "only once an iteration, it still does."
)
_CLONE_RESULT: Final = "Clone the result that autograd saves, so that the later write changes only the copy."
_CLONE_OPERAND: Final = "Give the op that saves the tensor a clone of it, which the later write does not touch."
_LATER: Final = "Make the update after the `backward()` that needs the old values."
_OWN_PARAMETERS: Final = "Differentiate the later loss for its own optimizer's parameters only."


class TracedFault(NamedTuple):
    """Each stack is outermost first, and holds only the lines that are in the tree."""

    saved: Sequence[Line]
    written: Sequence[Line]  # the first write after the save
    backward: Sequence[Line]
    saver: str  # the autograd node
    writer: str  # the op
    saves_result: bool
    is_step: bool


def _statements(tree: SourceTree, stack: Sequence[Line]) -> list[tuple[Editor, ast.stmt]]:
    """Innermost first."""
    editors = {path: Editor(tree, path) for path, _ in stack if tree.parse(path)}
    found = ((editors[path], statement_at(editors[path], line)) for path, line in reversed(stack) if path in editors)
    return [(editor, statement) for editor, statement in found if statement]


def _is_named_like(call: ast.expr, op: str) -> bool:
    """Only orders the guesses."""
    name, op = (re.sub(r"backward\d*$|[\W_]", "", text.lower()) for text in (called_name(call), op))
    return bool(name and op) and (name in op or op in name)


def _root(node: ast.expr) -> str | None:
    return _root(node.value) if isinstance(node, ast.Subscript) else dotted(node)


def _holders(statement: ast.stmt) -> list[ast.expr]:
    """The variables that a statement writes through, as far as its syntax shows."""
    found = [one for one in targets_of(statement) if isinstance(statement, ast.AugAssign) or hasattr(one, "slice")]
    found += [one for call in ast.walk(statement) if rewrites.is_in_place_call(call) and (one := receiver_of(call))]
    holders = []
    for node in found:
        while isinstance(node, ast.Subscript):
            node = node.value
        holders += [node] if dotted(node) else []
    return holders


# ---- A copy at the save ----


def _results(editor: Editor, statement: ast.stmt, saver: str) -> list[list[ast.expr]]:
    ops = [node for node in ast.walk(statement) if isinstance(node, ast.Call | ast.BinOp)]
    used = [op for op in ops if not isinstance(editor.parent(op), ast.Expr) and called_name(op) != "clone"]
    return [[op] for op in sorted(used, key=lambda op: not _is_named_like(op, saver))]


def _operands(editor: Editor, statement: ast.stmt, written: set[str | None]) -> list[list[ast.expr]]:
    """Grouped by variable, since an op may save several parts of one tensor."""
    imports = (node for node in ast.walk(editor.module) if isinstance(node, ast.Import | ast.ImportFrom))
    modules = {(alias.asname or alias.name).partition(".")[0] for node in imports for alias in node.names}
    operands: list[ast.expr] = []
    for node in ast.walk(statement):
        if isinstance(node, ast.BinOp):
            operands += [node.left, node.right]
        elif isinstance(node, ast.AugAssign):
            operands.append(node.value)
        elif isinstance(node, ast.Subscript):
            operands += getattr(node.slice, "elts", [node.slice])
        elif isinstance(node, ast.Call):
            receiver = None if rewrites.is_in_place_call(node) or called_name(node) == "clone" else receiver_of(node)
            operands += [*node.args, *(keyword.value for keyword in node.keywords if keyword.arg)]
            operands += [receiver] if receiver and dotted(receiver) != "self" else []
    groups: dict[str, list[ast.expr]] = {}
    for operand in sorted(operands, key=start_of):
        root = _root(operand)
        if root and root.partition(".")[0] not in modules:
            groups.setdefault(root, []).append(operand)
    return [groups[root] for root in sorted(groups, key=lambda root: root not in written)]


def _cloned(editor: Editor, nodes: list[ast.expr], summary: str) -> Plan:
    return Plan(Strategy.CLONE_SAVED, [edit for node in nodes for edit in editor.call_on(node, "clone")], summary)


def _copies(editor: Editor, statement: ast.stmt, fault: TracedFault, written: set[str | None]) -> Iterator[_Planner]:
    if fault.saves_result:
        guesses, summary = _results(editor, statement, fault.saver), _CLONE_RESULT
    else:
        guesses, summary = _operands(editor, statement, written), _CLONE_OPERAND
    return (partial(_cloned, editor, nodes, summary) for nodes in guesses[:_GUESSES])


# ---- A write to new memory ----


def _out_of_place(editor: Editor, statement: ast.stmt) -> Plan:
    calls = [node for node in ast.walk(statement) if isinstance(node, ast.Call) and rewrites.is_in_place_call(node)]
    if isinstance(statement, ast.AugAssign):
        edits = rewrites.spelled_out(editor, statement)
    elif calls:
        edits = rewrites.without_underscore(editor, min(calls, key=end_of))
    else:
        raise Unfit
    return Plan(Strategy.OUT_OF_PLACE, edits, rewrites.OUT_OF_PLACE, (_DIVERTED,))


def _clone_first(editor: Editor, statement: ast.stmt, holder: ast.expr) -> Plan:
    edit = rewrites.cloned_first(editor, statement, holder)
    return Plan(Strategy.CLONE_BEFORE_WRITE, [edit], rewrites.CLONE_FIRST, (_DIVERTED,))


def _flag_off(editor: Editor, flag: ast.expr) -> Plan:
    return Plan(Strategy.DROP_FLAG, [editor.replace(flag, "False")], rewrites.DROP_FLAG, (_DIVERTED,))


def _flags(editor: Editor, statement: ast.stmt, writer: str) -> Iterator[_Planner]:
    """The file's `inplace` flags that may be the one, the likeliest first."""
    owner = next((outer for outer in editor.outwards(statement) if isinstance(outer, ast.ClassDef)), statement)
    flags: list[tuple[ast.Call, ast.expr]] = []
    for call in (node for node in ast.walk(editor.module) if isinstance(node, ast.Call)):
        if keyword := keyword_of(call, "inplace"):
            flag = keyword.value
        elif call.args and isinstance(call.args[-1], ast.Constant) and call.args[-1].value is True:
            flag = call.args[-1]
        else:
            continue
        is_off = isinstance(flag, ast.Constant) and not flag.value
        if not is_off and (keyword or _is_named_like(call, writer)):
            flags.append((call, flag))

    def nearness(call: ast.Call) -> tuple[bool, ...]:
        return contains(statement, call), _is_named_like(call, writer), contains(owner, call)

    flags.sort(key=lambda pair: nearness(pair[0]), reverse=True)
    return (partial(_flag_off, editor, flag) for _, flag in flags[:_GUESSES])


def _diversions(editor: Editor, statement: ast.stmt, writer: str) -> Iterator[_Planner]:
    yield partial(_out_of_place, editor, statement)
    yield from (partial(_clone_first, editor, statement, holder) for holder in _holders(statement)[:1])
    yield from _flags(editor, statement, writer)


# ---- An update after the backward pass ----


def _own_parameters(editor: Editor, backward: ast.stmt) -> Edit:
    """Limits a backward pass to the parameters of the next optimizer that steps."""
    block, call = editor.block_of(backward), getattr(backward, "value", None)
    later = (getattr(statement, "value", None) for statement in block[block.index(backward) + 1 :])
    optimizer = next((dotted(receiver_of(one)) for one in later if called_name(one) == "step"), None)
    if not (optimizer and isinstance(call, ast.Call) and called_name(call) == "backward") or keyword_of(call, "inputs"):
        raise Unfit
    parameters = f'[p for group in {optimizer}.param_groups for p in group["params"] if p.requires_grad]'
    return editor.add_keyword(call, f"inputs={parameters}")


def _restricted(editor: Editor, backward: ast.stmt) -> Plan:
    return Plan(Strategy.BACKWARD_INPUTS, [_own_parameters(editor, backward)], _OWN_PARAMETERS, (_LEAKS_STAY,))


def _moved(editor: Editor, write: ast.stmt, backward: ast.stmt, restricts: bool) -> Plan:
    update, later = editor.siblings(write, backward)
    if start_of(later) < start_of(update) or bound_names(update) & read_names(later):
        raise Unfit
    removal, lines = editor.cut(update)
    edits = [removal, *([_own_parameters(editor, backward)] if restricts else []), editor.after(later, lines)]
    return Plan(Strategy.REORDER, edits, _LATER, (_LEAKS_STAY,) * restricts)


def _reorderings(tree: SourceTree, fault: TracedFault) -> Iterator[_Planner]:
    backwards = _statements(tree, fault.backward)
    if fault.is_step:
        yield from (partial(_restricted, *pair) for pair in backwards[:1])
    pairs = (
        (editor, write, backward)
        for editor, write in _statements(tree, fault.written)
        for other, backward in backwards
        if other.path == editor.path and write is not backward and editor.scope_of(write) is editor.scope_of(backward)
    )
    for pair in islice(pairs, 1):
        yield from (partial(_moved, *pair, restricts) for restricts in (False, True)[: 1 + fault.is_step])


def _planners(tree: SourceTree, fault: TracedFault) -> Iterator[_Planner]:
    """A copy at the save comes first, since it is also right in the code that the run does not reach."""
    if not fault.is_step:
        saves, writes = (_statements(tree, stack)[:_FRAMES] for stack in (fault.saved, fault.written))
        written = {dotted(holder) for _, statement in writes for holder in _holders(statement)}
        for depth in range(_FRAMES):
            for editor, statement in saves[depth : depth + 1]:
                yield from _copies(editor, statement, fault, written)
            for editor, statement in writes[depth : depth + 1]:
                yield from _diversions(editor, statement, fault.writer)
    yield from _reorderings(tree, fault)


def guesses_for(tree: SourceTree, fault: TracedFault) -> Iterator[Fix]:
    """Each is meant to change no loss and no gradient that an optimizer applies."""
    for planner in _planners(tree, fault):
        try:
            plan = planner()
            files = apply(tree, plan.edits)
        except Unfit:
            continue
        patched = tree.with_files(files)
        if all(parses_as_well(tree, patched, path) for path in files):
            yield fix_from(tree, patched, [plan], [_ONLY_THIS_RUN])
