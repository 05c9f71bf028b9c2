"""Whether anything relies on a write being in place."""

from __future__ import annotations

import ast
import re
from typing import Final

from bot.autograd.events import Write
from bot.engine.sites import Site
from bot.fixes.edits import Unfit
from bot.fixes.plan import Revision, is_part_of, is_tensor
from bot.fixes.syntax import (
    FUNCTIONS,
    bound_names,
    called_name,
    contains,
    dotted,
    in_scope,
    parameter_names,
    receiver_of,
    start_of,
    targets_of,
)

_NOTED_WRITES: Final = 8
UNSEEN_CALLER: Final = (
    "The tensor comes from a caller that was not analysed. If that caller reads it afterwards, "
    "it now sees the values from before the write."
)
_OTHER_CALLERS: Final = (
    "The function no longer changes its argument. Nothing in the reported run relies on that, "
    "but it has other callers that were not analysed."
)
_CALLER_SEES_IT: Final = (
    "The write also changes the tensor that the caller passed in, and the caller goes on to use it. "
    "The patch keeps that. If it is not meant, make the write out of place instead."
)
_KEPT_ELSEWHERE: Final = (
    "The tensor is also kept in an attribute, which no longer sees the write. The reported run does not read it again."
)


def is_observed(write: Write) -> bool:
    """A read is noted only on the last few writes before it, so an observer of a much later write counts too."""
    writes = write.tensor.storage.writes
    distant = [later for later in writes if later.order >= write.order][_NOTED_WRITES:]
    return any(map(_observers_of, (write, *distant)))


def doubts_about_keeping(write: Write) -> tuple[str, ...]:
    """A function that returns a result seldom means to change its argument too, so a caller that sees it is news."""
    call = write.site.call
    is_arithmetic = write.form in ("augmented", "method") and write.tensor.storage.role == "result"
    is_seen_outside = any(all(site.call is not call for site in one.stack()) for one in write.observers)
    returned = [part.value for part in in_scope(call.definition) if isinstance(part, ast.Return) and part.value]
    written = dotted(getattr(write.site.node, "target", None) or receiver_of(write.site.node))
    is_by_the_way = returned and written in parameter_names(call.definition)
    return (_CALLER_SEES_IT,) if is_arithmetic and is_by_the_way and is_seen_outside and _is_argument(write) else ()


def _observers_of(write: Write) -> list[Site]:
    site = write.site
    if isinstance(site.statement, ast.AugAssign) and site.node in (site.statement, site.statement.target):
        # The write is the last thing that the statement computes, and storing `a[i] += b` back into `a` is no read.
        return [other for other in write.observers if not is_part_of(other, site)]
    return write.observers


def doubts_about_copying(revision: Revision, write: Write, through: ast.expr | None) -> tuple[list[str], bool]:
    """For sending a write to a copy, which only `through` will name: the caveats, and whether they are grave.

    Raises Unfit where something is known to rely on the write.
    """
    caveats: list[str] = []
    is_grave = is_borrowed = False
    for other in revision.repeats_of(write):
        tensor = other.tensor
        # Under no_grad the copy would drop out of the graph.
        if is_observed(other) or tensor.storage.is_state or (other.node is None and tensor.requires_grad):
            raise Unfit
        if _is_kept_elsewhere(revision, other, through):
            caveats.append(_KEPT_ELSEWHERE)
            is_grave = True
        if isinstance(through, ast.Attribute) or not _is_argument(other):
            continue
        definition = other.site.call.definition
        if not any(isinstance(part, ast.Return) and part.value for part in in_scope(definition)):
            raise Unfit  # the write is all that the function is for
        if tensor.storage.role != "result":
            caveats.append(UNSEEN_CALLER)
        else:
            is_borrowed = True
    if is_borrowed and _has_other_callers(revision, write):
        caveats.append(_OTHER_CALLERS)
    return list(dict.fromkeys(caveats)), is_grave


def _is_argument(write: Write) -> bool:
    storage, call = write.tensor.storage, write.site.call
    if not isinstance(call.definition, FUNCTIONS) or storage.root is None:
        return False
    return storage.role in ("argument", "unseen") or all(site.call is not call for site in storage.root.site.stack())


def _is_kept_elsewhere(revision: Revision, write: Write, through: ast.expr | None) -> bool:
    """An attribute outlives the run that we followed, and so may its readers."""
    own = getattr(through, "attr", None)
    for load in revision.loads_of(write.tensor.storage):
        if load.order >= write.order or not is_tensor(load.value):
            continue
        is_stored = getattr(load.statement, "value", None) is load.node
        holders = [load.node, *(targets_of(load.statement) if is_stored else ())]
        if any((dotted(one) or "").startswith("self.") and getattr(one, "attr", None) != own for one in holders):
            return True
    return False


def _has_other_callers(revision: Revision, write: Write) -> bool:
    name = write.site.call.function.rpartition(".")[2]
    if name in ("forward", "__call__") or not name.isidentifier():
        return False
    callers = (other.site.call.caller for other in revision.repeats_of(write))
    seen = {caller.node for caller in callers if caller and called_name(caller.node) == name}
    call, needle = re.compile(rb"(?<!def )\b%s\(" % name.encode()), name.encode()
    contents = (revision.tree.read(path) for path in revision.tree.python_paths)
    return sum(len(call.findall(data)) for data in contents if needle in data) > len(seen)


def is_read_again(revision: Revision, write: Write, name: ast.expr) -> bool:
    """Whether the variable that a write went through may be read later. Such reads are not among the observers."""
    if not isinstance(name, ast.Name):
        return True
    editor, node = revision.editor(write.site), write.site.node
    loops = [outer for outer in editor.outwards(node) if isinstance(outer, ast.For | ast.While)]
    # In a loop that does not assign it, the next iteration reads it.
    if any(name.id not in bound_names(loop) for loop in loops):
        return True
    scope = editor.scope_of(node)
    for part in ast.walk(scope):
        if isinstance(part, ast.Name) and part.id == name.id and not contains(node, part):
            is_read = isinstance(part.ctx, ast.Load) or isinstance(editor.parent(part), ast.AugAssign)
            if is_read and (start_of(part) > start_of(name) or editor.scope_of(part) is not scope):
                return True
    return False
