"""Plans that send a refused write to new memory, each with the proof that nothing misses it."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Final

from bot.autograd.events import Write
from bot.engine.sites import Site
from bot.fixes import flags, overwrites
from bot.fixes.editor import Editor
from bot.fixes.edits import Unfit
from bot.fixes.plan import Plan, Revision, is_tensor
from bot.fixes.sharing.proof import other_holders
from bot.fixes.sharing.shares import Holder
from bot.fixes.sharing.tracker import Question
from bot.fixes.syntax import bound_names, dotted, read_names
from bot.model.kinds import Strategy

SUMMARIES: Final = {
    Strategy.OUT_OF_PLACE: "Make the write out of place, which gives the same values in a new tensor.",
    Strategy.DROP_FLAG: "Turn off the `inplace` flag at fault, which gives the same values in a new tensor.",
    Strategy.CLONE_BEFORE_WRITE: "Clone the tensor before the write. Gradients flow through the clone.",
}


def fitting(*planners: Callable[[], Plan]) -> Iterator[Plan]:
    for planner in planners:
        try:
            plan = planner()
        except Unfit:
            continue
        yield plan


def root_of(node: ast.expr) -> ast.expr:
    """`a.b` for `a.b[i][j]`."""
    return root_of(node.value) if isinstance(node, ast.Subscript) else node


def holds_tensor(revision: Revision, node: ast.expr) -> bool:
    loads = [load for load in revision.trace.loads if load.node is node]
    return bool(loads) and all(is_tensor(load.value) for load in loads)


def outside_loops(editor: Editor, statement: ast.stmt, name: str | None) -> ast.stmt:
    """One clone serves every iteration of a loop that does nothing else with the variable."""
    while isinstance(loop := editor.parent(statement), ast.For) and statement in loop.body:
        others = [one for one in (*loop.body, *loop.orelse) if one is not statement]
        if name in bound_names(loop) or any(name in read_names(one) for one in others) or "." in (name or "."):
            break
        statement = loop
    return statement


def _clone_first(revision: Revision, write: Write) -> Plan:
    node = write.site.node
    if write.form != "flag":
        holder = root_of(overwrites.holder_of(revision, write))
    elif isinstance(node, ast.Call) and node.args and isinstance(node.args[0], ast.Name):
        holder = node.args[0]
    else:
        raise Unfit
    if not holds_tensor(revision, holder):
        raise Unfit
    before = outside_loops(revision.editor(write.site), write.site.statement, dotted(holder))
    return overwrites.clone_variable(revision, write, holder, before)


def to_a_copy(revision: Revision, write: Write) -> Iterator[Plan]:
    first = (flags.turned_off, overwrites.clone_argument) if write.form == "flag" else (overwrites.rewritten,)
    for plan in fitting(*(partial(planner, revision, write) for planner in (*first, _clone_first))):
        yield plan._replace(summary=SUMMARIES[plan.strategy])


def holders_of_base(revision: Revision, site: Site, bases: Sequence[ast.expr]) -> list[Holder]:
    """Whatever would miss the writes to the views that this call takes, if those were cloned at once."""
    return [one for base in bases for one in other_holders(revision, [site], Question(after=site.node, operand=base))]
