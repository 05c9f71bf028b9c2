"""What each expression's value may share, and what assigning it does."""

from __future__ import annotations

import ast
from abc import abstractmethod
from functools import cached_property
from typing import Final

from bot.fixes.sharing import calls, ops
from bot.fixes.sharing.shares import CONTAINER, FRESH, Holder, Mark, Share, names_in, union
from bot.fixes.sharing.tracker import COPY, Tracker
from bot.fixes.sharing.variables import Variables, variables_of
from bot.fixes.syntax import dotted, in_scope

_VIEWS: Final = frozenset({"T", "mT", "H", "mH", "data", "real", "imag"})
_Comprehension = ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp


class Expressions(Tracker):
    _operand: Share = FRESH

    @abstractmethod
    def unseen_hook(self, call: ast.Call, /) -> Holder | None: ...

    @cached_property
    def variables(self) -> Variables:
        variables = variables_of(self.scope.node)
        for line in self.knowledge.dropped_in(self.scope):  # it may have done anything with any of them
            variables.captured.update(dict.fromkeys(variables.local, ast.Pass(lineno=line)))
        return variables

    @cached_property
    def _tensor_names(self) -> dict[str | None, bool]:
        """For code that did not run: the variables that were a tensor wherever the run read one in them."""
        names: dict[str | None, bool] = {}
        for part in in_scope(self.scope.node):
            if isinstance(part, ast.Name | ast.Attribute):
                if self.knowledge.was_sequence(part):
                    names[dotted(part)] = False
                elif self.knowledge.was_tensor(part):
                    names.setdefault(dotted(part), True)
        return names

    def is_builtin(self, name: str) -> bool:
        return name not in self.variables.local and not self.knowledge.library_name(self.scope.path, ast.Name(name))

    def is_tensor(self, node: ast.expr) -> bool:
        if node in self.tensors or node in self.pieces:
            return True
        if isinstance(node, ast.Subscript) or (isinstance(node, ast.Attribute) and node.attr in _VIEWS):
            return self.is_tensor(node.value)
        if isinstance(node, ast.BinOp):
            return self.is_tensor(node.left) or self.is_tensor(node.right)
        if isinstance(node, ast.UnaryOp):
            return self.is_tensor(node.operand)
        return self.knowledge.was_tensor(node) or self._tensor_names.get(dotted(node) or "", False)

    def evaluate(self, node: ast.expr) -> Share:
        share, question = self._value(node), self.question
        if node is question.copied:
            return frozenset({COPY})
        if node is question.operand:
            self._operand = share
        self.finish(node)
        return share

    def finish(self, node: ast.AST) -> None:
        if node is self.question.after:
            follows, operand = self.question.follows or "", self.question.operand
            share = self.aliases.of(follows) if follows in self.aliases.shares else self._operand
            # An item of a list is replaced in the list, for all who have that.
            self.ask(share - CONTAINER if isinstance(operand, ast.Subscript) else share, node)

    def _value(self, node: ast.expr) -> Share:
        match node:
            case ast.Name():
                if node not in self.receivers:
                    self.expose(node.id, node)
                return self._read(node, node.id)
            case ast.Attribute():
                return self._attribute(node)
            case ast.Call():
                return calls.call(self, node, self.unseen_hook)
            case ast.Subscript():
                whole, _ = self.each([node.value, node.slice])
                if self.knowledge.is_gathered(node):
                    self.tensors.add(node)
                    return FRESH
                items, at = self.items.get(node.value, []), getattr(node.slice, "value", None)
                return items[at] if isinstance(at, int) and at < len(items) else self.item_of(whole, node.value)
            case ast.BinOp():
                both = union(self.each([node.left, node.right]))
                are_items = isinstance(node.left, ast.Subscript) and isinstance(node.right, ast.Subscript)
                if self.is_tensor(node) or not (Mark.CONTAINER in both or (are_items and isinstance(node.op, ast.Add))):
                    return FRESH
                return both if isinstance(node.op, ast.Add) else both | {self.holder(calls.REPEATED, node)}
            case ast.NamedExpr():
                return self.assign(node.target, self.evaluate(node.value))
            case ast.IfExp():
                self.evaluate(node.test)
                return self.evaluate(node.body) | self.evaluate(node.orelse)
            case ast.Yield() | ast.YieldFrom():
                holder = self.holder("is yielded", node, is_sure=True)
                self.escape(self.evaluate(node.value) if node.value else FRESH, holder)
                return frozenset({holder})
            case ast.Lambda():
                self.define(node)
                return FRESH
            case ast.ListComp() | ast.SetComp() | ast.GeneratorExp() | ast.DictComp():
                return self._comprehension(node)
        if self.knowledge.is_template(self.scope.path, node):  # unlike an f-string, it keeps the objects
            fields = (part for field in ast.iter_child_nodes(node) for part in ast.iter_child_nodes(field))
            kept = self.each(part for part in fields if isinstance(part, ast.expr))
            self.escape(union(kept), self.holder("is kept in a template string", node))
            return FRESH
        shares = self.each(part for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr))
        parts = union(shares)
        if isinstance(node, ast.Tuple | ast.List | ast.Set | ast.Dict):
            is_repeated = sum(len(names_in(share)) for share in shares) > len(names_in(parts))
            return parts | CONTAINER | ({self.holder(calls.REPEATED, node)} if is_repeated else FRESH)
        is_same = isinstance(node, ast.BoolOp | ast.Starred | ast.Await) or isinstance(getattr(node, "op", 0), ast.UAdd)
        return parts if is_same else FRESH

    def define(self, function: ast.Lambda | ast.FunctionDef | ast.AsyncFunctionDef) -> None:
        for default in filter(None, (*function.args.defaults, *function.args.kw_defaults)):
            self.escape(self.evaluate(default), self.holder("is a function's default", default, is_sure=True))

    def _read(self, node: ast.expr, name: str) -> Share:
        if name not in self.variables.local and "." not in name:
            return frozenset({self.holder(f"is in `{name}`, a variable from outside the function,", node)})
        share = self.aliases.of(name)
        if Mark.STALE in share:
            self.holders[self.holder(f"is read again as `{name}`", node, is_sure=True)] = None
        if self.knowledge.was_tensor(node):
            return share - {Mark.STALE, Mark.CONTAINER}
        return share - {Mark.STALE} | (CONTAINER if self.knowledge.was_sequence(node) else FRESH)

    def _attribute(self, node: ast.Attribute) -> Share:
        if node.attr in ops.METADATA and not self.question.reshapes:
            if not isinstance(node.value, ast.Name):
                self.evaluate(node.value)
            return FRESH
        if node.attr == "grad" and isinstance(node.value, ast.Name) and self.knowledge.was_leaf(node.value):
            return frozenset({self.holder("is in the attribute `grad`", node)})  # none of the leaf's own memory
        self.receivers.add(node.value)
        whole = self.evaluate(node.value)
        if node.attr in _VIEWS and self.is_tensor(node.value):
            return whole
        if getters := self.knowledge.getters(self.scope, node):
            return calls.read_property(self, node, getters)
        name = dotted(node) or ""
        holder = self.holder(f"is in the attribute `{node.attr}`", node)
        if name in self.aliases.shares:
            return self._read(node, name) | {holder}
        if self.knowledge.owners(self.scope, node):
            return frozenset({holder}) | (CONTAINER if self.knowledge.was_sequence(node) else FRESH)
        return FRESH if node.attr in ops.METADATA else whole | {holder}

    def item_of(self, whole: Share, source: ast.expr) -> Share:
        """A view if it is a tensor. The item of anything else may be in other containers too."""
        if Mark.CONTAINER not in whole and self.is_tensor(source):
            return whole
        return whole - CONTAINER | {self.holder("is an item of a container", source)}

    def _comprehension(self, node: _Comprehension) -> Share:
        """Its variables are taken for the function's own, which they add to and never replace."""
        for generator in node.generators:
            item = self.item_of(self.evaluate(generator.iter), generator.iter)
            for target in ast.walk(generator.target):
                if isinstance(target, ast.Name):
                    self.aliases.bind(target.id, item | self.aliases.of(target.id))
            self.each(generator.ifs)
        parts = [node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt]
        self.each(parts)  # a second item meets what the first has done
        items = union(self.each(parts))
        return items | CONTAINER | ({self.holder(calls.REPEATED, node)} if names_in(items) else FRESH)

    def assign(self, target: ast.expr, share: Share, source: ast.expr | None = None) -> Share:
        """Gives the value's share with the new name in it."""
        name = dotted(target) or ""
        if isinstance(target, ast.Starred):
            return self.assign(target.value, share | CONTAINER)
        if isinstance(target, ast.Tuple | ast.List):
            return self._unpack(target, share, source or target)
        if isinstance(target, ast.Name):
            if name not in self.variables.local or name in self.variables.captured:
                share = self.capture(name, share, target)
            if COPY in share:
                self.escape(share, self.holder("is passed on", target, is_sure=True))
            fields = self.fields.get(source or target, {})
            for old in [one for one in self.aliases.shares if one.startswith(f"{name}.")]:
                attribute = old.partition(".")[2]
                unknown = frozenset({self.holder(f"is in the attribute `{attribute}`", target)})
                self.aliases.bind(old, fields.get(attribute, unknown))
            self.aliases.bind(name, share)
            return share | {name}
        assert isinstance(target, ast.Attribute | ast.Subscript)
        self.receivers.update([target.value] if isinstance(target, ast.Attribute) else ())
        self.pending.append(share)
        whole = self.evaluate(target.value)
        self.pending.pop()
        if isinstance(target, ast.Subscript):
            self.evaluate(target.slice)
            self.write(whole, target)
            self.finish(target)
            if Mark.CONTAINER not in whole and self.is_tensor(target.value):
                return share  # its values are copied in
            return self.escape(share, self.holder("is put in a container", target))
        held = self.escape(share, self.holder(f"is kept in the attribute `{target.attr}`", target))
        if name in self.aliases.shares:
            self.aliases.bind(name, share)
        return held

    def capture(self, name: str, share: Share, node: ast.AST) -> Share:
        reader = self.variables.captured.get(name, node)
        return self.escape(share, self.holder(f"is in `{name}`, which other code can read,", reader))

    def _unpack(self, target: ast.Tuple | ast.List, share: Share, source: ast.expr) -> Share:
        items = self.items.get(source)
        if items and len(items) == len(target.elts) and not any(isinstance(one, ast.Starred) for one in target.elts):
            return self.assign_each(target.elts, items)
        item = self.item_of(share, source)
        for part in target.elts:
            bound = self.assign(part, item)
            item = bound if item else item  # the results of an op that makes new memory share none
            share |= bound
        return share

    def assign_each(self, targets: list[ast.expr], shares: list[Share]) -> Share:
        """As in `a, b = b, a`: each value waits in a variable of its own while the others are assigned."""
        waiting = [f"<{position}>" for position in range(len(shares))]
        for position, (name, share) in enumerate(zip(waiting, shares, strict=True)):
            earlier = (other for other, one in zip(waiting[:position], shares, strict=False) if names_in(one & share))
            self.aliases.bind(name, share | set(earlier))
        result = union([self.assign(one, self.aliases.of(name)) for one, name in zip(targets, waiting, strict=True)])
        for name in waiting:
            self.aliases.bind(name, FRESH)
        return result - set(waiting) | CONTAINER
