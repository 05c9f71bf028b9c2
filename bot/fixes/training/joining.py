"""Lets two backward calls with no update between them share one forward pass."""

from __future__ import annotations

import ast
from itertools import takewhile
from typing import Final

from bot.autograd.events import Backward, Node
from bot.faults.second_backward import SecondBackward
from bot.fixes.editor import ATOMS, Editor
from bot.fixes.edits import Edit, Unfit
from bot.fixes.plan import Plan, Revision
from bot.fixes.syntax import called_name, changed_names, dotted, end_of, keyword_of, read_names, receiver_of, start_of
from bot.fixes.training.schedule import Schedule, changes_weights, shared_call, statement_in
from bot.model.kinds import Kind, Strategy

_RETAIN_AT: Final = {"backward": 1, "grad": 3}  # the position of `retain_graph`
_SEVERAL_OPTIMIZERS: Final = (
    "Each loss adds to the gradient of every parameter behind it, whichever optimizer holds that. "
    "If each is meant for one optimizer alone, as in a GAN, give its `backward()` those parameters as `inputs=`."
)
_ONCE: Final = (
    "The loss is now backpropagated once. If the other call was meant for another loss, name that one there instead."
)
_HELD: Final = (
    "The shared graph now stays in memory after this call. That is right as long as no weights change before the "
    "last backward through it; the analysed run changes none."
)
_WRAPPED: Final = (
    "DistributedDataParallel expects one backward for each forward. If it objects, sum the losses and call it once."
)


def _roots(backward: Backward) -> set[Node]:
    return {node for _, node in backward.roots}


def _span(schedule: Schedule, fault: SecondBackward) -> list[ast.stmt]:
    """The statements from the one call to the other, or the loop that repeats them."""
    if fault.loop is not None:
        if not isinstance(fault.loop.node, ast.stmt):
            return [fault.backward.site.statement]
        return [fault.loop.node]
    call = shared_call(fault.first.site, fault.backward.site)
    start, end = statement_in(call, fault.first.site), statement_in(call, fault.backward.site)
    if start is None or end is None:
        raise Unfit
    if start is end:
        return [start]
    start, end = schedule.editor.siblings(start, end)
    block = schedule.editor.block_of(start)
    return block[block.index(start) : block.index(end) + 1]


def has_update_between(schedule: Schedule, fault: SecondBackward) -> bool:
    """Also one that the analysed iterations did not get to, or whose optimizer was not seen."""
    repeated = (one for one in schedule.trace.writes if any(loop is fault.loop for loop, _ in one.site.loops))
    if fault.steps_between or schedule.writes or any(map(changes_weights, repeated)):
        return True
    ends = [*fault.first.site.stack(), *fault.backward.site.stack()]
    steps = [
        part for statement in _span(schedule, fault) for part in ast.walk(statement) if called_name(part) == "step"
    ]
    inner = {site.call.definition for site in ends} - {
        site.call.definition for site in ends if site.call is schedule.call
    }
    is_helper = fault.first.site.call is not fault.backward.site.call and fault.first.site.call.definition in inner
    helper = ast.walk(fault.first.site.call.definition) if is_helper else ()
    return bool(steps) or any(called_name(part) == "step" for part in helper)


def _is_counted_twice(schedule: Schedule, fault: SecondBackward) -> bool:
    """The first loss is part of the second, and its gradient is still there when that adds its own."""
    first, later = fault.first, fault.backward
    if not first.parameters or not later.parameters or _roots(first).isdisjoint(schedule.graph().nodes):
        return False
    call = first.site.node
    is_weighted = isinstance(call, ast.Call) and _gradient_of(call) is not None
    return not is_weighted and not schedule.updates("zero_grad", first.order, later.order)


def _gradient_of(call: ast.Call) -> ast.expr | None:
    keyword = keyword_of(call, "gradient")
    return call.args[0] if call.args and _is_tensor_method(call) else keyword.value if keyword else None


def _is_tensor_method(call: ast.Call) -> bool:
    return called_name(call) == "backward" and not (dotted(receiver_of(call)) or "").endswith("autograd")


def _plain_call(schedule: Schedule, statement: ast.stmt) -> tuple[ast.expr, ast.expr | None] | None:
    """The loss and the gradient of a statement that is `loss.backward()` or `output.backward(gradient)`."""
    call = statement.value if isinstance(statement, ast.Expr) else None
    if not isinstance(call, ast.Call) or not _is_tensor_method(call) or (loss := receiver_of(call)) is None:
        return None
    gradient, runs = _gradient_of(call), [one for one in schedule.trace.backwards if one.site.node is call]
    if not runs or len(call.args) + len(call.keywords) != (gradient is not None) or isinstance(gradient, ast.Starred):
        return None
    # `accelerator.backward(loss)` has the same form, but its receiver is no tensor of the graph.
    is_tensor = any(load.node is loss for load in schedule.trace.loads) or dotted(loss) is None
    return (loss, gradient) if is_tensor else None


def _about_optimizers(schedule: Schedule, fault: SecondBackward) -> list[str]:
    """Of several optimizers, each loss needs one to itself. Otherwise they may be adversaries, whose sum is wrong."""
    ours, theirs = ({step.owner for step in schedule.owners(one)} for one in (fault.first, fault.backward))
    if len(ours | theirs) < 2 or not ours or not theirs:
        return []
    if ours <= theirs or theirs <= ours:
        raise Unfit
    return [_SEVERAL_OPTIMIZERS]


def _without_repeat(schedule: Schedule, fault: SecondBackward, span: list[ast.stmt]) -> Plan:
    editor = schedule.editor
    if editor.text(span[0]) != editor.text(span[-1]):
        raise Unfit
    is_cleared = bool(schedule.updates("zero_grad", fault.first.order, fault.backward.order))
    if is_cleared and any(called_name(getattr(one, "value", None)) != "zero_grad" for one in span[1:-1]):
        raise Unfit  # something may read the first gradient
    removal, _ = editor.cut(span[0] if is_cleared else span[-1])
    return Plan(Strategy.ONE_BACKWARD, [removal], "Drop the repeated `backward()` call.", (_ONCE,))


def _summand(editor: Editor, loss: ast.expr) -> str:
    return editor.text(loss) if isinstance(loss, ATOMS) else f"({editor.text(loss)})"


def one_backward(revision: Revision, fault: SecondBackward) -> Plan:
    schedule = Schedule(revision, fault)
    if fault.loop is not None or has_update_between(schedule, fault):
        raise Unfit
    editor, span = schedule.editor, _span(schedule, fault)
    if len(span) < 2 or (span[0], span[-1]) != (fault.first.site.statement, fault.backward.site.statement):
        raise Unfit
    if _roots(fault.first) == _roots(fault.backward) and _plain_call(schedule, span[0]):
        return _without_repeat(schedule, fault, span)
    block = editor.block_of(span[0])
    run = list(takewhile(lambda one: _plain_call(schedule, one), block[block.index(span[0]) :]))
    calls = [call for one in run if (call := _plain_call(schedule, one))]
    passes = [one for one in schedule.trace.backwards if one.site.statement in run and one.site.call is schedule.call]
    is_nested = any(_roots(one) & schedule.graph(other).nodes for one in passes for other in passes if one is not other)
    if span[-1] not in run or is_nested or "#" in editor.between(start_of(run[0]), end_of(run[-1])):
        raise Unfit
    if all(gradient is None for _, gradient in calls):
        text = f"({' + '.join(_summand(editor, loss) for loss, _ in calls)}).backward()"
    elif editor.imports_torch:
        outputs = ", ".join(editor.text(loss) for loss, _ in calls)
        gradients = ", ".join(editor.text(gradient) if gradient else "None" for _, gradient in calls)
        text = f"torch.autograd.backward([{outputs}], [{gradients}])"
    else:
        raise Unfit
    edits = [editor.replace(run[0], text), *(editor.cut(one)[0] for one in run[1:])]
    summary = "Backpropagate the losses in one call, which gives the sum of their gradients."
    return Plan(Strategy.ONE_BACKWARD, edits, summary, tuple(_about_optimizers(schedule, fault)))


def _may_train_on_gradient(schedule: Schedule, fault: SecondBackward) -> bool:
    """A penalty on what `autograd.grad` returns needs `create_graph`. Retained only, it would train nothing."""
    first = fault.first
    training = next((one for one in schedule.trace.backwards if one.order > first.order and one.parameters), None)
    if first.parameters or training is None:
        return False
    call = shared_call(first.site, training.site)
    start, end = statement_in(call, first.site), statement_in(call, training.site)
    if start is None or end is None:
        return True
    names = changed_names(start)
    later = (one for one in ast.walk(call.definition) if isinstance(one, ast.Assign | ast.AugAssign | ast.Expr))
    for statement in sorted(later, key=start_of):
        if start_of(start) < start_of(statement) < start_of(end) and names & read_names(statement):
            names |= changed_names(statement)
    return start is end or bool(names & read_names(end))


def _retaining(editor: Editor, call: ast.AST) -> Edit:
    if not isinstance(call, ast.Call) or called_name(call) not in _RETAIN_AT or keyword_of(call, None):
        raise Unfit
    position = _RETAIN_AT[called_name(call)] + (called_name(call) == "backward" and not _is_tensor_method(call))
    if len(call.args) > position or any(isinstance(one, ast.Starred) for one in call.args):
        raise Unfit
    if (given := keyword_of(call, "retain_graph")) is None:
        return editor.add_keyword(call, "retain_graph=True")
    if not isinstance(given.value, ast.Constant):
        raise Unfit
    return editor.replace(given.value, "True")


def retain_graph(revision: Revision, fault: SecondBackward) -> Plan:
    schedule, first = Schedule(revision, fault), fault.first
    if has_update_between(schedule, fault) or _is_counted_twice(schedule, fault):
        raise Unfit
    if _may_train_on_gradient(schedule, fault):
        raise Unfit
    edit = _retaining(revision.editor(first.site), first.site.node)
    caveats = _about_optimizers(schedule, fault)
    is_in_sight = first.site.call is fault.backward.site.call and fault.kind is not Kind.KEPT_STATE
    if not is_in_sight or _roots(first) & schedule.graph().nodes:
        caveats.append(_HELD)
    if any("Distributed" in getattr(getattr(one.module, "cls", None), "name", "") for one in schedule.trace.forwards):
        caveats.append(_WRAPPED)
    summary = "Keep the graph for the backward that follows, since no weights change between the two."
    return Plan(Strategy.RETAIN_GRAPH, [edit], summary, tuple(caveats))
