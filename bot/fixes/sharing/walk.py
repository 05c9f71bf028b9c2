"""Walks every path through a function: both arms of each branch, and loops until nothing new is learnt."""

from __future__ import annotations

import ast
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from bot import limits
from bot.fixes.sharing.expressions import Expressions
from bot.fixes.sharing.hooks import UnseenHooks
from bot.fixes.sharing.knowledge import Knowledge, Scope
from bot.fixes.sharing.shares import CONTAINER, FRESH, Aliases, Given, Holder, Mark, Share, Summary, names_in, union
from bot.fixes.sharing.tracker import Question
from bot.fixes.syntax import FUNCTIONS, dotted, in_scope, parameter_names


class TooLarge(Exception):
    """The limit was reached before the walk was over."""


class Program:
    """What the walks through one revision have in common."""

    def __init__(self, knowledge: Knowledge) -> None:
        self.knowledge, self.statements = knowledge, 0
        self.hooks = UnseenHooks(knowledge, self.summary_of)
        self._summaries: dict[ast.AST, Summary | None] = {}

    def walk(self, scope: Scope, question: Question) -> Walk:
        walk = Walk(self, scope, question)
        walk.run()
        return walk

    def summary_of(self, scope: Scope) -> Summary | None:
        if scope.node not in self._summaries:
            self._summaries[scope.node] = None
            is_lazy = any(isinstance(part, ast.Yield | ast.YieldFrom) for part in in_scope(scope.node))
            if not is_lazy and self.statements < limits.SHARING_STATEMENTS // 2:
                self._summaries[scope.node] = self.walk(scope, Question()).summary()
        return self._summaries[scope.node]


class _Returned(NamedTuple):
    share: Share
    items: list[Share] | None
    fields: dict[str, Share]
    are_pieces: bool = False


@dataclass
class _Exits:
    broke: list[Aliases] = field(default_factory=list)
    continued: list[Aliases] = field(default_factory=list)


def _join(states: list[Aliases | None]) -> Aliases | None:
    joined = None
    for state in filter(None, states):
        joined = state.joined(joined)
    return joined


class Walk(Expressions):
    def __init__(self, program: Program, scope: Scope, question: Question) -> None:
        super().__init__(program.knowledge, scope, question)
        self._program = program
        self._loops: list[_Exits] = []
        self._tries: list[list[Aliases | None]] = []  # the states from which an exception can reach each `try`
        self._returns: list[_Returned] = []

    def summary_of(self, scope: Scope) -> Summary | None:
        return self._program.summary_of(scope)

    def unseen_hook(self, call: ast.Call) -> Holder | None:
        return self._program.hooks.on(call)

    def run(self) -> None:
        node = self.scope.node
        for part in in_scope(node):
            if isinstance(part, ast.Attribute) and isinstance(part.ctx, ast.Store) and isinstance(part.value, ast.Name):
                kept = self.holder(f"is in the attribute `{part.attr}` from one call to the next", part)
                self.aliases.shares.setdefault(dotted(part) or "", frozenset({kept}))
        signature = getattr(node, "args", None)
        packed = {one.arg for one in (signature.vararg, signature.kwarg) if one} if signature else set()
        for name in parameter_names(node):
            given = frozenset({Given(name)}) | (CONTAINER if name in packed else FRESH)
            self.aliases.bind(name, given)
            if name in self.variables.captured:
                self.capture(name, self.aliases.of(name), node)
        if isinstance(node, ast.Lambda):
            self._return(node.body)
        else:
            self._block(getattr(node, "body", []), self.aliases)

    def summary(self) -> Summary:
        def outside(share: Share) -> Share:
            return share - names_in(share)

        returns = self._returns
        tuples = [one.items or [] for one in returns]
        columns = zip(*tuples, strict=True) if len(set(map(len, tuples))) == 1 else ()
        names = set.intersection(*(set(one.fields) for one in returns)) if returns else set()
        return Summary(
            outside(union([one.share for one in returns])),
            [outside(union(list(column))) for column in columns] or None,
            {name: outside(union([one.fields[name] for one in returns])) for name in names},
            self.keeps,
            frozenset(self.writes),
            bool(returns) and all(one.are_pieces for one in returns),
        )

    def _block(self, body: list[ast.stmt], state: Aliases | None) -> Aliases | None:
        """The state after it, or None if no path gets there."""
        for statement in body:
            if state is None:
                break
            self._program.statements += 1
            if self._program.statements > limits.SHARING_STATEMENTS:
                raise TooLarge
            self.aliases = state.copy()
            state = self._statement(statement)
            for states in self._tries:
                states.append(self.aliases.copy())
        return state

    def _statement(self, node: ast.stmt) -> Aliases | None:
        match node:
            case ast.If():
                self.evaluate(node.test)
                before = self.aliases
                return _join([self._block(node.body, before), self._block(node.orelse, before)])
            case ast.For() | ast.AsyncFor() | ast.While():
                return self._loop(node)
            case ast.Try() | ast.TryStar():
                return self._try(node)
            case ast.With() | ast.AsyncWith():
                for item in node.items:
                    share = self.evaluate(item.context_expr) | {self.holder("comes from a context manager", node)}
                    if item.optional_vars:
                        self.assign(item.optional_vars, share)
                return self._block(node.body, self.aliases)
            case ast.Match():
                self.escape(self.evaluate(node.subject), self.holder("is bound by a pattern", node, is_sure=True))
                self.each(case.guard for case in node.cases if case.guard)
                before = self.aliases
                return _join([before, *(self._block(case.body, before) for case in node.cases)])
            case ast.Break() | ast.Continue():
                exits = self._loops[-1]
                (exits.broke if isinstance(node, ast.Break) else exits.continued).append(self.aliases)
            case ast.Return():
                self._return(node.value)
            case _:
                self._simple(node)
                return None if isinstance(node, ast.Raise) else self.aliases
        return None

    def _simple(self, node: ast.stmt) -> None:
        if isinstance(node, ast.Assign):
            self._assignment(node.targets, node.value)
        elif isinstance(node, ast.AnnAssign):
            if node.value:
                self._assignment([node.target], node.value)
        elif isinstance(node, ast.AugAssign):
            self._augmented(node)
        elif isinstance(node, FUNCTIONS):
            self.define(node)
        elif isinstance(node, ast.Delete):
            for name in (target.id for target in node.targets if isinstance(target, ast.Name)):
                self.aliases.bind(name, FRESH)
        else:
            parts = union(self.each(part for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr)))
            if isinstance(node, ast.Raise):
                self.escape(parts, self.holder("goes with an exception", node))

    def _assignment(self, targets: list[ast.expr], value: ast.expr) -> None:
        parts = [getattr(one, "elts", ()) for one in (targets[0], value)]
        is_paired = len(targets) == 1 and len(parts[0]) == len(parts[1]) > 0
        if is_paired and not any(isinstance(one, ast.Starred) for one in (*parts[0], *parts[1])):
            self.assign_each(list(parts[0]), self.each(parts[1]))
            return
        share = self.evaluate(value)
        for target in targets:
            share = self.assign(target, share, value)

    def _augmented(self, node: ast.AugAssign) -> None:
        target, value = self.each([node.target, node.value])
        self.write(target, node)
        is_arithmetic = self.is_tensor(node.target) or self.knowledge.wrote_only_tensors(node)
        if Mark.CONTAINER in target | value and not is_arithmetic:
            self.escape(value, self.holder("is put in a container", node))
            if isinstance(node.target, ast.Name):
                self.aliases.add(frozenset({node.target.id}), Mark.CONTAINER)
        self.finish(node)

    def _return(self, value: ast.expr | None) -> None:
        prefix = f"{dotted(value)}."
        fields = {
            name.removeprefix(prefix): one for name, one in self.aliases.shares.items() if name.startswith(prefix)
        }
        if isinstance(value, ast.Tuple) and not any(isinstance(one, ast.Starred) for one in value.elts):
            items, twice = self.each(value.elts), self.holder("is returned twice", value)
            counts = Counter(name for item in items for name in names_in(item))
            items = [item | {twice} if any(counts[name] > 1 for name in names_in(item)) else item for item in items]
            self._returns.append(_Returned(union(items) | CONTAINER, items, {}))
        elif value:
            share = self.evaluate(value)
            are_pieces = value in self.pieces
            fields = fields or self.fields.get(value, {})
            self._returns.append(_Returned(share, self.items.get(value), fields, are_pieces))

    def _loop(self, node: ast.For | ast.AsyncFor | ast.While) -> Aliases | None:
        source = f"<{node.lineno}>"  # the iterator holds it for as long as the loop runs
        if not isinstance(node, ast.While):
            self.aliases.bind(source, self.item_of(self.evaluate(node.iter), node.iter))
        exits, start = _Exits(), self.aliases
        self._loops.append(exits)
        while True:
            self.aliases = start.copy()
            if isinstance(node, ast.While):
                self.evaluate(node.test)
            else:
                if Mark.STALE in self.aliases.of(source):
                    self.holders[self.holder("is part of what a loop runs over", node, is_sure=True)] = None
                self.assign(node.target, self.aliases.of(source) - {Mark.STALE})
            tested = self.aliases
            again = _join([start, self._block(node.body, tested), *exits.continued]) or start
            if again.shares == start.shares:
                break
            start = again
        self._loops.pop()
        return _join([self._block(node.orelse, start.joined(tested)), *exits.broke])

    def _try(self, node: ast.Try | ast.TryStar) -> Aliases | None:
        states: list[Aliases | None] = [self.aliases]
        self._tries.append(states)
        done = self._block(node.body, self.aliases)
        raised = _join(states)
        ends = [self._block(node.orelse, done), *(self._block(handler.body, raised) for handler in node.handlers)]
        self._tries.pop()
        self._block(node.finalbody, _join(states))
        return self._block(node.finalbody, _join(ends))
