"""Which faults are worth an alarm when no message vouches for them."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import Final

from bot.autograd import guesses
from bot.autograd.events import Backward, Node, ancestors
from bot.autograd.ops import lookup, node_stem
from bot.engine import costs
from bot.engine.guards import ALWAYS
from bot.engine.sites import covers
from bot.faults.checkers import AnyFault
from bot.faults.fault import Misuse
from bot.faults.overwritten import OverwrittenSave
from bot.model.kinds import Kind

NEEDS_GRADIENT: Final = "an argument needs a gradient"
KEEPS_GRAPH: Final = "an earlier backward keeps the graph"
GRADIENTS_ON: Final = "it is called while gradients are on"
UNSETTLED: Final = "a path is taken that the source does not settle"
_REDUCTIONS: Final = ("Mean", "Sum", "Loss", "Entropy", "WithLogits")  # as nodes are named
_MOST_ASSUMED: Final = costs.OVERRIDE + costs.SHIPPED


def is_plausible(fault: AnyFault) -> bool:
    is_guessed = isinstance(fault, OverwrittenSave) and fault.save.op == "unseen"
    return fault.cost <= _MOST_ASSUMED and not is_guessed and not fault.needs


def _doubts_of_misuse(fault: Misuse) -> Iterator[str]:
    if not fault.is_certain:
        yield UNSETTLED
    if any(not one.assumed for one in fault.trace.backwards) or fault.site.stack()[0].call.function == "<module>":
        return
    # No script or training loop shows whether gradients are on. In a constructor they are, and `forward` is trained.
    entered = fault.raised_at.stack()[0].call.function.rpartition(".")[2]
    if entered not in ("__init__", "forward"):
        yield GRADIENTS_ON
    elif fault.tracked and not any(node.leaf for node in ancestors([(ALWAYS, node) for node in fault.tracked])):
        yield NEEDS_GRADIENT


def doubts(fault: AnyFault) -> tuple[str, ...]:
    """What is assumed beyond the defaults and the shipped configs. Nothing, for a proven fault."""
    found = [guess for guess in fault.guesses if guess != costs.OTHER_CONFIG]
    if isinstance(fault, Misuse):
        found += _doubts_of_misuse(fault)
        return tuple(dict.fromkeys(found)) or ((UNSETTLED,) if fault.cost >= costs.GUESS else ())
    # A carried graph that is partly freed raises another error, so more likely we missed what resets the state.
    if fault.is_freed or (fault.kind is Kind.CARRIED_GRAPH and fault.backward and fault.backward.meets_freed):
        found.append(KEEPS_GRAPH)
    if fault.backward is not None and fault.backward.assumed:
        if not _is_trained_through(fault, fault.backward):
            found.append(guesses.UNSEEN_BACKWARD)
        elif not _has_known_gradient(fault, fault.backward):
            found.append(NEEDS_GRADIENT)
    return tuple(found) or ((UNSETTLED,) if fault.cost >= costs.GUESS else ())


def _is_trained_through(fault: OverwrittenSave, backward: Backward) -> bool:
    """A module's `forward` is there to be differentiated; any other function may be a metric or an optimizer."""
    function = backward.site.node
    if not isinstance(function, ast.FunctionDef) or function.name != "forward":
        return False
    # With no parameter to learn and no loss to give, a module may as well decode predictions.
    is_loss = any(node_stem(node.name or "").endswith(_REDUCTIONS) for node in ancestors(backward.roots))
    if not fault.trace.has_parameters and not is_loss:
        return False
    return not _is_chosen_by_a_default(function, fault.site.stack()[0].line)


def _is_chosen_by_a_default(function: ast.FunctionDef, line: int) -> bool:
    """As with `targets=None`, the caller who trains may pass something that leads round the line."""
    signature = function.args
    pairs = (
        *zip(reversed(signature.args), reversed(signature.defaults), strict=False),
        *zip(signature.kwonlyargs, signature.kw_defaults, strict=True),
    )
    unset = {parameter.arg for parameter, default in pairs if isinstance(default, ast.Constant) and not default.value}
    return any(
        covers(branch, line) or (branch.lineno < line and any(isinstance(one, ast.Return) for one in ast.walk(branch)))
        for branch in ast.walk(function)
        if isinstance(branch, ast.If) and any(getattr(name, "id", "") in unset for name in ast.walk(branch.test))
    )


def _has_known_gradient(fault: OverwrittenSave, backward: Backward) -> bool:
    """Whether a parameter or the module's first input brings the save about. Later ones are often labels or sizes."""
    arguments = [
        node for node in ancestors(backward.roots) if not node.parents and node.site.node is backward.site.node
    ]
    first = min(arguments, key=lambda node: node.order, default=None)
    causes = [(ALWAYS, node) for node in _causes(fault)]
    return any(node is first or node.leaf is not None for node in ancestors(causes))


def _causes(fault: OverwrittenSave) -> list[Node]:
    """The nodes of the operands for whose gradients the tensor was saved."""
    save = fault.save
    parents, op = [node for _, node in save.node.parents], lookup(save.op, max(fault.versions))
    names = [name for name in op.operands if name in save.needs_grad] if op else []
    if op is None or save.operand not in op.saves or len(names) != len(parents):
        return parents
    return [node for name, node in zip(names, parents, strict=True) if name in op.saves[save.operand]]
