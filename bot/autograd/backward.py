"""`backward()`: finds the saves that it reaches, and gives the leaves their gradients."""

from __future__ import annotations

from bot import limits
from bot.autograd import graph
from bot.autograd.events import Backward, Node
from bot.autograd.recorder import Recorder, native
from bot.engine import containers, operators
from bot.engine.guards import ALWAYS, Guard
from bot.engine.natives import argument
from bot.engine.values import FALSE, NONE, Args, Const, Keywords, Seq, Unknown, Value


def _reach(vm: Recorder, roots: list[tuple[Guard, Node]]) -> dict[Node, float]:
    """Each node that the roots depend on, with the dearest assumption on the cheapest way there."""
    guards, path = vm.guards, vm.path
    base = guards.cost(path)
    reached: dict[Node, float] = {}
    pending = [(roots, 0.0)]
    while pending:
        parents, so_far = pending.pop()
        for guard, node in parents:
            cost = so_far if guard == ALWAYS else max(so_far, guards.cost(guards.both(guard, path)) - base)
            if cost < reached.get(node, 1e9) - 0.1:
                reached[node] = cost
                pending.append((node.parents, cost))
    vm.spend(len(reached) >> 3)
    return reached


def _leading_to(reached: dict[Node, float], targets: set[Node]) -> dict[Node, float]:
    """With `inputs`, autograd runs only the nodes between the roots and those inputs."""
    needed: set[Node] = set()
    for node in sorted(reached, key=lambda node: node.order):
        if any(parent in needed or parent in targets for _, parent in node.parents) or (node.leaf and node in targets):
            needed.add(node)
    return {node: cost for node, cost in reached.items() if node in needed}


def run(vm: Recorder, outputs: Value, retains: bool, inputs: Value = NONE, accumulates: bool = True) -> Backward:
    vm.observe([outputs])
    roots = graph.edges(vm, graph.carried_by(vm, outputs))
    event = Backward(vm.site(), roots, vm.path, vm.tick(), retains)
    event.reaching = vm.frame.statement_path
    reached = _reach(vm, roots)
    if not isinstance(inputs, Const):
        reached = _leading_to(reached, {node for _, node in graph.edges(vm, graph.tensors_in(vm, inputs))})
    spoiled, guards = vm.trace.spoiled, vm.guards
    has_custom = any(node.on_backward for node in reached)
    for node, cost in sorted(reached.items(), key=lambda pair: -pair[0].order) if has_custom else reached.items():
        if has_custom:  # torch runs the latest node first, and each unpacks its saves when its turn comes
            event.unpacked_at[node] = vm.tick()
        if node.leaf is not None and accumulates:
            node.leaf.has_grad = True
            event.parameters.add(node.leaf)
        if node.saves:
            is_freed = bool(node.freed) and guards.implies(vm.path, node.freed)
            event.meets_freed |= is_freed
            event.spoiled += [(save, cost, is_freed) for save in node.saves if save in spoiled]
            node.first_backward = node.first_backward or event
            if not retains and not guards.is_intricate(node.freed):
                node.freed = guards.either(node.freed, vm.path)
        if node.saves or node.keeps_more:
            if node.freed_by:
                event.revisits.append(node)
            if not retains and len(node.freed_by) < limits.FREERS:
                node.freed_by += (event,)
        if node.on_backward is not None:
            node.on_backward()
    vm.trace.backwards.append(event)
    vm.has_live_graph = retains
    return event


def _retains(vm: Recorder, args: Args, keywords: Keywords, position: int) -> bool:
    flags = (
        argument(args, keywords, position, "retain_graph", FALSE),
        argument(args, keywords, position + 1, "create_graph", FALSE),
        keywords.get("retain_variables", FALSE),
    )
    return any(vm.guards.both(operators.truth(vm, flag), vm.path) for flag in flags)


@native("torch.autograd.backward")
def backward(vm: Recorder, args: Args, keywords: Keywords) -> Value:
    run(vm, argument(args, keywords, 0, "tensors"), _retains(vm, args, keywords, 2), keywords.get("inputs", NONE))
    return NONE


@native("torch.autograd.grad")
def _grad(vm: Recorder, args: Args, keywords: Keywords) -> Value:
    outputs, inputs = argument(args, keywords, 0, "outputs"), argument(args, keywords, 1, "inputs")
    event = run(vm, outputs, _retains(vm, args, keywords, 3), inputs, accumulates=False)
    creates_graph = vm.guards.both(operators.truth(vm, argument(args, keywords, 4, "create_graph", FALSE)), vm.path)
    node = graph.add_node(vm, "?", event.roots) if creates_graph else None
    if isinstance(inputs, Unknown) and not inputs.is_foreign:
        return Unknown(source=node)
    wanted = containers.present(vm, inputs) if isinstance(inputs, Seq) else [inputs]
    gradients: list[Value] = [graph.fresh(vm, getattr(one, "shape", (-1,)), node) for one in wanted]
    return Seq(gradients, "tuple", not isinstance(inputs, Seq) or inputs.exact)
