"""Calls: binding arguments, entering functions and making instances."""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import Final

from bot.analysis import costs
from bot.analysis.autograd import modules, unseen
from bot.analysis.events import Call
from bot.analysis.machine import CallFrame, Machine
from bot.analysis.python import chores, containers, expressions, objects, statements
from bot.analysis.values import (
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
    Scope,
    Seq,
    Unknown,
    Value,
)

# Keywords that no program can spell: the call spreads a sequence or mapping that we know only in part.
MORE_ARGUMENTS: Final = "*"
MORE_KEYWORDS: Final = "**"
_NOT_ENTERED: Final = External("function")
_MAX_DEPTH: Final = 70
_MAX_RECURSION: Final = 4


def call(vm: Machine, callee: Value, args: Args, keywords: Keywords) -> Value:
    while type(callee) is Bound:
        args = callee.args + args
        if callee.keywords:
            keywords = callee.keywords | keywords
        callee = callee.function
    if type(callee) is Function:
        return Bound(callee, args, keywords) if callee.is_manager else run_function(vm, callee, args, keywords)
    if type(callee) is Native:
        return callee.run(vm, args, keywords)
    if type(callee) is Instance:
        if objects.class_member(callee.cls, "__call__") is None:
            return modules.call_module(vm, [callee, *args], keywords)
        return call_method(vm, callee, "__call__", args, keywords)
    if type(callee) is Class:
        return instantiate(vm, callee, args, keywords)
    if type(callee) is Choice:
        return vm.spread(callee, lambda one: call(vm, one, list(args), dict(keywords)))
    if type(callee) is Seq and args:  # a slice of a Sequential
        return modules.run_layers(vm, callee, args[0])
    return unseen.call_unseen(vm, callee, args, keywords)


def call_method(vm: Machine, receiver: Value, name: str, args: Args, keywords: Keywords | None = None) -> Value:
    return call(vm, objects.get_attribute(vm, receiver, name), args, keywords or {})


def _default(vm: Machine, function: Function, node: ast.expr, is_doubtful: bool) -> Value:
    value = vm.defaults.get(node)
    if value is None:
        value = expressions.evaluate_later(vm, node, function.class_scope or function.closure, function.module)
        if isinstance(value, Const):
            vm.defaults[node] = value
    if is_doubtful and isinstance(value, Const):
        return Const(value.value, costs.OVERRIDE, site=value.site)
    return value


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
            names[name] = vm.as_stated(name, default) if name in vm.context.settings else default
        else:
            names[name] = Unknown(name, is_named=True)
    for parameter, node in zip(signature.kwonlyargs, signature.kw_defaults, strict=True):
        given = rest.pop(parameter.arg, None)
        names[parameter.arg] = given or (_default(vm, function, node, is_doubtful) if node else Unknown())
    if signature.vararg:
        names[signature.vararg.arg] = Seq(args[len(positional) :], "tuple", is_exact, vm.path, len(vm.loops))
    if signature.kwarg:
        names[signature.kwarg.arg] = Dict(dict(rest.items()), not is_doubtful, vm.path)
    return names


def _is_too_deep(frame: CallFrame, function: Function, receiver: Value | None) -> bool:
    if frame.depth > _MAX_DEPTH or not function.running:
        return frame.depth > _MAX_DEPTH
    repeats = 0
    outer: CallFrame | None = frame
    while outer is not None:
        if outer.function is function:
            repeats += 2 if outer.receiver is receiver else 1
        outer = outer.parent
    return repeats > _MAX_RECURSION


def _is_of_interest(vm: Machine, function: Function, receiver: Value | None) -> bool:
    if isinstance(receiver, Instance) and "Module" in receiver.cls.lineage:
        return True
    return not vm.importing and vm.leads_to_training(function.module.path, function.node)


def run_function(
    vm: Machine, function: Function, args: Args, keywords: Keywords, on_yield: Callable[[Value], None] | None = None
) -> Value:
    outer, node, module = vm.frame, function.node, function.module
    receiver = args[0] if args else None
    may_recurse = not module.is_summary or function.owner is None
    if (may_recurse and _is_too_deep(outer, function, receiver)) or outer.depth > 2 * _MAX_DEPTH:
        return unseen.call_unseen(vm, _NOT_ENTERED, args, keywords)
    starts_idling = False
    if not module.is_summary:
        if chores.is_chore(vm, function):
            return Unknown()
        if on_yield or _is_of_interest(vm, function, receiver):
            vm.idle_since = None
        elif vm.is_idling() or (vm.importing and node in vm.idle_decorators):
            return unseen.call_unseen(vm, _NOT_ENTERED, args, keywords)
        elif starts_idling := vm.idle_since is None:
            vm.idle_since, vm.is_loading_data = vm.effort, chores.loads_data(function)
    path, grad_enabled, site = vm.path, vm.grad_enabled, outer.fixed_site or vm.site()
    scope = Scope(_bind(vm, function, args, keywords), function.closure, path)
    if module.is_summary:
        frame = CallFrame(scope, module, outer.call, path, outer, function, receiver, fixed_site=site)
    else:
        call_ = Call(module.path, function.name, node, site if site.call.function else None)
        frame = CallFrame(scope, module, call_, path, outer, function, receiver, statement=outer.statement)
        vm.entered.add(node)
    frame.depth, frame.loops_at_entry, frame.on_yield = outer.depth + 1, len(vm.loops), on_yield
    vm.frame = frame
    function.running += 1
    if function.grad_mode is not None:
        vm.grad_enabled = function.grad_mode
    try:
        if isinstance(node, ast.Lambda):
            vm.spend(1)
            return expressions.evaluate(vm, node.body)
        statements.run_block(vm, node.body)
        if vm.path and not (frame.raised and frame.returns):
            frame.returns.append((vm.path, Unknown() if frame.raised else NONE))
        returns = frame.returns
        return frame.yields or (
            returns[0][1] if len(returns) == 1 and type(returns[0][1]) is not Choice else vm.join(returns)
        )
    finally:
        function.running -= 1
        vm.frame, vm.path, vm.grad_enabled = outer, path, grad_enabled
        if starts_idling:
            if vm.importing and vm.is_idling():
                vm.idle_decorators.add(node)
            vm.idle_since = None


def instantiate(vm: Machine, cls: Class, args: Args, keywords: Keywords) -> Value:
    objects.linearise(cls)
    if chores.supplies_data(vm, cls):
        return Unknown(cls.name)
    if "Module" in cls.lineage:
        vm.idle_since = None
    if "NamedTuple" in cls.lineage:
        fields = _fields(vm, cls, args, keywords)
        return Seq(list(fields.values()), "tuple", fields=tuple(fields))
    if cls.module.is_summary and (stand_in := objects.class_member(cls, "__new__")):
        made = call(vm, stand_in, list(args), dict(keywords))
        if not isinstance(made, Const):
            return made
    instance = Instance(cls, {}, vm.path, vm.site())
    if "list" in cls.lineage:
        instance.contents = Seq([], "list", True, vm.path, len(vm.loops))
    elif "dict" in cls.lineage:
        # Subclasses of dict nearly always expose their items as attributes.
        instance.contents = vm.new_dict({} if "Module" in cls.lineage else instance.members)
    initialiser = objects.class_member(cls, "__init__")
    if any(base.is_dataclass for base in cls.mro or ()) and "__init__" not in cls.members:
        instance.members.update(_fields(vm, cls, args, keywords).items())
        initialiser, args, keywords = objects.class_member(cls, "__post_init__"), [], {}
    if initialiser is None:
        initialise_contents(vm, [instance, *args], keywords)
    else:
        call(vm, initialiser, [instance, *args], keywords)
    return instance


def initialise_contents(vm: Machine, args: Args, keywords: Keywords) -> Value:
    """What the `__init__` of a base class that we do not see does."""
    contents = args[0].contents if isinstance(args[0], Instance) else None
    for given in args[1:2]:
        if isinstance(contents, Seq):
            containers.extend(vm, contents, given)
        elif isinstance(contents, Dict):
            containers.update(vm, contents, given)
    if isinstance(contents, Dict):
        containers.update(vm, contents, containers.from_keywords(vm, keywords))
    return NONE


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
        value = given.get(name) or objects.class_member(cls, name) or Unknown(name, is_named=True)
        if name not in given and MORE_KEYWORDS in keywords and isinstance(value, Const):
            value = Const(value.value, costs.OVERRIDE)
        fields[name] = value
    return fields
