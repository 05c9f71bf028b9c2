"""What summaries need to know about the program that calls them, where the real libraries use `inspect`."""

from __future__ import annotations

import ast
from collections.abc import Hashable

from bot.autograd.recorder import Recorder, native
from bot.engine import costs, imports, objects, registries
from bot.engine.values import NONE, Args, Bound, Const, Function, Keywords, Scope, Seq, Unknown, Value, constant


def _parameter_names(function: Function, taken: int) -> list[str]:
    signature = function.node.args
    return [parameter.arg for parameter in (*signature.posonlyargs, *signature.args, *signature.kwonlyargs)][taken:]


@native("intrinsic.parameter_names")
def _names(vm: Recorder, args: Args, keywords: Keywords) -> Value:
    callee = vm.likeliest(args[0])
    function, taken = (callee.function, len(callee.args)) if isinstance(callee, Bound) else (callee, 0)
    return Seq([Const(name) for name in _parameter_names(function, taken)] if isinstance(function, Function) else [])


@native("intrinsic.caller_arguments")
def _caller_arguments(vm: Recorder, args: Args, keywords: Keywords) -> Value:
    """The arguments of the method that called the summary, by name."""
    frame, found = vm.frame.parent, vm.new_dict()
    if frame is not None and frame.function is not None:
        names, rest = frame.scope.names, frame.function.node.args.kwarg
        found.items.update({name: names[name] for name in _parameter_names(frame.function, 1)})
        found.items.update(getattr(names[rest.arg], "items", {}) if rest else {})
    return found


@native("intrinsic.locals_of")
def _locals_of(vm: Recorder, args: Args, keywords: Keywords) -> Value:
    """The variables that a function's body sets."""
    function, frame = args[0], vm.frame
    found = vm.new_dict()
    if isinstance(function, Function) and isinstance(function.node, ast.FunctionDef):
        outer, frame.scope = frame.scope, Scope(found.items, function.closure, vm.path)
        try:
            vm.run_block([part for part in function.node.body if not isinstance(part, ast.Return)])
        finally:
            frame.scope = outer
    return found


@native("intrinsic.if_main")
def _if_main(vm: Recorder, args: Args, keywords: Keywords) -> Value:
    """Calls the function, unless its module is only being imported."""
    return NONE if vm.imported.in_progress else vm.call(args[0], [], {})


@native("intrinsic.reported")
def _reported(vm: Recorder, args: Args, keywords: Keywords) -> Value:
    """Whether the report has one of the words. For what only the way of launching decides, so never certain."""
    return Const(any(vm.is_mentioned(constant(word, "")) for word in args), costs.OVERRIDE)


@native("intrinsic.find_function")
def _find_function(vm: Recorder, args: Args, keywords: Keywords) -> Value:
    """The function of this name in a file of the repository that registers something, else None."""

    def find(name: Hashable) -> Value:
        for path in vm.codebase.registering:
            if f"\ndef {name}(" in vm.codebase.tree.text(path):
                return imports.module_member(vm, imports.load(vm, path), str(name)) or NONE
        return NONE

    def pick(key: Value) -> Value:
        names = [key.value, *key.others] if isinstance(key, Const) else []
        return vm.join([(guard, find(name)) for guard, name in vm.select(key, names)]) if names else NONE

    return vm.spread(args[0], pick)


@native("intrinsic.find_class")
def _find_class(vm: Recorder, args: Args, keywords: Keywords) -> Value:
    """What a library's registry holds under a name: the repository's class of that name, else the fallback's."""

    def find(name: Hashable) -> Value:
        short = str(name).rpartition(".")[2]
        paths = vm.codebase.defining_class(short, vm.frame.call.path)
        registered = [path for path in paths if path in vm.codebase.registering]
        for path in (registered or paths)[:1]:
            return imports.module_member(vm, imports.load(vm, path), short) or Unknown(short)
        return next(
            (found for space in args[1:] if (found := objects.find_attribute(vm, space, short))), Unknown(short)
        )

    def pick(key: Value) -> Value:
        if not isinstance(key, Const):
            return key
        return vm.join([(guard, find(name)) for guard, name in vm.select(key, registries.names_of(key))])

    return vm.spread(args[0], pick)
