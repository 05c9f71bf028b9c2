"""Attributes of instances, classes and modules."""

from __future__ import annotations

from collections.abc import Hashable
from fnmatch import fnmatchcase
from typing import Final

from bot.engine import containers, imports, methods, strings
from bot.engine.classes import class_member, own_method
from bot.engine.machine import Machine
from bot.engine.natives import BUILTINS, argument
from bot.engine.values import (
    NONE,
    Args,
    Bound,
    Choice,
    Class,
    Const,
    Dict,
    External,
    Foreign,
    Function,
    Instance,
    Keywords,
    Members,
    Native,
    PyModule,
    Seq,
    Stream,
    Super,
    Unknown,
    Value,
)


def _bound(vm: Machine, member: Value, receiver: Value) -> Value:
    is_instance = type(receiver) is Instance
    if type(member) is Function:
        if member.binding == "method":
            return Bound(member, [receiver]) if is_instance else member
        if member.binding == "property" and is_instance:
            return vm.call(member, [receiver], {})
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
        if name == "__getattr__" and vm.model_base in holder.cls.lineage:
            return Bound(BUILTINS["getattr"], [holder])
        if name == "__class__":
            return holder.cls
        if name == "__dict__":
            return Dict(holder.members, birth=holder.birth)
        return find_attribute(vm, holder.contents, name) if holder.contents else None
    if type(holder) is External:
        return imports.external(vm, f"{holder.name}.{name}")
    if isinstance(holder, Foreign):
        return vm.opaque_attribute(holder, name)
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
    if type(holder) is Stream and name in ("__next__", "next", "send"):
        return Bound(BUILTINS["next"], [holder])
    if type(holder) is Native:
        return STORE if name == "__setattr__" else methods.of_builtin_type(holder, name)
    return None


def _inherited(vm: Machine, proxy: Super, name: str) -> Value | None:
    receiver = proxy.receiver
    cls = receiver.cls if isinstance(receiver, Instance) else receiver
    if isinstance(cls, Class) and (member := class_member(cls, name, proxy.after)) is not None:
        return _bound(vm, member, receiver)
    if name == "__call__" and isinstance(receiver, Instance):
        return Native(lambda vm, args, keywords: vm.call_unseen(receiver, args, keywords))
    if name == "__setattr__":
        return Bound(STORE, [receiver])
    if name == "__init__":
        return Bound(Native(containers.initialise_contents), [receiver])
    return find_attribute(vm, receiver.contents, name) if isinstance(receiver, Instance) and receiver.contents else None


def get_attribute(vm: Machine, holder: Value, name: str) -> Value:
    if type(holder) is Choice:
        return vm.spread(holder, lambda one: get_attribute(vm, one, name))
    if type(holder) is Unknown:
        return vm.opaque_attribute(holder, name) or Unknown()
    if type(holder) is External:
        return imports.external(vm, f"{holder.name}.{name}")
    value = find_attribute(vm, holder, name)
    if value is not None:
        return value
    if isinstance(holder, Instance):
        if not holder.contents and isinstance(fallback := class_member(holder.cls, "__getattr__"), Function):
            return vm.call(fallback, [holder, Const(name)], {})
        if stored := _matching_members(holder.members, Const(name)):
            return holder.members[stored[0]]
        if name == "start" and not holder.cls.lineage.isdisjoint(("Thread", "Process")):
            return get_attribute(vm, holder, "run")
        if supplied := vm.missing_attribute(holder, name):
            return supplied
        if not holder.cls.has_unseen_base and holder.contents is None:
            vm.throw("AttributeError")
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
    return vm.some_member(holder) if isinstance(holder, External) else Unknown()


def set_attribute(vm: Machine, holder: Value, name: Hashable, value: Value) -> Value:
    """As the program does it: through the class's own `__setattr__`. That of a dict only mirrors its items."""
    if type(holder) is Choice:
        return vm.spread(holder, lambda one: set_attribute(vm, one, name, value))
    if type(holder) is Instance and holder.contents is None and (setter := own_method(holder.cls, "__setattr__")):
        idle_since, vm.idle_since = vm.idle_since, None  # or the store could be skipped
        vm.call(setter, [holder, containers.as_value(name), value], {})
        vm.idle_since = idle_since
        return holder
    return store_attribute(vm, holder, name, value)


def _store(vm: Machine, args: Args, keywords: Keywords) -> Value:
    name = containers.as_key(vm.likeliest(argument(args, keywords, 1)))
    store_attribute(vm, argument(args, keywords, 0), name, argument(args, keywords, 2))
    return NONE


STORE: Final = Native(_store, "intrinsic.store")  # `object.__setattr__`


def store_attribute(vm: Machine, holder: Value, name: Hashable, value: Value) -> Value:
    if type(holder) is Instance:
        if name != "__dict__":
            vm.store(holder.members, name, value, holder.birth)
        elif value is not holder:
            containers.update(vm, Dict(holder.members, birth=holder.birth), value)
    elif isinstance(holder, Choice):
        vm.spread(holder, lambda one: store_attribute(vm, one, name, value))
    elif isinstance(holder, Dict):
        vm.store(holder.items, name, value, holder.birth)
    elif isinstance(holder, Foreign | Unknown):
        vm.set_opaque_attribute(holder, name, value)
    elif isinstance(holder, Class):
        vm.store(holder.members, name, value, vm.path)
    elif isinstance(holder, PyModule):
        holder.scope.names[name] = value
    elif isinstance(holder, External) and isinstance(value, Class | Function):
        vm.imported.externals[f"{holder.name}.{name}"] = value
    return holder
