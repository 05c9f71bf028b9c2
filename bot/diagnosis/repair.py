"""Tells a repair from a refactor that only hides a fault from the analysis. In doubt, it is no repair."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from bot.model.diagnosis import Finding, Place
from bot.model.kinds import Error

if TYPE_CHECKING:
    from bot.source import SourceTree

_Function = ast.FunctionDef | ast.AsyncFunctionDef
_Definition = _Function | ast.ClassDef
_COPIES = ("clone", "detach", "deepcopy")
_TRAINING_STEPS = ("step", "backward")
_MAX_HELPER_DEPTH = 3


def is_repaired(fault: Finding, before: SourceTree, after: SourceTree) -> bool:
    """Whether `after` shows a change that ends a fault of `before`: a write gone, or a copy or new order around it."""
    for place in filter(None, (fault.write, fault.origin, fault.saved_at, fault.backward_at, *fault.via)):
        scopes = _scopes(place, before, after)
        if scopes is None:
            if place is fault.write:
                return False  # moved or renamed, so there is nothing to compare
            continue
        old, new = scopes
        if fault.error is not Error.OVERWRITTEN_SAVE:
            if _ends_neighbour(fault, place, old, new, after):
                return True
        elif (
            (place in (fault.write, fault.origin) and _write_is_gone(place, old, new, after))
            or _is_guarded(fault, old, new)
            or _is_reordered(old, new)
        ):
            return True
    return False


def _ends_neighbour(fault: Finding, place: Place, old: ast.AST, new: ast.AST, after: SourceTree) -> bool:
    """Each error has its own cures: `detach()` leaves an inference tensor, and a clone keeps its graph."""
    involved = _names_on((fault.write, fault.origin))

    def gained(*callees: str) -> bool:
        return _calls_on(new, callees, involved) > _calls_on(old, callees, involved)

    def lost(name: str) -> bool:
        return _uses([new, *_new_helpers(old, new, after)], name) < _uses([old], name)

    if fault.error is Error.SECOND_BACKWARD:
        return gained("detach", "detach_") or (lost("backward") and _uses([new], "backward") > 0)
    if _write_is_gone(place, old, new, after):
        return True
    if fault.error is Error.INFERENCE_TENSOR:
        return place is fault.origin and lost("inference_mode") and _uses([new], "no_grad") > _uses([old], "no_grad")
    if fault.error is Error.LEAF_WRITE and place is fault.origin and _lost_requires_grad(place, old, new):
        return True
    if fault.error is Error.LEAF_WRITE and _tracked_writes(new, place) < _tracked_writes(old, place):
        return _uses([new], "no_grad") > _uses([old], "no_grad")
    return gained("clone")


def _lost_requires_grad(place: Place, old: ast.AST, new: ast.AST) -> bool:
    """The call that made the leaf is there, less that argument."""
    for call in _calls(old):
        kept = [keyword for keyword in call.keywords if keyword.arg != "requires_grad"]
        if place.line <= call.lineno <= place.end_line and kept != call.keywords:
            plain = ast.dump(ast.Call(call.func, call.args, kept))
            was, now = (sum(ast.dump(one) == plain for one in _calls(scope)) for scope in (old, new))
            return now > was
    return False


def _uses(scopes: Iterable[ast.AST], name: str) -> int:
    return sum(_name(node) == name for scope in scopes for node in ast.walk(scope))


def _tracked_writes(scope: ast.AST, place: Place) -> int:
    """How many statements outside `no_grad` are the place's own."""
    heads = getattr(scope, "items", None) or getattr(scope, "decorator_list", ())
    if _uses(heads, "no_grad"):
        return 0
    if isinstance(scope, ast.Assign | ast.AugAssign | ast.Expr):
        return int(re.findall(r"\w+", ast.unparse(scope)) == re.findall(r"\w+", place.code.partition("#")[0]))
    return sum(_tracked_writes(child, place) for child in ast.iter_child_nodes(scope))


def _scopes(place: Place, before: SourceTree, after: SourceTree) -> tuple[ast.AST, ast.AST] | None:
    """The function around the place, and its namesake in the later source."""
    old: ast.AST | None = before.parse(place.path)
    new: ast.AST | None = after.parse(place.path)
    while old and new and not isinstance(old, _Function):
        inner = next((d for d in _definitions(old) if d.lineno <= place.line <= (d.end_lineno or 0)), None)
        if inner is None:
            break
        old, new = inner, next((d for d in _definitions(new) if d.name == inner.name), None)
    return (old, new) if old and new else None


def _definitions(scope: ast.AST) -> Iterator[_Definition]:
    for child in ast.iter_child_nodes(scope):
        if isinstance(child, _Definition):
            yield child
        elif isinstance(child, ast.stmt):
            yield from _definitions(child)


def _write_is_gone(place: Place, old: ast.AST, new: ast.AST, after: SourceTree) -> bool:
    """The statement is gone, and not by a renaming, another spelling, or a move into a helper."""
    writes_before = _writes([old])
    faulty = {ast.dump(node) for node in writes_before if place.line <= getattr(node, "lineno", 0) <= place.end_line}
    writes_after = _writes([new, *_new_helpers(old, new, after)])

    def copies(writes: list[ast.AST]) -> int:
        return sum(ast.dump(node) in faulty for node in writes)

    return copies(writes_after) < copies(writes_before) and len(writes_after) < len(writes_before)


def _writes(scopes: Iterable[ast.AST]) -> list[ast.AST]:
    return [node for scope in scopes for node in ast.walk(scope) if _may_write(node)]


def _may_write(node: ast.AST) -> bool:
    if isinstance(node, ast.Subscript):
        return isinstance(node.ctx, ast.Store)
    if not isinstance(node, ast.Call):
        return isinstance(node, ast.AugAssign)
    name = _callee(node)
    flags = [keyword.value for keyword in node.keywords if keyword.arg in ("inplace", "out")]
    return (
        (name.endswith("_") and not name.endswith("__"))
        or name in ("step", "iadd", "isub", "imul", "itruediv")
        or any(not isinstance(flag, ast.Constant) or flag.value for flag in flags)
        # The flag given by position, as in ReLU(True).
        or (bool(re.search("(?i)elu|dropout", name)) and any(getattr(a, "value", None) is True for a in node.args))
    )


def _new_helpers(old: ast.AST, new: ast.AST, tree: SourceTree) -> list[ast.AST]:
    """The definitions, anywhere in the tree, of what only the later function calls."""
    helpers: list[ast.AST] = []
    seen, callers = set(map(_callee, _calls(old))) | {""}, [new]
    for _ in range(_MAX_HELPER_DEPTH):
        names = {_callee(call) for caller in callers for call in _calls(caller)} - seen
        if not names:
            break
        seen |= names
        defines = re.compile(rf"(?:def|class)\s+(?:{'|'.join(map(re.escape, names))})\b")
        modules = (tree.parse(path) for path in tree.python_paths if defines.search(tree.text(path)))
        nodes = (node for module in modules if module for node in ast.walk(module))
        callers = [node for node in nodes if isinstance(node, _Definition) and node.name in names]
        helpers += callers
    return helpers


def _is_guarded(fault: Finding, old: ast.AST, new: ast.AST) -> bool:
    """There are more copies or cuts of what the fault's own lines name, or an argument that ends such a fault."""
    involved = _names_on((fault.write, fault.saved_at, fault.backward_at, *fault.via))

    def guards(scope: ast.AST) -> int:
        count = _calls_on(scope, _COPIES, involved)
        for call in _calls(scope):
            for keyword in call.keywords:
                count += keyword.arg == "inputs" and _callee(call) == "backward"
                count += keyword.arg == "broadcast_buffers" and getattr(keyword.value, "value", None) is False
        return count

    return guards(new) > guards(old)


def _names_on(places: Iterable[Place | None]) -> set[str]:
    return {word for place in places if place for word in re.findall(r"\w+", place.code)} - {"self", "torch"}


def _calls_on(scope: ast.AST, callees: tuple[str, ...], involved: set[str]) -> int:
    calls = (call for call in _calls(scope) if _callee(call) in callees)
    return sum(not involved.isdisjoint(map(_name, ast.walk(call))) for call in calls)


def _is_reordered(old: ast.AST, new: ast.AST) -> bool:
    """The same steps and backward passes, with a step that now waits for more of the passes."""

    def order(scope: ast.AST) -> list[str]:
        calls = sorted(_calls(scope), key=lambda call: (call.lineno, call.col_offset))
        return [name for name in map(_callee, calls) if name in _TRAINING_STEPS]

    was, now = order(old), order(new)
    return sorted(was) == sorted(now) and now < was  # "backward" sorts before "step"


def _calls(scope: ast.AST) -> list[ast.Call]:
    return [node for node in ast.walk(scope) if isinstance(node, ast.Call)]


def _callee(call: ast.Call) -> str:
    return _name(call.func)


def _name(node: ast.AST) -> str:
    return str(getattr(node, "attr", None) or getattr(node, "id", ""))
