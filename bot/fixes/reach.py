"""How far a patch has to reach: every arm of the code that it touches, and current torch."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator
from typing import Final

from bot.autograd.events import Trace
from bot.engine import costs
from bot.engine.sites import Site
from bot.faults.overwritten import OverwrittenSave
from bot.fixes import rewrites
from bot.fixes.request import FixRequest
from bot.fixes.syntax import SIMPLE_STATEMENTS, bound_names, called_name, dotted, in_scope, keyword_of, read_names
from bot.model.kinds import Kind
from bot.model.versions import CURRENT_TORCH
from bot.source import SourceTree

WHOLE_LOOP: Final = (Kind.EARLY_STEP, Kind.CARRIED_GRAPH)
_NOT_IN_FORWARD: Final = (*WHOLE_LOOP, Kind.DDP_BROADCAST, Kind.PARAMETER_WRITE)
_OPTIONAL_FLAG: Final = re.compile(rb"\binplace ?=(?! ?(True|False)\b)")
_NO_TENSORS: Final = frozenset({"self", "torch", "F", "nn"})
CHOICES: Final = (costs.OTHER_OPTION, costs.OTHER_CONFIG, costs.UNRESOLVED, costs.EDITED, costs.EXCEPTION)


def is_in_forward(fault: OverwrittenSave) -> bool:
    return fault.kind not in _NOT_IN_FORWARD


def sites_of(fault: OverwrittenSave) -> list[Site]:
    """The way to the write and the way to the save, from the innermost function that has both."""
    writing, saving = fault.write.site.stack(), fault.save.site.stack()
    shared = sum(mine.call is theirs.call for mine, theirs in zip(writing, saving, strict=False))
    return [*writing[max(shared - 1, 0) :], *saving[max(shared - 1, 0) :]]


def _definition(site: Site) -> tuple[str, str]:
    """The class, or the function outside any class."""
    return site.path, site.call.function.partition(".")[0]


def in_other_arms(reported: OverwrittenSave, faults: Iterable[OverwrittenSave]) -> list[OverwrittenSave]:
    """The faults in the same classes and functions that take other options, and no other guess."""
    touched = set(map(_definition, sites_of(reported))) if is_in_forward(reported) else set()
    return [
        fault
        for fault in faults
        if fault is not reported
        and is_in_forward(fault)
        and not touched.isdisjoint(map(_definition, (sites_of(fault)[0], fault.write.site)))
        and set(fault.guesses) <= {*CHOICES, *reported.guesses}
        and not fault.is_freed
    ]


def has_other_writes(fault: OverwrittenSave, tree: SourceTree) -> bool:
    """Beside the reported one. Under another option they may meet the saved tensor, or may be met first."""
    functions = {site.call.definition for site in sites_of(fault)}
    return any(_OPTIONAL_FLAG.search(tree.read(site.path)) for site in sites_of(fault)) or any(
        write.site.node is not fault.write.site.node
        and (write.tensor.storage is fault.write.tensor.storage or write.site.call.definition in functions)
        and not write.tensor.storage.is_state
        for write in fault.trace.writes
    )


def may_differ_on_current_torch(request: FixRequest) -> bool:
    """Whether current torch saves something more, which is then written."""
    if request.torch == CURRENT_TORCH:
        return False
    if any(CURRENT_TORCH in fault.versions and request.torch not in fault.versions for fault in request.known):
        return True
    saves = request.fault.trace.newer_saves
    return any(storage.writes and storage.writes[-1].order > order for storage, order in saves)


def _written_names(statement: ast.stmt) -> Iterator[str | None]:
    for part in ast.walk(statement):
        if isinstance(part, ast.AugAssign):
            yield dotted(part.target)
        elif isinstance(part, ast.Subscript) and isinstance(part.ctx, ast.Store):
            yield from read_names(part.value)
        elif isinstance(part, ast.Call) and rewrites.is_in_place_call(part):
            yield from read_names(part.func)
        elif isinstance(part, ast.Call) and part.args and keyword_of(part, "inplace") and called_name(part):
            yield from read_names(part.args[0])


def _variables(statement: ast.stmt) -> set[str]:
    """The names in it, but for those that only lead to a function."""
    called = {dotted(part.func) for part in ast.walk(statement) if isinstance(part, ast.Call)}
    return (read_names(statement) | bound_names(statement)) - called - _NO_TENSORS


def writes_not_run(site: Site, trace: Trace) -> tuple[tuple[str, int], ...]:
    """In the same function."""
    statements = (part for part in in_scope(site.call.definition) if isinstance(part, SIMPLE_STATEMENTS))
    skipped = (part for part in statements if part not in trace.record.statements)
    return tuple((site.path, part.lineno) for part in skipped if any(_written_names(part)))


def arms_not_run(fault: OverwrittenSave, is_write_kept: bool) -> dict[tuple[str, int], bool]:
    """The statements beside the save and the write that may repeat the fault, and whether it is likely that they do.

    While the write stays, any other op that makes or reads its tensor may save it too.
    """
    found: dict[tuple[str, int], bool] = {}
    written = set(_written_names(fault.write.site.statement)) - _NO_TENSORS
    for site in sites_of(fault):
        if not isinstance(site.statement, SIMPLE_STATEMENTS):
            continue
        names, is_writer = _variables(site.statement), site.call is fault.write.site.call
        for part in in_scope(site.call.definition):
            if isinstance(part, SIMPLE_STATEMENTS) and part not in fault.trace.record.statements:
                writes = set(_written_names(part)) - _NO_TENSORS
                if writes or _variables(part) & names:
                    sets = writes | bound_names(part) if is_write_kept else writes
                    found[site.path, part.lineno] = is_writer and not sets.isdisjoint(written)
    return found
