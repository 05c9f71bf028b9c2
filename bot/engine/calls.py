"""Calls: binding arguments, entering functions and making instances."""

from __future__ import annotations

import ast
from functools import partial
from typing import Final

from bot import limits
from bot.engine import containers, costs, generators
from bot.engine.classes import class_member, linearise
from bot.engine.machine import CallFrame, Machine
from bot.engine.sites import Call
from bot.engine.values import (
    MORE_ARGUMENTS,
    MORE_KEYWORDS,
    NONE,
    Args,
    Bound,
    Choice,
    Class,
    Const,
    Dict,
    External,
    Function,
    Instance,
    Keywords,
    Maybe,
    Members,
    Native,
    PyModule,
    Scope,
    Seq,
    Stream,
    Unknown,
    Value,
)
from bot.model.gaps import GapKind

NOT_ENTERED: Final = External("function")


def call(vm: Machine, callee: Value, args: Args, keywords: Keywords) -> Value:
    while type(callee) is Bound:
        args = callee.args + args
        if callee.keywords:
            keywords = callee.keywords | keywords
        callee = callee.function
    if type(callee) is Function:
        if not callee.module.is_summary and generators.is_generator(vm, callee):
            return generators.start(vm, partial(_run_function, vm, callee, args, keywords))
        return _run_function(vm, callee, args, keywords)
    if type(callee) is Instance and class_member(callee.cls, "__call__") is not None:
        return vm.call_method(callee, "__call__", args, keywords)
    if type(callee) is Class:
        return instantiate(vm, callee, args, keywords)
    if type(callee) is Choice:
        return vm.spread(callee, lambda one: call(vm, one, list(args), dict(keywords)))
    if vm.generators and not (type(callee) is Native and callee.is_lazy):
        args = [containers.as_sequence(vm, arg) if type(arg) is Stream else arg for arg in args]
    return callee.run(vm, args, keywords) if type(callee) is Native else vm.call_unseen(callee, args, keywords)


def _default(vm: Machine, function: Function, node: ast.expr, is_doubtful: bool) -> Value:
    value = vm.stand_ins.get(node)
    if value is None:
        value = evaluate_later(vm, node, function.class_scope or function.closure, function.module)
        if isinstance(value, Const):
            vm.stand_ins[node] = value
    if is_doubtful and isinstance(value, Const):
        return Const(value.value, costs.OVERRIDE, site=value.site)
    if is_doubtful and not vm.frame.call.function and isinstance(value, Class | Function | Native | Instance):
        is_default = vm.presumed(node, True, costs.OVERRIDE)  # our own caller may pass another
        return vm.join([(is_default, value), (vm.guards.negate(is_default), Unknown(is_given=True))])
    return value


def evaluate_later(vm: Machine, node: ast.expr, scope: Scope, module: PyModule) -> Value:
    """Evaluate a default argument or a list of bases, which waited so as not to force imports."""
    outer = vm.frame, vm.path
    call = Call(module.path, "<module>", node, None)
    vm.frame = CallFrame(scope, module, call, scope.birth, depth=vm.frame.depth + 1, statement=vm.frame.statement)
    vm.frame.fixed_site = (outer[0].fixed_site or vm.site()) if module.is_summary else None
    vm.path = scope.birth
    try:
        return vm.evaluate(node)
    finally:
        vm.frame, vm.path = outer


def _bind(vm: Machine, function: Function, args: Args, keywords: Keywords) -> Members:
    signature = function.node.args
    positional = signature.posonlyargs + signature.args if signature.posonlyargs else signature.args
    names: Members = {}
    for parameter, value in zip(positional, args):  # noqa: B905 (the keyword triples the cost of the call)
        names[parameter.arg] = value.value if type(value) is Maybe else value
    if (
        not keywords
        and len(args) == len(positional)
        and not (signature.kwonlyargs or signature.vararg or signature.kwarg)
    ):
        return names
    rest = dict(keywords) if keywords else keywords
    is_exact = not rest or rest.pop(MORE_ARGUMENTS, None) is None
    is_doubtful = bool(rest) and rest.pop(MORE_KEYWORDS, None) is not None
    first_default = len(positional) - len(signature.defaults)
    for position in range(len(args), len(positional)):
        name = positional[position].arg
        if name in rest:
            names[name] = rest.pop(name)
        elif position >= first_default:
            default = _default(vm, function, signature.defaults[position - first_default], is_doubtful)
            names[name] = vm.as_stated(name, default) if name in vm.hints.settings else default
        else:
            names[name] = Unknown(name, is_named=True, is_given=is_doubtful)
    for parameter, node in zip(signature.kwonlyargs, signature.kw_defaults, strict=True):
        given = rest.pop(parameter.arg, None)
        names[parameter.arg] = given or (
            _default(vm, function, node, is_doubtful) if node else Unknown(is_given=is_doubtful)
        )
    if signature.vararg:
        names[signature.vararg.arg] = Seq(args[len(positional) :], "tuple", is_exact, vm.path, len(vm.loops))
    if signature.kwarg:
        names[signature.kwarg.arg] = Dict(dict(rest.items()), not is_doubtful, vm.path)
    return names


def _is_too_deep(frame: CallFrame, function: Function, receiver: Value | None) -> bool:
    if frame.depth > limits.CALL_DEPTH or not function.running:
        return frame.depth > limits.CALL_DEPTH
    repeats = 0
    outer: CallFrame | None = frame
    while outer is not None:
        if outer.function is function:
            repeats += 2 if outer.receiver is receiver else 1
        outer = outer.parent
    return repeats > limits.RECURSION


def _is_of_interest(vm: Machine, function: Function, receiver: Value | None) -> bool:
    if isinstance(receiver, Instance) and vm.model_base in receiver.cls.lineage:
        return True
    path, node = function.module.path, function.node
    return not vm.imported.in_progress and (vm.is_goal(path, node) or vm.is_watched(path, node))


def _leave_out(vm: Machine, args: Args, keywords: Keywords) -> Value:
    if vm.is_at_stake([*args, *keywords.values()]):
        vm.give_up(GapKind.LIMIT, "calls are nested too deeply to follow")
    return vm.call_unseen(NOT_ENTERED, args, keywords)


def _run_function(vm: Machine, function: Function, args: Args, keywords: Keywords) -> Value:
    outer, node, module = vm.frame, function.node, function.module
    receiver = args[0] if args else None
    may_recurse = not module.is_summary or function.owner is None
    if (may_recurse and _is_too_deep(outer, function, receiver)) or outer.depth > 2 * limits.CALL_DEPTH:
        return _leave_out(vm, args, keywords)
    starts_idling = False
    if not module.is_summary:
        if vm.can_skip(function, [*args, *keywords.values()]):
            return Unknown()
        if _is_of_interest(vm, function, receiver):
            vm.idle_since = None
        elif vm.is_idling() or (vm.imported.in_progress and node in vm.imported.idle_decorators):
            if not vm.is_at_stake([*args, *keywords.values()]):
                return _leave_out(vm, args, keywords)
        elif starts_idling := vm.idle_since is None:
            vm.idle_since = vm.effort
    path, recording, site = vm.path, vm.recording, outer.fixed_site or vm.site()
    scope = Scope(_bind(vm, function, args, keywords), function.closure, path)
    if module.is_summary:
        frame = CallFrame(scope, module, outer.call, path, outer, function, receiver, fixed_site=site)
    else:
        call_ = Call(module.path, function.name, node, site if site.call.function else None)
        frame = CallFrame(scope, module, call_, path, outer, function, receiver, statement=outer.statement)
        vm.record.functions.add(node)
        vm.record.activations.append((call_, receiver))
    frame.depth = outer.depth + 1
    vm.frame = frame
    function.running += 1
    if function.recording is not None:
        vm.recording = function.recording
    region, vm.region = vm.region, function.region or vm.region
    try:
        if isinstance(node, ast.Lambda):
            vm.spend(1)
            return vm.evaluate(node.body)
        vm.run_block(node.body)
        if vm.path and not (frame.raised and frame.returns):
            frame.returns.append((vm.path, Unknown() if frame.raised else NONE))
        returns = frame.returns
        return returns[0][1] if len(returns) == 1 and type(returns[0][1]) is not Choice else vm.join(returns)
    finally:
        function.running -= 1
        vm.frame, vm.path, vm.recording, vm.region = outer, path, recording, region
        if starts_idling:
            if vm.imported.in_progress and vm.is_idling():
                vm.imported.idle_decorators.add(node)
            vm.idle_since = None


def instantiate(vm: Machine, cls: Class, args: Args, keywords: Keywords) -> Value:
    linearise(cls)
    if vm.can_skip(cls, args):
        return Unknown(cls.name)
    if vm.model_base in cls.lineage:
        vm.idle_since = None
    if "NamedTuple" in cls.lineage:
        fields = _fields(vm, cls, args, keywords)
        return Seq(list(fields.values()), "tuple", fields=tuple(fields))
    if cls.module.is_summary and (stand_in := class_member(cls, "__new__")):
        made = call(vm, stand_in, list(args), dict(keywords))
        if not isinstance(made, Const):
            return made
    instance = Instance(cls, {}, vm.path, vm.site())
    if "list" in cls.lineage:
        instance.contents = Seq([], "list", True, vm.path, len(vm.loops))
    elif "dict" in cls.lineage:
        # Subclasses of dict nearly always expose their items as attributes.
        instance.contents = vm.new_dict({} if vm.model_base in cls.lineage else instance.members)
    initialiser = class_member(cls, "__init__")
    if any(base.is_dataclass for base in cls.mro or ()) and "__init__" not in cls.members:
        instance.members.update(_fields(vm, cls, args, keywords).items())
        initialiser, args, keywords = class_member(cls, "__post_init__"), [], {}
    if initialiser is None:
        containers.initialise_contents(vm, [instance, *args], keywords)
    else:
        call(vm, initialiser, [instance, *args], keywords)
    return instance


def _fields(vm: Machine, cls: Class, args: Args, keywords: Keywords) -> dict[str, Value]:
    names = dict.fromkeys(
        statement.target.id
        for base in reversed(cls.mro or ())
        for statement in base.node.body
        if isinstance(statement, ast.AnnAssign) and isinstance(statement.target, ast.Name)
    )
    given = dict(zip(names, args, strict=False)) | keywords
    fields: dict[str, Value] = {}
    for name in names:
        value = (
            given.get(name)
            or class_member(cls, name)
            or Unknown(name, is_named=True, is_given=MORE_KEYWORDS in keywords)
        )
        if name not in given and MORE_KEYWORDS in keywords and isinstance(value, Const):
            value = Const(value.value, costs.OVERRIDE)
        fields[name] = value
    return fields
