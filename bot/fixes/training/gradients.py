"""Keeps each loss's gradient to its own optimizer."""

from __future__ import annotations

import ast
from dataclasses import dataclass, field
from typing import Final

from bot.autograd.events import Backward, Update
from bot.faults.overwritten import OverwrittenSave
from bot.fixes.edits import Edit, Unfit
from bot.fixes.plan import Plan, Revision
from bot.fixes.syntax import called_name, keyword_of, read_names, receiver_of
from bot.fixes.training.naming import optimizer_at, parameters_at
from bot.fixes.training.schedule import Schedule, parameters_of, route, shared_call, statement_in
from bot.model.kinds import Strategy

_INPUTS_SINCE: Final = (1, 8)
_NEEDS_INPUTS: Final = "`backward(inputs=...)` needs torch 1.8 or later."
_OWN_ONLY: Final = (
    "The later loss now adds to the gradients of its own optimizer's parameters only, "
    "and no longer to those of the network that has already stepped."
)
_LEAK: Final = "One loss also added to the gradients that the other loss's optimizer applies, on every torch version."
_LEAK_CLOSED: Final = f"{_LEAK} The patch stops that too, which is a separate change to training."
_LEAK_OPEN: Final = f"{_LEAK} The patch leaves that as it is: clear those gradients between the two if it is not meant."


@dataclass
class Change:
    edits: list[Edit] = field(default_factory=list)
    caveats: list[str] = field(default_factory=list)
    assigns: bool = False  # it sets the gradients, and so drops whatever had leaked into them

    def __add__(self, other: Change) -> Change:
        return Change(self.edits + other.edits, self.caveats + other.caveats, self.assigns or other.assigns)


def _is_sole_source(schedule: Schedule, backward: Backward, step: Update) -> bool:
    """Nothing is meant to be accumulated: the step follows this backward each time, and applies no other loss."""
    call = shared_call(backward.site, step.site)
    first, second = statement_in(call, backward.site), statement_in(call, step.site)
    editor = schedule.revision.editor(next(site for site in step.site.stack() if site.call is call))
    if first is None or second is None or editor.siblings(first, second)[1] is not second:
        return False
    inner = step.site.statement
    if inner is not second and schedule.revision.editor(step.site).parent(inner) is not step.site.call.definition:
        return False
    others = (one for one in schedule.trace.backwards if one is not backward and one.order < step.order)
    return not any(step in schedule.owners(other) for other in others)


def _own_parameters(schedule: Schedule, backward: Backward) -> str:
    """One spelling has to serve every execution of the call, such as those of a helper for several optimizers."""
    uses = [(one, schedule.owners(one)) for one in schedule.trace.backwards if one.site.node is backward.site.node]
    uses = [(one, steps) for one, steps in uses if steps]
    is_only_use = len({step.owner for _, steps in uses for step in steps}) == 1
    spellings = {parameters_at(schedule.revision, steps, one.site, is_only_use) for one, steps in uses}
    if len(spellings) != 1:
        raise Unfit
    return spellings.pop()


def _by_autograd_grad(schedule: Schedule, backward: Backward, call: ast.Call, parameters: str) -> list[Edit]:
    """What `inputs=` does, for a torch that lacks it. It assigns where backward adds, and DDP would not see it."""
    editor, statement, loss = schedule.revision.editor(backward.site), backward.site.statement, receiver_of(call)
    is_plain = not call.args and all(keyword.arg == "retain_graph" for keyword in call.keywords)
    is_wrapped = any(
        "Distributed" in getattr(getattr(one.module, "cls", None), "name", "") for one in schedule.trace.forwards
    )
    if loss is None or not is_plain or is_wrapped or not editor.imports_torch or editor.parent(call) is not statement:
        raise Unfit
    if not all(_is_sole_source(schedule, backward, step) for step in schedule.owners(backward)):
        raise Unfit
    if read_names(editor.scope_of(statement)) & {"own_params", "own_grads", "own_param", "own_grad"}:
        own = "".join(part for part in editor.text(loss) if part.isalnum())[-12:].lower() + "_own"
    else:
        own = "own"
    options = "".join(f", {editor.text(keyword)}" for keyword in call.keywords)
    rest = [
        f"for {own}_param, {own}_grad in zip({own}_params, {own}_grads):",
        f"{editor.step}{own}_param.grad = {own}_grad",
    ]
    gradients = f"{own}_grads = torch.autograd.grad({editor.text(loss)}, {own}_params{options}, allow_unused=True)"
    return [
        editor.before(statement, [f"{own}_params = {parameters}"]),
        editor.replace(call, gradients),
        editor.after(statement, rest),
    ]


def restricted(schedule: Schedule, backward: Backward) -> Change:
    """Limits a backward to the parameters of its own optimizers."""
    revision, call = schedule.revision, backward.site.node
    if not isinstance(call, ast.Call) or called_name(call) not in ("backward", "manual_backward"):
        raise Unfit
    # Reentrant checkpointing refuses both forms.
    is_checkpointed = any(
        called_name(node.site.node) == "checkpoint" for node in schedule.graph(backward).nodes
    ) or any(called_name(site.node) == "checkpoint" for one in schedule.trace.forwards for site in one.site.stack())
    if keyword_of(call, "inputs") or is_checkpointed:
        raise Unfit
    parameters = _own_parameters(schedule, backward)
    if revision.torch < _INPUTS_SINCE:
        try:
            return Change(_by_autograd_grad(schedule, backward, call, parameters), assigns=True)
        except Unfit:
            if revision.torch_is_stated:
                raise
    edit = revision.editor(backward.site).add_keyword(call, f"inputs={parameters}")
    return Change([edit], [] if revision.torch_is_stated else [_NEEDS_INPUTS])


def _leaking_into(schedule: Schedule, step: Update) -> list[Backward]:
    """The other optimizers' losses whose gradient is still there when the failing backward adds its own."""
    leaks = []
    for other in schedule.trace.backwards:
        if other.order >= schedule.backward.order or not schedule.can_meet(other.guard):
            continue
        owners = schedule.owners(other)
        leaked = (other.parameters & step.parameters) - parameters_of(owners)
        leaked -= parameters_of(schedule.updates("zero_grad", other.order, schedule.backward.order))
        if (
            owners
            and leaked
            and not any(one.owner is step.owner for one in schedule.updates("step", other.order, step.order))
        ):
            leaks.append(other)
    return leaks


def _cleared(schedule: Schedule, step: Update) -> Change:
    site = schedule.backward.site
    is_ever_cleared = step.parameters & parameters_of(schedule.updates("zero_grad", 0, float("inf")))
    if not is_ever_cleared or not _is_sole_source(schedule, schedule.backward, step):
        raise Unfit
    line = f"{optimizer_at(schedule.revision, step, site)}.zero_grad()"
    return Change([schedule.revision.editor(site).before(site.statement, [line])])


def _limited(schedule: Schedule, leaks: list[Backward]) -> Change:
    return sum((restricted(schedule, leak) for leak in leaks), Change())


def without_leak_into_later(schedule: Schedule, restriction: Change | None = None) -> Change:
    """Keeps the earlier losses out of the optimizers that follow the failing backward."""
    change = Change()
    for step in schedule.owners():
        if not (leaks := _leaking_into(schedule, step)):
            continue
        if restriction and restriction.assigns:
            change.caveats.append(_LEAK_CLOSED)
            continue
        for clears in (False, True) if restriction else (True, False):
            try:
                change += _cleared(schedule, step) if clears else _limited(schedule, leaks)
            except Unfit:
                continue
            change.caveats.append(_LEAK_CLOSED)
            break
        else:
            change.caveats.append(_LEAK_OPEN)
    return change


def without_leak_into_earlier(schedule: Schedule) -> Change:
    """Where the first optimizer clears right after its step, the later loss would reach its next one."""
    change, backward = Change(), schedule.backward
    for step in schedule.early_steps if schedule.owners() else ():
        leaked = (backward.parameters & step.parameters) - parameters_of(schedule.owners())
        clears = [one for one in schedule.updates("zero_grad", 0, float("inf")) if one.parameters & leaked]
        too_early = {route(one.site) for one in clears if step.order < one.order < backward.order}
        if not clears or any(route(one.site) not in too_early for one in clears):
            continue
        try:
            site = next(outer for outer in backward.site.stack() if outer.call is schedule.call)
            line = f"{optimizer_at(schedule.revision, step, site)}.zero_grad()"
            change += Change([schedule.editor.after(site.statement, [line])], [_LEAK_CLOSED])
        except Unfit:
            change.caveats.append(_LEAK_OPEN)
    return change


def backward_inputs(revision: Revision, fault: OverwrittenSave) -> Plan:
    schedule = Schedule(revision, fault)
    if not schedule.is_detour:
        raise Unfit
    change = Change([], [_OWN_ONLY]) + restricted(schedule, schedule.backward)
    change += without_leak_into_later(schedule, change)
    summary = "Differentiate the later loss for its own optimizer's parameters only, which needs no stepped weight."
    return Plan(Strategy.BACKWARD_INPUTS, change.edits, summary, tuple(change.caveats))
