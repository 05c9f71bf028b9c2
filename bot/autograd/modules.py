"""`nn.Module`: calling one, walking its tree, and the wrappers and copies made of it."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import replace
from typing import Final

from bot import limits
from bot.autograd import graph, precision, restrictions, tensors, writes
from bot.autograd.events import Forward, Tensor
from bot.autograd.libraries import callbacks
from bot.autograd.recorder import Recorder, native
from bot.engine import containers, costs, objects
from bot.engine.guards import ALWAYS, Guard
from bot.engine.natives import argument
from bot.engine.values import (
    NONE,
    Args,
    Bound,
    Choice,
    Const,
    Dict,
    Function,
    Instance,
    Keywords,
    Maybe,
    Seq,
    Unknown,
    Value,
    constant,
    number,
)

_DDP_KEEPS_VERSIONS_SINCE: Final = (2, 12)
_Member = tuple[Guard, str | None, Value]  # present under this guard, with this dotted name


def is_module(value: Value) -> bool:
    if not isinstance(value, Instance):
        return False
    return "Module" in value.cls.lineage or (value.cls.has_unseen_base and "forward" in value.cls.members)


@native("intrinsic.call_module")
def call_module(vm: Recorder, args: Args, keywords: Keywords) -> Value:
    module = args[0]
    forward = objects.find_attribute(vm, module, "forward") or containers.stand_in(vm, module, "forward")
    if vm.frame.fixed_site is not None:
        return callbacks.call_with_hooks(vm, module, forward, args[1:], keywords)
    if not vm.recording and vm.steps > limits.VALIDATION_STEPS and not (vm.has_live_graph or vm.is_at_stake(args[1:])):
        return restrictions.unknown_result(vm)  # validation: it saves nothing, and there is nothing for it to spoil
    vm.record.changes += 1
    event = Forward(module, (*args[1:], *keywords.values()), vm.site(), vm.tick())
    vm.trace.forwards.append(event)
    event.result = callbacks.call_with_hooks(vm, module, forward, args[1:], keywords)
    event.end = vm.tick()
    return event.result


def run_layers(vm: Recorder, layers: Seq, value: Value) -> Value:
    for layer in list(layers.items):
        given = value
        if isinstance(layer, Maybe):
            inner = layer.value
            value = vm.branch(layer.guard, lambda: vm.call(inner, [given], {}), lambda: given)  # noqa: B023
        else:
            value = vm.call(layer, [given], {})
    return value


def _members(vm: Recorder, module: Instance) -> Iterator[_Member]:
    pairs: list[tuple[Hashable, Value]] = list(module.members.items())
    if isinstance(module.contents, Seq):
        pairs += enumerate(module.contents.items)
    elif module.contents is not None:
        pairs += module.contents.items.items()
    for key, value in pairs:
        if type(value) is Const or type(value) is Seq:
            continue
        if type(value) is Tensor:
            yield ALWAYS, str(key) if isinstance(key, str | int) else None, value
            continue
        outer, value = (value.guard, value.value) if isinstance(value, Maybe) else (ALWAYS, value)
        name = str(key) if isinstance(key, str | int) else None
        for guard, option in vm.options(value):
            # An unknown attribute of one of torch's own layers is a size, not a submodule.
            is_setting = module.cls.module.is_summary and module.contents is None and key != "module"
            if isinstance(option, Tensor) or is_module(option) or (isinstance(option, Unknown) and not is_setting):
                yield vm.guards.both(outer, guard), name, option


def walk(vm: Recorder, module: Value, deep: bool = True) -> list[_Member]:
    """The module, then the tensors and modules inside it."""
    found: dict[Value, _Member] = {}

    def visit(guard: Guard, name: str | None, value: Value, descend: bool) -> None:
        if value in found:
            found[value] = (vm.guards.either(found[value][0], guard), found[value][1], value)
            return
        found[value] = (guard, name, value)
        if descend and isinstance(value, Instance):
            for inner, part, member in _members(vm, value):
                dotted = None if name is None or part is None else f"{name}.{part}" if name else part
                visit(vm.guards.both(guard, inner), dotted, member, deep)

    visit(ALWAYS, "", module, True)
    vm.spend(len(found) >> 1)
    return list(found.values())


def _listing(vm: Recorder, members: list[_Member], named: bool) -> Seq:
    items: list[Value] = []
    for guard, name, value in members:
        item = Seq([number() if name is None else Const(name), value], "tuple") if named else value
        if vm.guards.both(guard, vm.path):
            items.append(item if vm.guards.implies(vm.path, guard) else Maybe(guard, item))
    return Seq(items, "members", birth=vm.path)


def _state(vm: Recorder, module: Value, role: str, deep: bool = True) -> list[_Member]:
    members: list[_Member] = []
    for guard, name, value in walk(vm, module, deep):
        if isinstance(value, Unknown) and role == "parameter" and not value.plain and not value.is_foreign:
            members.append((guard, None, graph.weight_of(vm, value)))
        elif isinstance(value, Tensor) and value.storage.role == role and value.base is None:
            members.append((guard, name, value))
    return members


@native("intrinsic.members")
def _list_members(vm: Recorder, args: Args, keywords: Keywords) -> Value:
    module, what, named = args[0], constant(args[1]), constant(args[2])
    if what in ("parameter", "buffer"):
        return _listing(vm, _state(vm, module, what, constant(argument(args, {}, 3), True)), named)
    members = walk(vm, module, deep=what == "modules")[what == "children" :]
    return _listing(vm, [member for member in members if isinstance(member[2], Instance)], named)


@native("intrinsic.run_layers")
def _run_sequential(vm: Recorder, args: Args, keywords: Keywords) -> Value:
    module = args[0]
    assert isinstance(module, Instance) and isinstance(module.contents, Seq)
    # Layers that a subclass assigns as attributes come first, as they are in `__init__` order there.
    added = {item.value if isinstance(item, Maybe) else item for item in module.contents.items}
    own = [m for m in module.members.values() if is_module(m) and m not in added]
    return run_layers(vm, Seq([*own, *module.contents.items]), argument(args, keywords, 1, "input"))


@native("intrinsic.set_mode")
def _set_mode(vm: Recorder, args: Args, keywords: Keywords) -> Value:
    mode = Const(args[1].value, costs.OVERRIDE) if isinstance(args[1], Const) else args[1]
    mode = vm.stand_ins.setdefault(("training", mode.value), mode) if isinstance(mode, Const) else mode
    for _, _, module in walk(vm, args[0]):
        if isinstance(module, Instance) and ("training" in module.members or not constant(mode)):
            module.members.setdefault(
                "training", vm.stand_ins.setdefault(("training", True), Const(True, costs.OVERRIDE))
            )
            vm.store(module.members, "training", mode, module.birth)
    return args[0]


@native("intrinsic.cast_state")
def _cast_state(vm: Recorder, args: Args, keywords: Keywords) -> Value:
    module, *given = args
    wanted = next(filter(None, (tensors.precision_in(vm, one) for one in (*given, keywords.get("dtype")))), None)
    if wanted and (wanted != precision.DEFAULT or vm.trace.has_other_precision):
        is_certain = isinstance(module, Instance) and vm.path == module.birth
        for _, _, tensor in walk(vm, module):
            if isinstance(tensor, Tensor) and tensor.storage.is_state:
                graph.with_precision(vm, tensor, wanted if is_certain else wanted | tensor.storage.precision)
    return module


@native("intrinsic.in_training")
def _in_training(vm: Recorder, args: Args, keywords: Keywords) -> Value:
    return vm.stand_ins.setdefault(("training", True), Const(True, costs.OVERRIDE))


@native("intrinsic.blames_state")
def _blames_state(vm: Recorder, args: Args, keywords: Keywords) -> Value:
    return Const(vm.context.blames_state)


@native("intrinsic.overwrite_state")
def _load_state(vm: Recorder, args: Args, keywords: Keywords) -> Value:
    vm.trace.targets.setdefault(vm.site().node, set()).add("state" if vm.trace.forwards else "setup")
    for guard, _, tensor in walk(vm, args[0]) if vm.trace.forwards or vm.has_live_graph else ():
        if isinstance(tensor, Tensor) and tensor.storage.is_state and tensor.storage.saves:
            writes.bump(vm, tensor, "copy_", "method", guard)
    return NONE


@native("intrinsic.state_dict")
def _state_dict(vm: Recorder, args: Args, keywords: Keywords) -> Value:
    """Its tensors share memory and version counters with the model. Until a forward, that cannot matter."""
    if not vm.trace.forwards:
        return Unknown()
    if (key := (args[0], "state_dict")) not in vm.stand_ins:
        state = [(name, one) for _, name, one in walk(vm, args[0]) if isinstance(one, Tensor) and one.storage.is_state]
        vm.stand_ins[key] = Dict(
            {name or number(): graph.view(vm, one, "detach", None, one.shape, True) for name, one in state}
        )
    aliases = vm.stand_ins[key]
    assert isinstance(aliases, Dict)
    return Dict(dict(aliases.items), False, vm.path)


@native("intrinsic.swap_state")
def _swap_state(vm: Recorder, args: Args, keywords: Keywords) -> Value:
    """Puts tensors in place of the parameters of their dotted names, and returns those."""
    given, own = vm.likeliest(args[1]), vm.new_dict()
    owners = {name: module for _, name, module in walk(vm, args[0]) if isinstance(module, Instance)}
    for part in given.items if isinstance(given, Seq) else [given]:
        mapping = containers.as_mapping(part)
        for dotted, tensor in containers.entries(vm, mapping) if mapping else ():
            path, _, name = str(dotted).rpartition(".")
            if path in owners and name in owners[path].members:
                own.items[dotted], owners[path].members[name] = owners[path].members[name], tensor
    return own


@native("intrinsic.broadcast_buffers")
def _broadcast(vm: Recorder, args: Args, keywords: Keywords) -> Value:
    versions = frozenset(version for version in vm.trace.versions if version < _DDP_KEEPS_VERSIONS_SINCE)
    if (wrapper := vm.library_object()) is not None:
        vm.trace.targets.setdefault(wrapper.site.node, set()).add("state")
    for guard, _, tensor in _state(vm, args[0], "buffer") if versions else ():
        if isinstance(tensor, Tensor) and tensor.storage.saves:
            writes.bump(vm, tensor, "broadcast", "broadcast", guard).versions = versions
    return NONE


@native("copy.deepcopy")
def _deep_copy(vm: Recorder, args: Args, keywords: Keywords) -> Value:
    copies: dict[Value, Value] = {}

    def of(value: Value) -> Value:
        if value in copies or isinstance(value, Const):
            return copies.get(value, value)
        vm.spend(1)
        if isinstance(value, Tensor):
            is_leaf = value.node is not None and value.node.leaf is not None
            copies[value] = graph.leaf(vm, value.shape) if is_leaf else graph.fresh(vm, value.shape, None, value.dtype)
            value_copy = copies[value]
            assert isinstance(value_copy, Tensor)
            value_copy.storage.role, value_copy.storage.precision = value.storage.role, value.storage.precision
            value_copy.requires_grad = value.requires_grad if is_leaf else value_copy.requires_grad
        elif isinstance(value, Instance):
            instance = copies[value] = replace(value, members={}, birth=vm.path)
            instance.members.update({key: of(member) for key, member in value.members.items()})
            contents = value.contents and of(value.contents)
            if isinstance(contents, Dict) and value.contents and value.contents.items is value.members:
                contents.items = instance.members
            instance.contents = contents if isinstance(contents, Seq | Dict) else None
        elif isinstance(value, Seq):
            sequence = copies[value] = replace(value, items=[], birth=vm.path, depth=len(vm.loops))
            sequence.items += map(of, value.items)
        elif isinstance(value, Dict):
            mapping = copies[value] = replace(value, items={}, birth=vm.path)
            mapping.items.update({key: of(item) for key, item in value.items.items()})
        elif isinstance(value, Choice):
            return Choice([(guard, of(option)) for guard, option in value.options])
        elif isinstance(value, Maybe):
            return Maybe(value.guard, of(value.value))
        elif isinstance(value, Unknown) and not value.plain and not value.members:
            copies[value] = Unknown(value.name)
        return copies.get(value, value)

    return of(argument(args, keywords, 0))


@native("copy.copy")
def _shallow_copy(vm: Recorder, args: Args, keywords: Keywords) -> Value:
    value = argument(args, keywords, 0)
    if isinstance(value, Seq | Dict):
        return vm.call_method(value, "copy", [])
    return replace(value, members=dict(value.members)) if isinstance(value, Instance) and not value.contents else value


@native("intrinsic.mentions")
def _mentions(vm: Recorder, args: Args, keywords: Keywords) -> Value:
    """Whether a function's source has one of the words. It spares running weight initialisers on every layer."""
    function = args[0].function if isinstance(args[0], Bound) else args[0]
    if not isinstance(function, Function):
        return Const(False)
    return Const(any(constant(word) in vm.source_of(function) for word in args[1:]))
