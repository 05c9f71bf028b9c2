"""What summaries need to know about the program that calls them, where the real libraries use `inspect`."""

from __future__ import annotations

import ast
from collections.abc import Hashable

from bot.analysis import costs
from bot.analysis.machine import Machine
from bot.analysis.natives import native
from bot.analysis.python import calls, imports, statements
from bot.analysis.values import NONE, Args, Bound, Const, Function, Keywords, Scope, Seq, Value, constant


def _parameter_names(function: Function, taken: int) -> list[str]:
    signature = function.node.args
    return [parameter.arg for parameter in (*signature.posonlyargs, *signature.args, *signature.kwonlyargs)][taken:]


@native("intrinsic.parameter_names")
def _names(vm: Machine, args: Args, keywords: Keywords) -> Value:
    callee = vm.likeliest(args[0])
    function, taken = (callee.function, len(callee.args)) if isinstance(callee, Bound) else (callee, 0)
    return Seq([Const(name) for name in _parameter_names(function, taken)] if isinstance(function, Function) else [])


@native("intrinsic.caller_arguments")
def _caller_arguments(vm: Machine, args: Args, keywords: Keywords) -> Value:
    """The arguments of the method that called the summary, by name."""
    frame, found = vm.frame.parent, vm.new_dict()
    if frame is not None and frame.function is not None:
        names, rest = frame.scope.names, frame.function.node.args.kwarg
        found.items.update({name: names[name] for name in _parameter_names(frame.function, 1)})
        found.items.update(getattr(names[rest.arg], "items", {}) if rest else {})
    return found


@native("intrinsic.locals_of")
def _locals_of(vm: Machine, args: Args, keywords: Keywords) -> Value:
    """The variables that a function's body sets."""
    function, frame = args[0], vm.frame
    found = vm.new_dict()
    if isinstance(function, Function) and isinstance(function.node, ast.FunctionDef):
        outer, frame.scope = frame.scope, Scope(found.items, function.closure, vm.path)
        try:
            statements.run_block(vm, [part for part in function.node.body if not isinstance(part, ast.Return)])
        finally:
            frame.scope = outer
    return found


@native("intrinsic.if_main")
def _if_main(vm: Machine, args: Args, keywords: Keywords) -> Value:
    """Calls the function, unless its module is only being imported."""
    return NONE if vm.importing else calls.call(vm, args[0], [], {})


@native("intrinsic.reported")
def _reported(vm: Machine, args: Args, keywords: Keywords) -> Value:
    """Whether the report has one of the words. For what only the way of launching decides, so never certain."""
    return Const(any(vm.is_mentioned(constant(word, "")) for word in args), costs.OVERRIDE)


@native("intrinsic.find_function")
def _find_function(vm: Machine, args: Args, keywords: Keywords) -> Value:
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
