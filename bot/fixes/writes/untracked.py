"""Puts a write under `torch.no_grad()`, where no gradient is meant to flow through it."""

from __future__ import annotations

import ast
from collections.abc import Collection
from typing import Final

from bot.autograd.events import Trace, Write, ancestors
from bot.engine.sites import Site
from bot.fixes import rewrites
from bot.fixes.editor import Editor
from bot.fixes.edits import Edit, Unfit
from bot.fixes.plan import Plan, Revision, is_part_of
from bot.fixes.syntax import bound_names, called_name, end_of, in_scope, keyword_of, parameter_names
from bot.model.kinds import Strategy

SUMMARY: Final = "Make the write under `torch.no_grad()`. The tensor is changed in place and still gets its gradient."
_NOT_THROUGH_VALUES: Final = (
    "The written values are computed from other trained tensors, which get no gradient through this write. "
    "That is right for an initialisation, a copy or an average of weights."
)
_IN_FORWARD: Final = (
    "The forward pass now changes the tensor for good on each call, and gradients are taken at its new values. "
    "If only this pass should see the change, compute it out of place instead."
)
_ITERATORS: Final = frozenset({"parameters", "named_parameters", "modules", "zip", "enumerate", "range", "len"})


def no_grad_in(editor: Editor, node: ast.AST) -> str:
    """`torch.no_grad`, as the code around this node can name it."""
    scope, names = editor.scope_of(node), []
    own = (part for part in in_scope(scope) if getattr(part, "lineno", 0) < getattr(node, "lineno", 0))
    for part in (*in_scope(editor.module), *own):
        for one in part.names if isinstance(part, ast.Import | ast.ImportFrom) else ():
            if isinstance(part, ast.ImportFrom):
                names += [one.asname or one.name] * (part.module == "torch" and one.name == "no_grad")
            elif one.name == "torch" or (one.name.startswith("torch.") and not one.asname):
                names.append(f"{one.asname or 'torch'}.no_grad")
    shadowed = bound_names(scope) | parameter_names(scope)
    if name := next((name for name in names if name.partition(".")[0] not in shadowed), None):
        return name
    raise Unfit


def is_in_forward(trace: Trace, write: Write) -> bool:
    is_called = any(one.order < write.order <= one.end for one in trace.forwards)
    return is_called or any(getattr(site.call.definition, "name", "") == "forward" for site in write.site.stack())


def _is_whole_statement(revision: Revision, write: Write) -> bool:
    """Nothing else that the statement computes would lose its graph."""
    node, statement = write.site.node, write.site.statement
    for backward in revision.trace.backwards:
        if is_part_of(backward.site, write.site) and any(is_part_of(one.site, write.site) for _, one in backward.roots):
            return False
    if isinstance(statement, ast.Expr) and isinstance(node, ast.Call) and write.form == "method":
        return rewrites.chain_of(revision.editor(write.site), node)[1] is statement.value
    if isinstance(statement, ast.Assign):
        return statement.targets == [node]
    return isinstance(statement, ast.AugAssign) and node in (statement, statement.target)


def _shared_loops(first: Site, second: Site) -> int:
    return sum(mine.loop is theirs.loop for mine, theirs in zip(first.loops, second.loops, strict=False))


def doubts(revision: Revision, write: Write) -> tuple[str, ...]:
    """What is lost if autograd does not see the write. Raises Unfit where that is plainly a gradient which is meant."""
    trace, in_forward = revision.trace, is_in_forward(revision.trace, write)
    sources = [source for one in trace.attempts if one.write is write for source in one.sources]
    nodes = list(ancestors(sources))
    for call in (node.site.node for node in nodes):
        if isinstance(call, ast.Call) and keyword_of(call, "create_graph"):
            raise Unfit
    if all(node.parents or node.leaf is write.tensor.storage for node in nodes):
        return (_IN_FORWARD,) * in_forward
    later = (one for one in trace.backwards if one.order > write.order)
    through = [one for one in later if any(node is write.node for node in ancestors(one.roots))]
    if not in_forward and not through:
        return ()
    is_before_training = all(one.site.loops and not _shared_loops(one.site, write.site) for one in through)
    if in_forward or (not is_before_training and any(node.saves or node.name == "?" for node in nodes)):
        raise Unfit  # the values come out of a computation that is trained, as in a hypernetwork
    return () if all(node.leaf for _, node in sources) and write.op in ("copy_", "setitem") else (_NOT_THROUGH_VALUES,)


def _is_plain_header(statement: ast.AST | None) -> bool:
    header = getattr(statement, "iter", None) or getattr(statement, "test", None)
    calls = (part for part in ast.walk(header) if isinstance(part, ast.Call)) if header else ()
    is_branch = isinstance(statement, ast.For | ast.If) and not statement.orelse
    return is_branch and all(called_name(call) in _ITERATORS for call in calls)


def run_around(editor: Editor, statement: ast.stmt, alike: Collection[ast.stmt], lifts: bool) -> list[ast.stmt]:
    """The neighbouring statements that one block can hold, or the loop that has nothing else."""
    block = editor.block_of(statement)
    first = last = block.index(statement)
    while first and block[first - 1] in alike:
        first -= 1
    while block[last + 1 :] and block[last + 1] in alike:
        last += 1
    run, parent = block[first : last + 1], editor.parent(statement)
    is_whole = run == block and isinstance(parent, ast.stmt) and _is_plain_header(parent)
    if is_whole and isinstance(parent, ast.stmt) and (lifts or parent.lineno == statement.lineno):
        return [parent]
    return run


def wrapped(editor: Editor, run: list[ast.stmt]) -> list[Edit]:
    for statement in run:
        editor.copy(statement)  # it has its lines to itself, and no string that indenting would change
    indent, lines = editor.indent(run[0]), range(run[0].lineno, end_of(run[-1])[0] + 1)
    edits = [editor.before(run[0], [f"with {no_grad_in(editor, run[0])}():"])]
    for line in (line for line in lines if editor.lines[line - 1].strip()):
        column = len(indent) if editor.lines[line - 1].startswith(indent) else 0
        edits.append(editor.insert((line, column), editor.step))
    return edits


def _is_alike(revision: Revision, write: Write) -> bool:
    try:
        doubts(revision, write)
    except Unfit:
        return False
    return _is_whole_statement(revision, write)


def under_no_grad(revision: Revision, write: Write, others: Collection[Write] = ()) -> Plan:
    """`others` need the same, and share the block if they stand next to it."""
    if not _is_whole_statement(revision, write):
        raise Unfit
    editor, statement = revision.editor(write.site), write.site.statement
    block = editor.block_of(statement)
    alike = {one.site.statement for one in others if one.site.statement in block and _is_alike(revision, one)}
    run = run_around(editor, statement, alike, lifts=write.tensor.restriction is not None)
    covered = {write, *revision.repeats_of(write), *(one for one in others if one.site.statement in run)}
    caveats = sorted({caveat for one in covered for caveat in doubts(revision, one)})
    return Plan(Strategy.NO_GRAD, wrapped(editor, run), SUMMARY, tuple(caveats))
