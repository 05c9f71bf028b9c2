"""Attributes of instances, classes and modules."""

from __future__ import annotations

from collections.abc import Hashable
from fnmatch import fnmatchcase
from typing import Final

from bot.analysis.autograd import tensors, unseen
from bot.analysis.machine import Machine, MissingAttribute
from bot.analysis.natives import NATIVES
from bot.analysis.python import calls, containers, imports, methods, strings
from bot.analysis.values import (
    Bound,
    Choice,
    Class,
    Const,
    Dict,
    External,
    Function,
    Instance,
    Lazy,
    Members,
    Native,
    PyModule,
    Seq,
    Super,
    Tensor,
    Unknown,
    Value,
)

_INERT_BASES: Final = frozenset({"object", "ABC", "Generic", "Protocol", "NamedTuple", "Enum", "list", "dict"})
_CONTAINER_BASES: Final = {"OrderedDict": "dict", "defaultdict": "dict", "Dict": "dict", "UserDict": "dict"}


def linearise(cls: Class) -> list[Class]:
    if cls.mro is None:
        cls.mro = [cls]
        order: list[Class] = []
        lineage = {cls.name} if cls.module.is_summary else set()
        try:
            bases = cls.bases.force()
        except BaseException:
            cls.mro = None
            raise
        for base in bases.items if isinstance(bases, Seq) else ():
            if isinstance(base, Choice):
                base = base.options[0][1]
            if isinstance(base, Class):
                order += [parent for parent in linearise(base) if parent is not cls]
                lineage |= base.lineage
                cls.has_unseen_base |= base.has_unseen_base
            else:
                name = getattr(base, "name", "").rpartition(".")[2]
                name = _CONTAINER_BASES.get(name, name)
                lineage.add(name)
                cls.has_unseen_base |= name not in _INERT_BASES
        # Keeping each class's last occurrence agrees with C3 on the diamonds that occur in practice.
        cls.mro = [cls, *reversed(dict.fromkeys(reversed(order)))]
        cls.lineage = frozenset(lineage)
    return cls.mro


def class_member(cls: Class, name: Hashable, after: Class | None = None) -> Value | None:
    order = cls.mro or linearise(cls)
    if after is not None:
        order = order[order.index(after) + 1 :] if after in order else linearise(after)[1:]
    for base in order:
        if (value := base.members.get(name)) is not None:
            return value.force() if type(value) is Lazy else value
    return None


def _bound(vm: Machine, member: Value, receiver: Value) -> Value:
    is_instance = type(receiver) is Instance
    if type(member) is Function:
        if member.binding == "method":
            return Bound(member, [receiver]) if is_instance else member
        if member.binding == "property" and is_instance:
            return calls.run_function(vm, member, [receiver], {})
        if member.binding == "class":
            return Bound(member, [receiver.cls if isinstance(receiver, Instance) else receiver])
    elif type(member) is Native and is_instance and member.name.startswith("intrinsic."):
        return Bound(member, [receiver])
    return member


def _stored(vm: Machine, members: Members, name: str) -> Value | None:
    value = members.get(name)
    return vm.narrow(value) if type(value) is Choice else value


def find_attribute(vm: Machine, holder: Value, name: str) -> Value | None:
    """The attribute, if we know that it exists."""
    if type(holder) is Instance:
        if name in holder.members and (value := _stored(vm, holder.members, name)) is not None:
            return value
        if (member := class_member(holder.cls, name)) is not None:
            return _bound(vm, member, holder)
        if name == "get" and not holder.cls.lineage.isdisjoint(("Mapping", "MutableMapping")):
            return Native(lambda vm, args, keywords: containers.get_item(vm, holder, args[0]))
        if name == "__getattr__" and "Module" in holder.cls.lineage:
            return Bound(NATIVES["getattr"], [holder])
        if name == "__class__":
            return holder.cls
        if name == "__dict__":
            return Dict(holder.members, birth=holder.birth)
        return find_attribute(vm, holder.contents, name) if holder.contents else None
    if type(holder) is External:
        return imports.external(vm, f"{holder.name}.{name}")
    if type(holder) is Tensor:
        return tensors.attribute(vm, holder, name)
    if type(holder) is PyModule:
        found = Dict(holder.scope.names, False, module=holder) if name == "__dict__" else None
        found_ = found or imports.module_member(vm, holder, name)
        return vm.narrow(found_) if type(found_) is Choice else found_
    if type(holder) is Super:
        return _inherited(vm, holder, name)
    if type(holder) is Class:
        member = Const(holder.name) if name == "__name__" else class_member(holder, name)
        return member and _bound(vm, member, holder)
    if type(holder) is Dict:
        if name == "__dict__":
            return holder
        return _stored(vm, holder.items, name) if name not in methods.DICT else Bound(methods.DICT[name], [holder])
    if type(holder) is Seq:
        if name in holder.fields:
            return holder.items[holder.fields.index(name)]
        return Bound(methods.SEQUENCE[name], [holder]) if name in methods.SEQUENCE else None
    if type(holder) is Const:
        return strings.method(holder, name)
    if type(holder) is Function and name == "__name__":
        return Const(holder.name.rpartition(".")[2])
    return methods.of_builtin_type(holder, name) if type(holder) is Native else None


def _inherited(vm: Machine, proxy: Super, name: str) -> Value | None:
    receiver = proxy.receiver
    cls = receiver.cls if isinstance(receiver, Instance) else receiver
    if isinstance(cls, Class) and (member := class_member(cls, name, proxy.after)) is not None:
        return _bound(vm, member, receiver)
    if name == "__call__" and isinstance(receiver, Instance):
        return Bound(NATIVES["intrinsic.call_module"], [receiver])
    if name == "__init__":
        return Bound(Native(calls.initialise_contents), [receiver])
    return find_attribute(vm, receiver.contents, name) if isinstance(receiver, Instance) and receiver.contents else None


def get_attribute(vm: Machine, holder: Value, name: str) -> Value:
    if type(holder) is Choice:
        return vm.spread(holder, lambda one: get_attribute(vm, one, name))
    if type(holder) is Unknown:
        return unseen.attribute(vm, holder, name)
    if type(holder) is External:
        return imports.external(vm, f"{holder.name}.{name}")
    value = find_attribute(vm, holder, name)
    if value is not None:
        return value
    if isinstance(holder, Instance):
        if not holder.contents and isinstance(fallback := class_member(holder.cls, "__getattr__"), Function):
            return calls.run_function(vm, fallback, [holder, Const(name)], {})
        if name == "module" and "Module" in holder.cls.lineage:
            return holder  # a parallel wrapper that changes nothing is left out
        if stored := _matching_members(holder.members, Const(name)):
            return holder.members[stored[0]]
        if name == "start" and not holder.cls.lineage.isdisjoint(("Thread", "Process")):
            return get_attribute(vm, holder, "run")
        if holder.cls.has_unseen_base and name in unseen.RETURNS_SELF:
            return Native(lambda vm, args, keywords: holder)
        if vm.path and vm.frame.probing == vm.path and not holder.cls.has_unseen_base and holder.contents is None:
            raise MissingAttribute
    return containers.stand_in(vm, holder, name)


def _matching_members(members: Members, name: Value) -> list[Hashable]:
    """Names such as f"layer{i}" are known only in part, when they are stored, read, or both."""
    if isinstance(name, Const):
        return [k for k in members if isinstance(k, Unknown) and k.pattern and fnmatchcase(name.value, k.pattern)]
    pattern = name.pattern if isinstance(name, Unknown) else None
    if pattern is None:
        return [key for key in members if isinstance(key, Unknown)]
    return [k for k in members if fnmatchcase(k if isinstance(k, str) else getattr(k, "pattern", "") or "", pattern)]


def computed_attribute(vm: Machine, holder: Value, name: Value) -> Value:
    """`getattr` with a name that may be doubtful or unknown."""
    if isinstance(name, Const) and isinstance(name.value, str):
        if isinstance(holder, PyModule) and name.doubt:
            return containers.get_item(vm, Dict(holder.scope.names, False, module=holder), name)
        return get_attribute(vm, holder, name.value)
    if isinstance(holder, PyModule):
        return containers.get_item(vm, Dict(holder.scope.names, False, module=holder), name)
    if isinstance(holder, Instance):
        if name in holder.members:
            return holder.members[name]
        keys = _matching_members(holder.members, name)
        return vm.join([(guard, holder.members[key]) for guard, key in vm.select(name, keys)])
    return unseen.some_activation(vm, holder) if isinstance(holder, External) else Unknown()


def set_attribute(vm: Machine, holder: Value, name: Hashable, value: Value) -> Value:
    if type(holder) is Instance:
        if name != "__dict__":
            vm.store(holder.members, name, value, holder.birth)
        elif value is not holder:
            containers.update(vm, Dict(holder.members, birth=holder.birth), value)
    elif isinstance(holder, Choice):
        vm.spread(holder, lambda one: set_attribute(vm, one, name, value))
    elif isinstance(holder, Dict):
        vm.store(holder.items, name, value, holder.birth)
    elif isinstance(holder, Tensor):
        tensors.set_attribute(vm, holder, name, value)
    elif isinstance(holder, Unknown):
        unseen.set_member(vm, holder, name, value)
    elif isinstance(holder, Class):
        vm.store(holder.members, name, value, vm.path)
    elif isinstance(holder, PyModule):
        holder.scope.names[name] = value
    elif isinstance(holder, External) and isinstance(value, Class | Function):
        vm.externals[f"{holder.name}.{name}"] = value
    return holder
