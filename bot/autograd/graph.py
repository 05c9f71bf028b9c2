"""Builds the backward graph: nodes, and the tensors that they save."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache

from bot.autograd import guesses, observers, restrictions, shapes
from bot.autograd.events import Node, Role, Save, Storage, Tensor, Use
from bot.autograd.ops import Op, lookup
from bot.autograd.ops.hidden import KEEP_MORE
from bot.autograd.precision import DEFAULT, Precision
from bot.autograd.recorder import Recorder
from bot.autograd.shapes import Shape
from bot.engine import costs
from bot.engine.guards import ALWAYS, NEVER, Guard
from bot.engine.values import Choice, Dict, Instance, Maybe, Seq, Unknown, Value
from bot.model.versions import CURRENT_TORCH, Version, Versions

Operand = list[tuple[Guard, Tensor]]
Operands = dict[str, Operand]
_SaveRule = tuple[str, frozenset[str], str | None, Versions]  # operand, causes, inner view, where it holds


def op_named(vm: Recorder, name: str) -> Op | None:
    return lookup(name, vm.context.versions[0], vm.context.device)


@lru_cache(maxsize=4096)
def _save_rules(name: str, versions: tuple[Version, ...], device: str | None) -> list[_SaveRule]:
    holds: dict[tuple[str, frozenset[str], str | None], set[Version]] = {}
    for version in versions:
        if op := lookup(name, version, device):
            for operand, causes in op.saves.items():
                holds.setdefault((operand, causes, op.saved_as.get(operand)), set()).add(version)
    return [(*rule, frozenset(where)) for rule, where in holds.items()]


@lru_cache(maxsize=4096)
def _saved_since(name: str, version: Version, device: str | None) -> tuple[str, ...]:
    """The operands that current torch saves in more cases than that version does."""
    old, new = lookup(name, version, device), lookup(name, CURRENT_TORCH, device)
    return (
        tuple(one for one, causes in new.saves.items() if causes - old.saves.get(one, frozenset()))
        if old and new
        else ()
    )


def fresh(
    vm: Recorder, shape: Shape, node: Node | None = None, dtype: str | None = None, role: Role = "result"
) -> Tensor:
    storage = Storage(role, 0 if role == "result" else None, shape)
    if vm.region is not None and role in ("result", "parameter"):
        storage.inference = vm.region
    storage.root = Tensor(storage, node, ALWAYS if node else NEVER, shape, dtype, vm.site(), vm.tick())
    return storage.root


def leaf(vm: Recorder, shape: Shape, role: Role = "parameter") -> Tensor:
    tensor = fresh(vm, shape, role=role)
    vm.trace.has_parameters = True
    make_leaf(tensor)
    return tensor


def make_leaf(tensor: Tensor) -> None:
    tensor.node = tensor.node or Node(None, [], tensor.site, tensor.order, tensor.storage)
    tensor.requires_grad = ALWAYS


def as_tensor(vm: Recorder, unknown: Unknown) -> Tensor:
    tensor: Tensor | None = unknown.foreign
    if tensor is None:
        role: Role = "argument" if unknown.is_given else "unseen" if unknown.source else "data"
        tensor = unknown.foreign = fresh(vm, shapes.ANY, unknown.source, role=role)
        if vm.inferred:
            tensor.storage.inference = restrictions.inference_behind(vm, unknown)
        if unknown.parent is not None and (whole := vm.consumers.get(unknown.parent)) is not None:
            save(vm, whole.node, "unseen", "input", tensor, whole.guard)
        elif unknown.source is not None and unknown.source.maybe_saved:
            save(vm, unknown.source, "unseen", "result", tensor, unknown.source.maybe_saved, unknown.source.order)
    return tensor


def weight_of(vm: Recorder, unknown: Unknown) -> Tensor:
    if unknown not in vm.weights:
        vm.weights[unknown] = leaf(vm, shapes.ANY)
        vm.weights[unknown].storage.owner = unknown.name
    return vm.weights[unknown]


def tensors_in(vm: Recorder, value: Value | None, sure: bool = True, guard: Guard = ALWAYS) -> Operand:
    """The tensors that an argument can hold. `sure`: the op accepts nothing else, so an unknown is one."""
    if type(value) is Tensor:
        return [(guard, value)]
    if type(value) is Unknown:
        if value.plain:
            return []
        value.is_foreign |= sure
        return [(guard, as_tensor(vm, value))]
    if type(value) is Choice:
        parts = vm.options(value)
    elif type(value) is Seq:
        parts = [(item.guard, item.value) if type(item) is Maybe else (ALWAYS, item) for item in value.items]
    else:
        return []
    both = vm.guards.both
    live = [(both(guard, inner), part) for inner, part in parts if both(inner, vm.path) and part is not value]
    return [found for inner, part in live for found in tensors_in(vm, part, sure, inner)]


def carried_by(vm: Recorder, value: Value, depth: int = 3) -> Operand:
    """The known tensors anywhere inside a value, without taking unknowns for tensors."""
    if isinstance(value, Tensor):
        return [(ALWAYS, value)]
    if isinstance(value, Unknown):
        own = [(ALWAYS, as_tensor(vm, value))] if value.source or value.foreign else []
        parts = [(ALWAYS, member) for member in (value.members or {}).values()] if depth > 0 else []
        return own + [found for _, part in parts for found in carried_by(vm, part, depth - 2)]
    if isinstance(value, Choice):
        parts = vm.options(value)
    elif isinstance(value, Maybe):
        parts = [(value.guard, value.value)]
    elif isinstance(value, Seq | Dict) and depth > 0:
        parts = [(ALWAYS, item) for item in (value.items if isinstance(value, Seq) else value.items.values())]
        depth -= 1
    elif isinstance(value, Instance) and "Distribution" in value.cls.lineage and depth > 0:
        parts = [(ALWAYS, member) for member in value.members.values()]
        depth -= 1
    else:
        return []
    both = vm.guards.both
    return [(both(outer, inner), tensor) for outer, part in parts for inner, tensor in carried_by(vm, part, depth)]


def node_of(vm: Recorder, tensor: Tensor) -> Node | None:
    """The node that a gradient for this tensor flows into, if it needs one."""
    write = tensor.storage.last_tracked
    if write is not None and write.order > tensor.order and not tensor.detached:
        return write.node
    grad = tensor.requires_grad
    return tensor.node if grad == ALWAYS or (grad and vm.guards.both(grad, vm.path)) else None


def edges(vm: Recorder, operand: Operand) -> list[tuple[Guard, Node]]:
    return [(guard, node) for guard, tensor in operand if (node := node_of(vm, tensor))]


def add_node(vm: Recorder, name: str | None, parents: list[tuple[Guard, Node]]) -> Node | None:
    if not parents or not vm.recording:
        return None
    vm.record.changes += 1
    if name != "?":
        vm.idle_since = None
    return Node(name, parents, vm.site(), vm.tick())


def record(vm: Recorder, op: Op, operands: Operands) -> tuple[Node | None, frozenset[str]]:
    """Add the op's node and save its inputs. Also returns the operands that need a gradient."""
    parents: list[tuple[Guard, Node]] = []
    needing = []
    for name, operand in operands.items():
        for guard, tensor in operand:
            if tensor.storage.writes:
                observers.observe(vm, tensor, guard)
        if vm.recording and name in op.differentiable and (found := edges(vm, operand)):
            parents += found
            needing.append(name)
            for guard, tensor in operand:
                if tensor.restriction is not None:
                    restrictions.note_read(vm, tensor, guard)
    node, needs_grad = add_node(vm, op.node, parents) if op.node else None, frozenset(needing)
    if node is not None:
        node.keeps_more = op.name in KEEP_MORE
        save_operands(vm, node, op, operands, needs_grad)
    return node, needs_grad


def save_operands(vm: Recorder, node: Node, op: Op, operands: Operands, needs_grad: frozenset[str]) -> None:
    for name in _saved_since(op.name, vm.context.versions[0], vm.context.device):
        vm.trace.newer_saves += [(tensor.storage, vm.order) for _, tensor in operands.get(name, ())]
    for name, causes, inner_view, versions in _save_rules(op.name, vm.context.versions, vm.context.device):
        if name in operands and not causes.isdisjoint(needs_grad):
            for guard, tensor in operands[name]:
                if op.name == "linear" and inner_view == "flattened" and _flattening_copies(tensor):
                    guard = vm.guards.both(guard, vm.assume(costs.GUESS, guesses.SHARED_MEMORY))
                entry = save(vm, node, op.name, name, tensor, guard)
                entry.inner_view, entry.needs_grad, entry.versions = inner_view, needs_grad, versions


def _flattening_copies(tensor: Tensor) -> bool:
    """The leading dimensions of a permuted batch merge without a copy only if one of them is 1."""
    is_permuted = tensor.view_op in ("transpose", "permute") and tensor.base is not None and tensor.base.contiguous
    return is_permuted and (shapes.rank(tensor.shape) or 0) > 2 and 1 not in tensor.shape


def save(
    vm: Recorder, node: Node, op: str, operand: str, tensor: Tensor, guard: Guard = ALWAYS, order: int = 0
) -> Save:
    """With an `order`, the save is made up for: it happened then, before the current path began."""
    producer = node_of(vm, tensor)
    entry = Save(
        node,
        op,
        operand,
        tensor,
        tensor.shape,
        producer.name if producer else None,
        guard if order else vm.guards.both(guard, vm.path),
        vm.trace.versions,
        order or vm.tick(),
    )
    vm.has_live_graph |= not order
    if tensor.storage.inference is not None and vm.region is None:
        vm.trace.uses.append(Use("save", tensor, node.site, entry.guard, entry.order))
    node.saves.append(entry)
    tensor.storage.saves.append(entry)
    return entry


def view(vm: Recorder, base: Tensor, op: str, node_name: str | None, shape: Shape, contiguous: bool) -> Tensor:
    if base.storage.writes:
        observers.observe(vm, base)
    parent = node_of(vm, base) if node_name else None
    node = add_node(vm, node_name, [(ALWAYS, parent)] if parent else [])
    result = Tensor(base.storage, node, ALWAYS if node else NEVER, shape, base.dtype, vm.site(), vm.tick(), base, op)
    result.contiguous, result.detached = contiguous and base.contiguous, base.detached or node_name is None
    if node_name is not None:
        restrictions.pass_on(vm, base, result)
    return result


def copy(vm: Recorder, source: Tensor, node_name: str | None, dtype: str | None = None) -> Tensor:
    observers.observe(vm, source)
    node = add_node(vm, node_name, edges(vm, [(ALWAYS, source)])) if node_name else None
    return with_precision(vm, fresh(vm, source.shape, node, dtype or source.dtype), source.storage.precision)


def with_precision(vm: Recorder, tensor: Tensor, given: Precision) -> Tensor:
    tensor.storage.precision = given
    vm.trace.has_other_precision |= given != DEFAULT
    return tensor


def observe_all(vm: Recorder, values: Iterable[Value]) -> None:
    for value in values:
        for guard, tensor in carried_by(vm, value):
            observers.observe(vm, tensor, guard)
