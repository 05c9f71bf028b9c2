"""Spells an optimizer, or its parameters, in the words that hold at another place in the code."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from bot.autograd.events import Update
from bot.engine.guards import ALWAYS
from bot.engine.sites import Site
from bot.engine.values import Instance
from bot.fixes.edits import Unfit
from bot.fixes.plan import Revision
from bot.fixes.syntax import (
    FUNCTIONS,
    bound_names,
    called_name,
    contains,
    dotted,
    is_repeatable,
    keyword_of,
    parameter_names,
    receiver_of,
    targets_of,
)
from bot.fixes.training.schedule import parameters_of


def is_same_object(first: Site, second: Site) -> bool:
    """Whether `self` at both sites belongs to one class, or to two of which one derives from the other."""
    owners = [site.call.function.rpartition(".")[0] for site in (first, second)]
    if all(owners) and owners[0] == owners[1] and first.path == second.path:
        return True
    caller = first.call.caller
    if caller is not None and dotted(receiver_of(caller.node)) == "self" and caller.call is second.call:
        return True
    caller = second.call.caller
    return caller is not None and dotted(receiver_of(caller.node)) == "self" and caller.call is first.call


def _is_local(name: str, site: Site, revision: Revision) -> bool:
    functions = (outer for outer in revision.editor(site).outwards(site.node) if isinstance(outer, FUNCTIONS))
    return any(name in parameter_names(function) | bound_names(function) for function in functions)


def holds_at(revision: Revision, expression: ast.expr, written: Site, at: Site) -> bool:
    """Whether an expression that is written at one site means the same at another."""
    if not is_repeatable(expression) or expression.lineno != expression.end_lineno:
        return False
    names = {part.id for part in ast.walk(expression) if isinstance(part, ast.Name)}
    if written.call is at.call:
        for outer in revision.editor(written).outwards(expression):
            loops = getattr(outer, "generators", [outer] if isinstance(outer, ast.For) else [])
            is_left = isinstance(outer, ast.stmt | ast.expr) and not contains(outer, at.node)
            if is_left and any(names & set(map(dotted, ast.walk(loop.target))) for loop in loops):
                return False
        return True
    if names == {"self"}:
        return is_same_object(written, at)
    return written.path == at.path and not any(
        _is_local(name, site, revision) for name in names for site in (written, at)
    )


def optimizer_at(revision: Revision, step: Update, at: Site) -> str:
    call, spellings = step.site.node, []
    if isinstance(call, ast.Call) and (receiver := receiver_of(call)) and called_name(call) == "step":
        is_scaled = call.args and "scaler" in (dotted(receiver) or "").lower()
        spellings.append((call.args[0] if is_scaled else receiver, step.site))
    if isinstance(step.owner, Instance) and getattr(step.owner.site.statement, "value", None) is step.owner.site.node:
        spellings += [(target, step.owner.site) for target in targets_of(step.owner.site.statement)]
    for expression, written in spellings:
        if holds_at(revision, expression, written, at):
            return revision.editor(written).text(expression)
    raise Unfit


def _as_constructed(revision: Revision, step: Update, at: Site) -> str | None:
    """`net.parameters()`, where the optimizer was given just that."""
    made = step.owner.site if isinstance(step.owner, Instance) else None
    if made is None or not isinstance(made.node, ast.Call):
        return None
    keyword = keyword_of(made.node, "params")
    given = made.node.args[0] if made.node.args else keyword and keyword.value
    network, editor = receiver_of(given), revision.editor(made)
    if network is None or called_name(given) != "parameters" or any("add_param_group" in one for one in editor.lines):
        return None
    return f"{editor.text(network)}.parameters()" if holds_at(revision, network, made, at) else None


def parameters_at(revision: Revision, steps: Sequence[Update], at: Site, is_only_use: bool) -> str:
    """A list of the steps' parameters. Autograd refuses a frozen one among the inputs."""
    steps = list({step.owner: step for step in steps}.values())
    is_seen = all(one.root and one.root.requires_grad == ALWAYS and not one.owner for one in parameters_of(steps))
    unfrozen = "" if is_seen else " if p.requires_grad"
    if len(steps) == 1 and is_only_use and (short := _as_constructed(revision, steps[0], at)):
        return f"[p for p in {short}{unfrozen}]" if unfrozen else f"list({short})"
    names = list(dict.fromkeys(optimizer_at(revision, step, at) for step in steps))
    text = revision.tree.text(at.path)
    key = "'params'" if text.count("'") > text.count('"') else '"params"'
    groups = f"for g in {names[0]}" if len(names) == 1 else f"for o in ({', '.join(names)}) for g in o"
    return f"[p {groups}.param_groups for p in g[{key}]{unfrozen}]"
