"""Which hazards are worth an alarm when no message vouches for them."""

from __future__ import annotations

import ast
import re
from typing import Final

from bot.analysis import costs
from bot.analysis.events import Backward, Node, ancestors
from bot.analysis.guards import ALWAYS
from bot.analysis.hazards import Hazard
from bot.analysis.ops import lookup
from bot.model.kinds import Kind

NEEDS_GRADIENT: Final = "an argument needs a gradient"
KEEPS_GRAPH: Final = "an earlier backward keeps the graph"
UNSETTLED: Final = "a path is taken that the source does not settle"
_MOST_ASSUMED: Final = costs.OVERRIDE + costs.SHIPPED
# Left at its default, such a parameter asks for inference.
_TRAINING_SWITCH: Final = re.compile(r"(?i)target|label|(^|_)gts?(_|$)|train|loss")
_INFERENCE: Final = re.compile(r"(?i)nms|non_?max|post_?proc|inference|metrics?\b|evaluat")


def is_plausible(hazard: Hazard) -> bool:
    return hazard.cost <= _MOST_ASSUMED and hazard.save.op != "unseen"


def doubts(hazard: Hazard) -> tuple[str, ...]:
    """What is assumed beyond the defaults and the shipped configs. Nothing, for a proven hazard."""
    found = [guess for guess in hazard.guesses if guess != costs.OTHER_CONFIG]
    # A carried graph that is partly freed raises another error, so more likely we missed what resets the state.
    if hazard.is_freed or (hazard.kind is Kind.CARRIED_GRAPH and hazard.backward and hazard.backward.meets_freed):
        found.append(KEEPS_GRAPH)
    if hazard.backward is not None and hazard.backward.assumed:
        is_inference = any(_INFERENCE.search(site.call.function) for site in hazard.write.site.stack())
        if is_inference or not _is_training_forward(hazard.backward.site.node):
            found.append(costs.UNSEEN_BACKWARD)
        elif not _has_known_gradient(hazard, hazard.backward):
            found.append(NEEDS_GRADIENT)
    return tuple(found) or ((UNSETTLED,) if hazard.cost >= costs.GUESS else ())


def _is_training_forward(function: ast.AST) -> bool:
    """A module's `forward` is there to be differentiated; any other function may be a metric or an optimizer."""
    if not isinstance(function, ast.FunctionDef) or function.name != "forward":
        return False
    signature = function.args
    optional = zip(reversed(signature.args), reversed(signature.defaults), strict=False)
    return not any(
        _TRAINING_SWITCH.search(parameter.arg) and isinstance(default, ast.Constant) and not default.value
        for parameter, default in (*optional, *zip(signature.kwonlyargs, signature.kw_defaults, strict=True))
    )


def _has_known_gradient(hazard: Hazard, backward: Backward) -> bool:
    """Whether a parameter or the module's first input brings the save about. Later ones are often labels or sizes."""
    arguments = [
        node for node in ancestors(backward.roots) if not node.parents and node.site.node is backward.site.node
    ]
    first = min(arguments, key=lambda node: node.order, default=None)
    causes = [(ALWAYS, node) for node in _causes(hazard)]
    return any(node is first or node.leaf is not None for node in ancestors(causes))


def _causes(hazard: Hazard) -> list[Node]:
    """The nodes of the operands for whose gradients the tensor was saved."""
    save = hazard.save
    parents, op = [node for _, node in save.node.parents], lookup(save.op, max(hazard.versions))
    names = [name for name in op.operands if name in save.needs_grad] if op else []
    if op is None or save.operand not in op.saves or len(names) != len(parents):
        return parents
    return [node for name, node in zip(names, parents, strict=True) if name in op.saves[save.operand]]
