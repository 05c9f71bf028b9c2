"""What the run tells about the code: what each call may call, and which expressions are tensors."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Final, NamedTuple

from bot.autograd.events import Trace
from bot.engine.classes import class_member
from bot.engine.sites import Call, Site, covers
from bot.engine.values import Bound, Const, Dict, Function, Instance, Maybe, Seq, Unknown, Value
from bot.fixes.plan import Revision, is_tensor, options_of, tensors_of
from bot.fixes.sharing.elsewhere import Elsewhere
from bot.fixes.syntax import FUNCTIONS, bindings, dotted, in_scope, parameter_names
from bot.search.check import statement_at

_IN_SUMMARIES: Final = {"torch": "torch", "F": "torch.nn.functional"}


class Scope(NamedTuple):
    path: str
    node: ast.AST  # a function, or a module


def scope_of(call: Call) -> Scope:
    return Scope(call.path, call.definition)


_Assignment = tuple[str, ast.stmt, ast.expr | None]  # a file, a statement, and the value that it gives


class Knowledge:
    def __init__(self, revision: Revision, traces: Sequence[Trace]) -> None:
        """The first trace is that of the reported run."""
        self.revision, self.traces = revision, traces
        self.skipped: set[tuple[str, int]] = set()  # assignments that did not run, and may change what a call calls
        self._activations = [
            (call, receiver)
            for trace in traces
            for call, receiver in trace.record.activations
            if call.caller or trace is traces[0]  # a class that we run on its own has no real caller
        ]
        self._imports: dict[str, dict[str, str]] = {}
        self._elsewhere = Elsewhere(revision.tree)
        self._subclasses: dict[ast.ClassDef, list[tuple[str, ast.ClassDef]]] = {}
        self._replaceable: dict[ast.AST, bool] = {}
        self._assignments: dict[ast.ClassDef, dict[str, list[_Assignment]]] = {}

    @cached_property
    def _callees(self) -> dict[ast.AST, dict[object, Value]]:
        index: dict[ast.AST, dict[object, Value]] = defaultdict(dict)
        for node, callee in (pair for trace in self.traces for pair in trace.record.callees):
            for option in options_of(callee):
                receiver = option.args[0] if isinstance(option, Bound) and option.args else None
                owner = receiver if isinstance(receiver, Instance) else type(receiver)
                index[node][(getattr(option, "function", option), owner)] = option
        return index

    @cached_property
    def _rivals(self) -> dict[Value, list[Value]]:
        """For what an option has picked from a table: all that it could have picked."""
        index: dict[Value, list[Value]] = {}
        for item, holder in (pick for trace in self.traces for pick in trace.record.picks):
            table = holder.contents if isinstance(holder, Instance) else holder
            items = table.items if isinstance(table, Seq) else table.items.values() if isinstance(table, Dict) else None
            rivals = [layer for one in ([Unknown()] if items is None else items) for layer in layers_in(one)]
            index.update(dict.fromkeys(options_of(item), rivals))
        return index

    @cached_property
    def _loaded(self) -> dict[ast.AST, list[Value]]:
        index: dict[ast.AST, list[Value]] = defaultdict(list)
        for load in (one for trace in self.traces for one in trace.loads):
            index[load.node].append(load.value)
        return index

    @cached_property
    def _receivers(self) -> dict[ast.AST, dict[Instance, None]]:
        """For each method, the objects that have it."""
        index: dict[ast.AST, dict[Instance, None]] = defaultdict(dict)
        receivers = (one for trace in self.traces for _, one in trace.record.activations)
        for instance in dict.fromkeys(one for one in receivers if isinstance(one, Instance)):
            for cls in instance.cls.mro or ():
                for method in () if cls.module.is_summary else cls.node.body:
                    index[method][instance] = None
        return index

    def activations_of(self, definition: ast.AST) -> list[tuple[Call, Value | None]]:
        return [(call, receiver) for call, receiver in self._activations if call.definition is definition]

    def has_run(self, node: ast.AST) -> bool:
        return any(node in trace.record.statements or node in trace.record.calls for trace in self.traces)

    def dropped_in(self, scope: Scope) -> list[int]:
        """The lines of its statements that could not be parsed."""
        lines = self.revision.tree.dropped_lines(scope.path)
        return [line for line in lines if isinstance(scope.node, ast.Module) or covers(scope.node, line)]

    def is_template(self, path: str, node: ast.expr) -> bool:
        """Before Python 3.14 a t-string is parsed as an f-string, so only the text tells."""
        if not isinstance(node, ast.JoinedStr) or path.startswith(":"):
            return type(node).__name__ == "TemplateStr"
        start = self.revision.tree.lines(path)[node.lineno - 1].encode("utf-8", "replace")[node.col_offset :]
        return start.lower().startswith((b"t", b"rt"))

    def has_run_line(self, path: str, line: int) -> bool:
        statement = statement_at(self.revision.tree.parse(path), line)
        return statement is None or self.has_run(statement)

    def was_tensor(self, node: ast.expr) -> bool:
        values = self._loaded.get(node)
        return bool(values) and all(map(is_tensor, values or ()))

    def was_leaf(self, node: ast.expr) -> bool:
        nodes = (tensor.node for value in self._loaded.get(node, ()) for tensor in tensors_of(value))
        return self.was_tensor(node) and all(one is not None and one.leaf is not None for one in nodes)

    def wrote_only_tensors(self, node: ast.AugAssign) -> bool:
        targets = {kind for trace in self.traces for kind in trace.targets.get(node, ())}
        return bool(targets) and "plain" not in targets

    def was_sequence(self, node: ast.expr) -> bool:
        return any(isinstance(one, Seq) for value in self._loaded.get(node, ()) for one in options_of(value))

    def library_name(self, path: str, node: ast.expr) -> str:
        """ "torch.nn.functional.relu" for `F.relu`, by the file's imports."""
        if path not in self._imports:
            self._imports[path] = self._imports_of(path)
        first, dot, rest = (dotted(node) or "").partition(".")
        return self._imports[path][first] + dot + rest if first in self._imports[path] else ""

    def _imports_of(self, path: str) -> dict[str, str]:
        if path.startswith(":"):
            return _IN_SUMMARIES
        names, module = {}, self.revision.tree.parse(path)
        for statement in ast.walk(module) if module else ():
            if isinstance(statement, ast.Import):
                for one in statement.names:
                    package = one.name.partition(".")[0]
                    names[one.asname or package] = one.name if one.asname else package
            elif isinstance(statement, ast.ImportFrom) and not statement.level:
                names.update({one.asname or one.name: f"{statement.module}.{one.name}" for one in statement.names})
        return names

    def is_gathered(self, node: ast.Subscript) -> bool:
        """Indexed with tensors, which copies."""
        return {kind for trace in self.traces for kind in trace.indexed.get(node, ())} == {"copy"}

    def owners(self, scope: Scope, node: ast.expr) -> list[Instance]:
        """The objects that `self` was, if the node is an attribute of it. A nested function has its method's."""
        if not isinstance(node, ast.Attribute) or not isinstance(node.value, ast.Name) or scope.path.startswith(":"):
            return []
        for outer in self.revision.editor_of(scope.path).outwards(scope.node):
            if isinstance(outer, FUNCTIONS) and node.value.id in parameter_names(outer):
                is_first = [one.arg for one in outer.args.args[:1]] == [node.value.id]
                return list(self._receivers.get(outer, ())) if is_first else []
        return []

    def getters(self, scope: Scope, node: ast.Attribute) -> list[Value]:
        """If the attribute is a property."""
        members = [(owner, class_member(owner.cls, node.attr)) for owner in self.owners(scope, node)]
        found = [Bound(one, [owner]) for owner, one in members if getattr(one, "binding", "") == "property" and one]
        return list(found) if len(found) == len(members) else []

    def callees(self, scope: Scope, call: ast.Call) -> list[Value]:
        """Empty if it could be anything."""
        found, owners = list(self._callees.get(call, {}).values()), self.owners(scope, call.func)
        if not owners or not isinstance(call.func, ast.Attribute):
            found = found or self._named(scope, call)
        elif all(self._is_settled(owner, call.func.attr) for owner in owners):
            members = [one for owner in owners for one in _member(owner, call.func.attr)]
            found += [one for one in members if not found or isinstance(one, Instance)]
        else:
            return []
        # The same function may be picked in one place and named in another.
        is_named = not owners and bool(self.library_name(scope.path, call.func))
        rivals = [] if is_named else [rival for one in found for rival in self._rivals.get(one, ())]
        return list(dict.fromkeys([*found, *rivals]))

    def may_be_swapped(self, scope: Scope, call: ast.Call) -> bool:
        """Whether code that did not run may put one of torch's layers or functions in the called attribute."""
        attribute, owners = getattr(call.func, "attr", ""), self.owners(scope, call.func)
        return bool(owners) and (
            attribute in self._elsewhere.set_from_outside
            or any(
                not isinstance(value, ast.Constant) for owner in owners for *_, value in self._skipped(owner, attribute)
            )
        )

    def _is_settled(self, owner: Instance, attribute: str) -> bool:
        """No assignment that did not run, and no subclass's method, can be something that keeps a tensor."""
        overrides = (
            (path, method)
            for path, cls in self._subclasses_of(owner)
            for method in cls.body
            if isinstance(method, FUNCTIONS) and method.name == attribute and not self.activations_of(method)
        )
        unknown = [(path, method.body[0].lineno) for path, method in overrides]
        skipped = self._skipped(owner, attribute)
        unknown += [(path, line) for path, line, value in skipped if not self._is_inert_choice(path, value)]
        self.skipped.update(unknown)
        return not unknown

    def _skipped(self, owner: Instance, attribute: str) -> Iterator[tuple[str, int, ast.expr]]:
        """The values that the attribute may be given, and was not in any run."""
        for path, statement, value in self._assignments_to(owner, attribute):
            parts = _alternatives(value)
            for part in parts:
                if not self._was_evaluated(part, statement, len(parts) == 1):
                    yield path, statement.lineno, part

    def _subclasses_of(self, owner: Instance) -> list[tuple[str, ast.ClassDef]]:
        if owner.cls.node not in self._subclasses:
            self._subclasses[owner.cls.node] = list(self._elsewhere.subclasses(owner.cls.name))
        return self._subclasses[owner.cls.node]

    def _named(self, scope: Scope, call: ast.Call) -> list[Value]:
        """A call that did not run calls what the same words call elsewhere in the function."""
        name = dotted(call.func)
        alike = (part for part in in_scope(scope.node) if isinstance(part, ast.Call) and dotted(part.func) == name)
        return [value for part in alike for value in self._callees.get(part, {}).values()] if name else []

    def _assignments_to(self, owner: Instance, attribute: str) -> list[_Assignment]:
        found: list[_Assignment] = []
        own = [(cls.module.path, cls.node) for cls in owner.cls.mro or () if not cls.module.is_summary]
        for path, cls in (*own, *self._subclasses_of(owner)):
            if cls not in self._assignments:
                index = self._assignments[cls] = defaultdict(list)
                for part in ast.walk(cls):
                    if isinstance(part, ast.Assign | ast.AnnAssign):
                        for name, value in bindings(part):
                            index[(name or "").partition(".")[2]].append((path, part, value))
            found += self._assignments[cls].get(attribute, ())
        return found

    def _was_evaluated(self, value: ast.expr, statement: ast.stmt, is_alone: bool) -> bool:
        return self.has_run(value) if isinstance(value, ast.Call) else is_alone and self.has_run(statement)

    def _is_inert_choice(self, path: str, value: ast.expr) -> bool:
        """One of torch's own layers or functions, none of which keeps its input."""
        name = self.library_name(path, value.func if isinstance(value, ast.Call) else value)
        return isinstance(value, ast.Constant) or name.startswith("torch.")

    def may_be_replaced(self, layer: Instance) -> bool:
        """Whether an option that did not run may leave the layer out, or put one such as `Identity` in its place."""
        if layer.site.node not in self._replaceable:
            self._replaceable[layer.site.node] = self._is_made_by_choice(layer.site)
        return self._replaceable[layer.site.node] or layer.cls in self._rivals

    def _is_made_by_choice(self, site: Site) -> bool:
        maker = dotted(getattr(site.node, "func", None))
        if not site.call.function or maker is None or maker in parameter_names(site.call.definition):
            return bool(site.call.function)
        for outer in self.revision.editor(site).outwards(site.node):
            if outer is site.call.definition:
                break
            if isinstance(outer, ast.If | ast.IfExp | ast.Match | ast.BoolOp) and not self._ran_whole(outer):
                return True
        if not isinstance(site.statement, ast.Return):
            return False
        returns = (part for part in in_scope(site.call.definition) if isinstance(part, ast.Return))
        caller = site.call.caller
        return not all(map(self.has_run, returns)) or (caller is not None and self._is_made_by_choice(caller))

    def _ran_whole(self, choice: ast.AST) -> bool:
        """Every arm ran, so the run has seen all that can stand there."""
        if not isinstance(choice, ast.If | ast.IfExp) or not choice.orelse:
            return False
        arms = [choice.body, choice.orelse] if isinstance(choice, ast.IfExp) else [*choice.body, *choice.orelse]
        return all(map(self.has_run, arms))


def _alternatives(whole: ast.expr | None) -> list[ast.expr]:
    pending, found = [whole], []
    while pending:
        value = pending.pop()
        if isinstance(value, ast.IfExp):
            pending += [value.body, value.orelse]
        elif isinstance(value, ast.BoolOp):
            pending += value.values
        elif value is not None:
            found.append(value)
    return found


def _member(owner: Instance, name: str) -> list[Value]:
    if name in owner.members:
        return layers_in(owner.members[name])
    method = class_member(owner.cls, name)
    if isinstance(method, Function) and method.binding in ("method", "static"):
        return [Bound(method, [owner]) if method.binding == "method" else method]
    return []


def layers_in(value: Value) -> list[Value]:
    options = options_of(value.value if isinstance(value, Maybe) else value)
    return [option for option in options if not isinstance(option, Const)]
