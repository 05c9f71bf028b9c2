"""One clone in place of several, where ops that follow one another each save the same tensor."""

from __future__ import annotations

import ast
from collections import defaultdict
from contextlib import suppress
from typing import Final

from bot.engine.sites import Site
from bot.fixes.edits import Unfit
from bot.fixes.plan import Plan, Revision
from bot.fixes.sharing.proof import may_write_within
from bot.fixes.syntax import SIMPLE_STATEMENTS, bound_names, contains, start_of

_WORTH_A_VARIABLE: Final = 3


def with_shared_clones(revision: Revision, plans: list[Plan]) -> list[Plan]:
    groups: dict[tuple[ast.AST, str], list[Plan]] = defaultdict(list)
    for plan in plans:
        keys = {(site.call.definition, getattr(operand, "id", "")) for site, operand in plan.cloned}
        if len(keys) == 1 and (key := keys.pop())[1]:
            groups[key].append(plan)
    for (_, name), group in groups.items():
        cloned = {operand: site for plan in group for site, operand in plan.cloned}
        if len(cloned) >= _WORTH_A_VARIABLE:
            with suppress(Unfit):
                merged = _merged(revision, group, name, cloned)
                plans = [merged if plan is group[0] else plan for plan in plans if plan not in group[1:]]
    return plans


def _merged(revision: Revision, group: list[Plan], name: str, cloned: dict[ast.expr, Site]) -> Plan:
    """Nothing may change the variable or its memory between the clone and its last use."""
    first, last = min(cloned, key=start_of), max(cloned, key=start_of)
    site = cloned[first]
    editor, copy = revision.editor(site), f"{name}_copy"
    start, end = site.statement, cloned[last].statement
    if start is not end:
        start, end = editor.siblings(start, end)
    block = editor.block_of(start)
    between = block[block.index(start) : block.index(end)]
    is_plain = isinstance(start, SIMPLE_STATEMENTS) and isinstance(end, SIMPLE_STATEMENTS)
    if not is_plain or any(copy in line for line in editor.lines) or any(name in bound_names(one) for one in between):
        raise Unfit
    # The last statement stores its result only after it has read the clone.
    value = getattr(end, "value", None)
    if value is None or not contains(value, last) or may_write_within(revision, site, [*between, value]):
        raise Unfit
    edits = [editor.before(start, [f"{copy} = {name}.clone()"]), *(editor.replace(one, copy) for one in cloned)]
    caveats = tuple(caveat for plan in group for caveat in plan.caveats)
    return group[0]._replace(edits=edits, caveats=caveats, cloned=())
