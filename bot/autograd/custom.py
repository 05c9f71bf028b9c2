"""A custom `autograd.Function`, or a checkpoint: one node stands for all that its forward does."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from bot.autograd import graph, shapes, writes
from bot.autograd.events import Node, Restriction, Tensor
from bot.autograd.recorder import Recorder, native
from bot.engine import objects
from bot.engine.guards import ALWAYS, NEVER
from bot.engine.values import NONE, Args, Bound, Const, Function, Keywords, Seq, Unknown, Value, constant


def _untracked(vm: Recorder, callee: Value, args: Args, keywords: Keywords) -> Value:
    recording, vm.recording = vm.recording, False
    try:
        return vm.call(callee, args, keywords)
    finally:
        vm.recording = recording


def _run_backward(vm: Recorder, backward: Value, context: Value, outputs: int) -> None:
    function = backward.function if isinstance(backward, Bound) else backward
    if not isinstance(function, Function) or (function, "writes nothing saved") in vm.stand_ins:
        return
    gradients: Args = [graph.fresh(vm, shapes.ANY) for _ in range(outputs)]
    spoiled = len(vm.trace.spoiled)
    _untracked(vm, backward, gradients if isinstance(backward, Bound) else [context, *gradients], {})
    if len(vm.trace.spoiled) == spoiled:
        vm.stand_ins[function, "writes nothing saved"] = NONE


def _as_views(vm: Recorder, result: Value, given: Args, dirty: Value | None) -> Value:
    """An input that is returned as it is comes out as a view, and no view that comes out may be written."""
    if isinstance(result, Seq):
        return replace(result, items=[_as_views(vm, item, given, dirty) for item in result.items])
    if not isinstance(result, Tensor) or not vm.recording:
        return result
    if any(tensor.storage is result.storage for _, tensor in graph.tensors_in(vm, dirty)):
        return result
    if result in given:
        result = replace(
            result, node=None, requires_grad=NEVER, order=vm.tick(), base=result, view_op="view_as", key=()
        )
    if result.base is not None and result.view_op != "detach":
        result.restriction = Restriction("function", vm.site(), vm.tick())
    return result


@native("intrinsic.apply_function")
def _apply_function(vm: Recorder, args: Args, keywords: Keywords) -> Value:
    name, context, forward, backward, given = constant(args[0], "?"), args[1], args[2], args[3], args[4:]
    parents = graph.edges(vm, [found for value in given for found in graph.carried_by(vm, value)])
    result = _untracked(vm, forward, given, keywords)
    result = _as_views(vm, result, given, objects.find_attribute(vm, context, "dirty"))
    node = graph.add_node(vm, f"{name}Backward", parents)
    if node is None:
        return result
    node.on_backward = partial(
        _run_backward, vm, backward, context, len(result.items) if isinstance(result, Seq) else 1
    )
    for guard, tensor in graph.tensors_in(vm, objects.find_attribute(vm, context, "dirty")):
        write = writes.bump(vm, tensor, "custom", "method", guard)
        if not tensor.storage.is_state:  # running statistics are marked, but are not returned
            write.node, tensor.storage.last_tracked = node, write
    outputs = [tensor for _, tensor in graph.tensors_in(vm, result, sure=False)]
    for tensor in outputs:
        if graph.node_of(vm, tensor) is None:
            tensor.node, tensor.requires_grad = node, ALWAYS
    for part in result.items if isinstance(result, Seq) else [result]:
        if isinstance(part, Unknown) and not part.plain:
            part.source, part.is_foreign = node, True
    for guard, tensor in graph.tensors_in(vm, objects.find_attribute(vm, context, "saved_tensors")):
        graph.save(vm, node, "custom", "result" if tensor in outputs else "input", tensor, guard)
    return result


@native("intrinsic.now")
def _now(vm: Recorder, args: Args, keywords: Keywords) -> Value:
    return Const(vm.tick())


def _forget_weights(last: Node, start: int) -> None:
    """The second computation reads the weights as they are by then, so a step before it raises nothing."""
    pending, seen = [last], set()
    while pending:
        node = pending.pop()
        if node.order > start and node not in seen:
            seen.add(node)
            pending += [parent for _, parent in node.parents]
            for save in [one for one in node.saves if one.tensor.storage.role == "parameter"]:
                if not any(write.order > save.order for write in save.tensor.storage.writes):
                    node.saves.remove(save)
                    save.tensor.storage.saves.remove(save)
                    node.keeps_more = True


@native("intrinsic.checkpointed")
def _checkpointed(vm: Recorder, args: Args, keywords: Keywords) -> Value:
    """A checkpoint saves its inputs and computes all else again, so no op inside it has saved what it returns."""
    start, returned, *arguments = args
    inputs = [
        found for value in arguments if not isinstance(value, Seq) for found in graph.tensors_in(vm, value, False)
    ]
    given = {tensor.storage for _, tensor in inputs}

    def apart(value: Value) -> Value:
        if isinstance(value, Seq) and value.kind == "tuple":
            return replace(value, items=[vm.spread(item, apart) for item in value.items])
        inner = graph.node_of(vm, value) if isinstance(value, Tensor) and value.storage not in given else None
        if not isinstance(value, Tensor) or inner is None:
            return value
        _forget_weights(inner, constant(start))
        result = graph.copy(vm, value, inner.name or "?")
        for guard, tensor in inputs if result.node else ():
            assert result.node is not None
            graph.save(vm, result.node, "custom", "input", tensor, guard)
        return result

    return vm.spread(returned, apart)
