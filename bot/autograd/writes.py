"""In-place writes: they advance a storage's version counter, and spoil what was saved from it."""

from __future__ import annotations

from dataclasses import replace

from bot.autograd import graph, restrictions
from bot.autograd.events import Attempt, Form, Node, Target, Tensor, Write
from bot.autograd.graph import Operands
from bot.autograd.ops import Op
from bot.autograd.recorder import Recorder
from bot.autograd.shapes import Shape
from bot.engine.guards import ALWAYS, Guard
from bot.engine.sites import Site
from bot.engine.values import Choice, Instance, Unknown, Value


def bump(vm: Recorder, tensor: Tensor, op: str, form: Form, guard: Guard = ALWAYS) -> Write:
    storage, holder = tensor.storage, vm.library_object()
    write = Write(op, form, tensor, vm.site(), vm.guards.both(vm.path, guard), vm.trace.versions, vm.tick())
    note_target(vm, tensor, holder)
    if holder is not None:
        write.module, write.constructed = holder, holder.site
    # For a parameter or buffer only the writes after a save are evidence.
    if storage.saves or not storage.is_state:
        storage.writes.append(write)
        vm.trace.writes.append(write)
        vm.trace.spoiled.update(dict.fromkeys(storage.saves[-64:]))
    return write


def write_in_place(
    vm: Recorder,
    op: Op,
    target: Tensor,
    operands: Operands,
    form: Form,
    flag: Site | None = None,
    shape: Shape | None = None,
    part: Tensor | None = None,
) -> Tensor:
    """Returns a new `Tensor` for the same memory, so that older ones stand for the aliases."""
    first = op.operands[0]
    before = graph.node_of(vm, target)
    node, needs_grad = graph.record(vm, op, operands | {first: [(ALWAYS, target)]})
    write = bump(vm, target, op.name, form)
    write.flag, write.node = flag, node
    if flag is not None:
        vm.trace.targets.setdefault(flag.node, set()).add(_kind_of(vm, target))
    write.operands = tuple(tensor for name, found in operands.items() if name != first for _, tensor in found)
    sources = [edge for edge in node.parents if edge[1] is not before] if node else []
    own = stepping(vm) if target.storage.role == "parameter" else None
    # Torch refuses a recorded write where it stands, and not at the `step()` that it is put down to below.
    note_attempt(
        vm, replace(write) if own and node else write, vm.recording, before is not None, sources, part or target
    )
    if node is not None and (target.base is not None or op.name == "index_put_" or "CopySlices" in str(node.name)):
        node.keeps_more = True  # its indices, or the whole of the node that a write to a view is wrapped in
    storage = target.storage
    if own:
        write.op, write.form, (write.module, write.site) = "step", "step", own
    if shape is not None:
        target.shape = shape
    if node is not None and not target.detached:
        if target.base is not None and storage.root is not None:
            node.parents += graph.edges(vm, [(ALWAYS, storage.root)])
        storage.last_tracked = write
    if storage.role == "parameter":
        return target
    current = node or graph.node_of(vm, target)
    result = replace(target, node=current, requires_grad=ALWAYS if current else 0, order=vm.tick())
    if node is not None:
        graph.save_operands(vm, node, op, {"result": [(ALWAYS, result)]}, needs_grad)
    return result


def note_attempt(
    vm: Recorder, write: Write, is_recording: bool, needs_grad: bool, sources: list[tuple[Guard, Node]], part: Tensor
) -> None:
    whole = restrictions.whole_of(write.tensor)
    leaf = whole if whole.node is not None and whole.node.leaf is not None else None
    needs_grad |= write.tensor.restriction is not None and graph.node_of(vm, whole) is not None
    vm.trace.attempts.append(
        Attempt(write, is_recording, bool(vm.region), leaf, whole.node, whole.requires_grad, needs_grad, sources, part)
    )


def stepping(vm: Recorder) -> tuple[Instance, Site] | None:
    """If the `step` of the repository's own optimizer is running: that optimizer, and the line that called it."""
    found, frame = None, vm.frame
    while frame.parent is not None:
        owner, caller = frame.receiver, frame.call.caller
        is_step = frame.fixed_site is None and frame.call.function.endswith(".step")
        if is_step and caller is not None and isinstance(owner, Instance) and "Optimizer" in owner.cls.lineage:
            found = owner, caller
        frame = frame.parent
    return found


def is_result_of_write(vm: Recorder, old: Value, new: Value) -> bool:
    def storages(value: Value) -> set[object]:
        options = value.options if isinstance(value, Choice) else [(ALWAYS, value)]
        tensors = (option.foreign if isinstance(option, Unknown) else option for _, option in options)
        return {tensor.storage for tensor in tensors if isinstance(tensor, Tensor)}

    return new is not old and bool(storages(old) & storages(new))


def _is_in_constructor(site: Site) -> bool:
    return any(one.call.function.endswith(".__init__") for one in site.stack())


def _kind_of(vm: Recorder, target: Value) -> Target:
    kind: Target
    if isinstance(target, Unknown) and not target.plain:
        kind = "given" if target.is_given else "unseen"
    elif not isinstance(target, Tensor):
        return "plain"
    elif (storage := target.storage).is_uncounted:
        return "uncounted"
    elif storage.is_state or (storage.root and _is_in_constructor(storage.root.site)):
        kind = "state"
    else:
        kind = "given" if storage.role == "argument" else "own" if storage.role == "result" else "unseen"
    return "setup" if kind != "own" and not vm.trace.forwards and _is_in_constructor(vm.site()) else kind


def note_target(vm: Recorder, target: Value, writer: Instance | None = None) -> None:
    """A write that spoils nothing is still accounted for, where it stands and where its `writer` was made."""
    kind = _kind_of(vm, target)
    for site in (vm.site(), *([writer.site] if writer else ())):
        vm.trace.targets.setdefault(site.node, set()).add(kind)
