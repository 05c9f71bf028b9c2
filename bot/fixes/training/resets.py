"""Starts each iteration afresh, where detaching what it carries over would train wrongly."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import Final

from bot.autograd.events import Load
from bot.engine.sites import Site
from bot.engine.values import Instance
from bot.faults.second_backward import SecondBackward
from bot.fixes.edits import Edit, Unfit
from bot.fixes.plan import Plan, Revision, site_of
from bot.fixes.syntax import (
    FUNCTIONS,
    bound_names,
    called_name,
    changed_names,
    contains,
    dotted,
    end_of,
    in_scope,
    parameter_names,
    read_names,
    receiver_of,
    start_of,
)
from bot.fixes.training.carried import Inheritance
from bot.fixes.training.cuts import Cuts
from bot.fixes.training.detach import after_step
from bot.fixes.training.recompute import check_repeatable
from bot.fixes.training.schedule import Schedule
from bot.model.kinds import Strategy

_AFRESH: Final = (
    "{} now starts afresh in each iteration, so its value no longer carries over. "
    "Detaching it would keep the value, but {}."
)
_STARVES: Final = "the parameters that it starts from would get a gradient in the first iteration only"
_PILES_UP: Final = "every loss would still hold the terms of all earlier iterations"
_CONTINUES: Final = "each sequence would start from the end of the one before"
_TRUNCATED: Final = (
    "Gradients no longer flow back into earlier iterations: what is carried over counts as a constant. "
    "The parameters that the state starts from learn only in the first iteration after each restart."
)
_SUMMARY: Final = "Start each iteration afresh, so that it holds nothing of the graph that the last one freed."


def _is_empty_list(statement: ast.stmt, name: str) -> bool:
    if not isinstance(statement, ast.Assign):
        return False
    pairs = (
        pair
        for target in statement.targets
        for pair in zip(getattr(target, "elts", [target]), _parts(target, statement.value), strict=False)
    )
    return any(dotted(target) == name and ast.unparse(value) in ("[]", "list()") for target, value in pairs)


def _parts(target: ast.expr, value: ast.expr) -> list[ast.expr]:
    return getattr(value, "elts", []) if isinstance(target, ast.Tuple) else [value]


def is_from_self(statement: ast.stmt, name: str, method: ast.AST) -> bool:
    """It sets the attribute from no argument, no local variable and no earlier value."""
    inputs = (parameter_names(method) | {one for one in bound_names(method) if "." not in one}) - {"self"}
    return isinstance(statement, ast.Assign) and read_names(statement).isdisjoint({name, *inputs})


def _appended(node: ast.AST) -> set[str]:
    calls = (part for part in in_scope(node) if called_name(part) == "append")
    return {name for call in calls if (name := dotted(receiver_of(call)))}


class Carried:
    """What one iteration of a loop hands to the next."""

    def __init__(self, revision: Revision, fault: SecondBackward) -> None:
        if fault.loop is None or not isinstance(fault.loop.node, ast.For | ast.While):
            raise Unfit
        self.fault, self.schedule, self.loop = fault, Schedule(revision, fault), fault.loop.node
        self.inherited = Inheritance(self.schedule, fault.backward, fault.loop)
        stack = fault.backward.site.stack()
        self.home = next(site for site in stack if any(loop is fault.loop for loop, _ in site.loops))
        self.editor = revision.editor(self.home)
        self.scope = self.editor.scope_of(self.loop)
        # The loops between this one and the read: where there is one, each iteration runs a whole sequence.
        loops = [loop for loop, _ in fault.used_at.loops]
        self.inner = loops[loops.index(fault.loop) + 1 :] if fault.loop in loops else []
        self.starves = fault.link in self.schedule.wanted() or not self.schedule.own_parameters()
        self.starves &= not self.inherited.is_repeated(fault.link)

    def _start_of(self, name: str) -> ast.stmt:
        """The statement that last sets a variable before the loop."""
        for outer in self.editor.outwards(self.loop):
            if outer is self.scope:
                break
            block = self.editor.block_of(outer) if isinstance(outer, ast.stmt) else []
            before = block[: block.index(outer)] if isinstance(outer, ast.stmt) else []
            if setting := [one for one in before if name in changed_names(one) and not isinstance(one, FUNCTIONS)]:
                return setting[-1]
        raise Unfit

    def _is_read_afterwards(self, name: str) -> bool:
        later = (one for one in in_scope(self.scope) if isinstance(one, ast.Name) and start_of(one) > end_of(self.loop))
        first = min((one for one in later if one.id == name), key=start_of, default=None)
        return first is not None and isinstance(first.ctx, ast.Load)

    def _variable(self) -> tuple[Load, str]:
        load = self.fault.carrier
        if load is None or load.call is not self.home.call or (name := dotted(load.node)) is None:
            raise Unfit
        return load, name

    def _restart(self, lines: list[str]) -> Edit:
        """At the top of the loop, if every iteration runs the backward, and otherwise after that."""
        statement = self.home.statement
        arms = [one for one in self.editor.outwards(statement) if isinstance(one, ast.If) and contains(self.loop, one)]
        skips = any(isinstance(part, ast.Continue) for part in in_scope(self.loop))
        if arms or (skips and not self.inner):
            return self.editor.after(self.editor.block_of(statement)[-1], lines)
        return self.editor.before(self.loop.body[0], lines)

    def _plan(self, edits: list[Edit], names: list[str], why: str) -> Plan:
        subject = " and ".join(f"`{name}`" for name in names)
        caveat = _AFRESH.format(f"Each of {subject}" if names[1:] else subject, why)
        return Plan(Strategy.RESET_CARRIED, edits, _SUMMARY, (caveat,))

    @property
    def _runs_a_sequence(self) -> bool:
        ops = {save.op for node in self.schedule.stale for save in node.saves}
        return bool(self.inner) or any(op.startswith(("lstm", "gru", "rnn")) and "cell" not in op for op in ops)

    @property
    def is_one_sequence(self) -> bool:
        """The loop runs the time steps of a state that is set just before it, and one step follows them all."""
        _, name = self._variable()
        block = self.editor.block_of(self.loop)
        later = (part for one in block[block.index(self.loop) + 1 :] for part in in_scope(one))
        is_state = name in bound_names(self.loop) and self._start_of(name) in block
        return is_state and any(called_name(part) == "step" for part in later)

    def variable_reset(self) -> Plan:
        """A state that starts from a parameter, or a sum of an inner loop's losses."""
        load, name = self._variable()
        start = self._start_of(name)
        if not isinstance(start, ast.Assign) or self.editor.scope_of(start) is not self.scope:
            raise Unfit
        is_sum = bool(self.inner) and isinstance(start.value, ast.Constant) and start.value.value == 0
        if is_sum and self.inherited.is_only_added(self.fault.link) and not self._is_read_afterwards(name):
            return self._plan([self._restart([f"{name} = {self.editor.text(start.value)}"])], [name], _PILES_UP)
        if not self.starves:
            raise Unfit
        if any(isinstance(one, ast.For | ast.While) for one in self.editor.outwards(start)):
            return self._truncated(load, start)
        if not self._runs_a_sequence or read_names(start) & changed_names(self.loop):
            raise Unfit
        check_repeatable(self.schedule, start, self.schedule.stale)
        return self._plan([self._restart(self.editor.copy(start))], sorted(bound_names(start)), _STARVES)

    def _truncated(self, load: Load, start: ast.stmt) -> Plan:
        """An outer loop restarts the state from a parameter, which so keeps learning."""
        is_computed = any(self.schedule.runs_in(start, node.site) for node in self.schedule.stale)
        if is_computed or not self.inherited.has_been_trained(self.fault.link):
            raise Unfit
        edits = after_step(self.schedule, Cuts(self.schedule, lambda *_: True), load)
        summary = "Detach what one iteration hands to the next, so that backward stays within the current one."
        return Plan(Strategy.DETACH_CARRIED, edits, summary, (_TRUNCATED,))

    def _kept_in(self) -> str:
        """The list that the old tensor was appended to."""
        sites = (site for site in (self.fault.made_at, *self.fault.link.site.stack()) if site.call is self.home.call)
        names = {name for site in sites for name in _appended(site.statement)}
        if len(names) != 1:
            raise Unfit
        return names.pop()

    def _reads_of(self, name: str) -> list[ast.expr]:
        """Within the loop, other than to append."""
        filled = {receiver_of(part) for part in in_scope(self.loop) if called_name(part) == "append"}
        parts = (part for part in in_scope(self.loop) if isinstance(part, ast.Name | ast.Attribute))
        return [part for part in parts if dotted(part) == name and part not in filled]

    def lists_emptied(self) -> Plan:
        """A list of loss terms. Those that are filled and read along with it, such as the rewards, stay in step."""
        kept = self._kept_in()
        if not self.inherited.is_only_added(self.fault.link):
            raise Unfit
        filling = [one for one in self.loop.body if kept in _appended(one)]
        if not isinstance(filling[0] if filling else None, ast.For | ast.While):
            filling = self.loop.body
        names = {name for one in filling for name in _appended(one) - bound_names(self.loop)}
        end = end_of(self.home.statement)
        names = {name for name in names if any(start_of(read) < end for read in self._reads_of(name))}
        if kept not in names or any(map(self._is_read_afterwards, names)):
            raise Unfit
        if not all(_is_empty_list(self._start_of(name), name) for name in names):
            raise Unfit
        return self._plan([self._restart([f"{name} = []" for name in sorted(names)])], sorted(names), _PILES_UP)

    def stored_detached(self) -> list[Edit]:
        """A bank that an iteration adds to after it has read it, so that only later ones see the new entry."""
        kept, site = self._kept_in(), self.fault.made_at
        call = getattr(site.statement, "value", None)
        if self.starves or self.inner or not isinstance(call, ast.Call) or site.node not in call.args:
            raise Unfit
        uses = (read for read in self._reads_of(kept) if start_of(read) < end_of(self.home.statement))
        if any(start_of(read) > start_of(call) for read in uses) or not self.inherited.has_been_trained(
            self.fault.link
        ):
            raise Unfit
        if not any(load.node is site.node and hasattr(load.value, "storage") for load in self.schedule.trace.loads):
            raise Unfit
        return self.editor.call_on(call.args[0], "detach")

    @property
    def is_known_by_absence(self) -> bool:
        """The code asks `locals()` for the variable, to tell the first step of an inner loop."""
        asked = {
            part.left.value
            for part in in_scope(self.loop)
            if isinstance(part, ast.Compare) and isinstance(part.left, ast.Constant)
            if called_name(part.comparators[0]) in ("locals", "globals", "vars", "dir")
        }
        return bool(self.inner) and self.fault.carrier is not None and dotted(self.fault.carrier.node) in asked

    def variable_deleted(self) -> Plan:
        _, name = self._variable()
        if not self.is_known_by_absence or self._is_read_afterwards(name):
            raise Unfit
        last = [one for one in self.loop.body if name in read_names(one) | bound_names(one)][-1]
        if any(isinstance(part, ast.Continue | ast.Break) for part in in_scope(self.loop)):
            raise Unfit
        return self._plan([self.editor.after(last, [f"del {name}"])], [name], _CONTINUES)

    def _owner_of(self, site: Site) -> str:
        """How the loop's function spells the `self` of a method that it calls, directly or through others."""
        stack = site.stack()
        path = ""
        for outer in stack[[one.call for one in stack].index(self.home.call) : -1]:
            callee = dotted(getattr(outer.node, "func", None))
            is_module = any(one.site.node is outer.node for one in self.schedule.trace.forwards)
            step = callee if is_module else dotted(receiver_of(outer.node))
            if step is None or (path and step.partition(".")[0] != "self"):
                raise Unfit
            path = path + step.removeprefix("self") if path else step
        if not path or path.partition(".")[0] in bound_names(self.loop):
            raise Unfit
        return path

    def _resetters(self, load: Load, name: str) -> Iterator[tuple[ast.stmt, ast.Assign]]:
        """The methods of the reader's class that set the attribute from no argument and no earlier value."""
        record, editor = self.schedule.trace.record, self.schedule.revision.editor(load)
        receiver = next((first for call, first in record.activations if call is load.call), None)
        owner = editor.parent(load.call.definition)
        if not isinstance(receiver, Instance) or not isinstance(owner, ast.ClassDef):
            return
        for method in (one for one in owner.body if isinstance(one, FUNCTIONS)):
            for statement in method.body:
                is_set = name in bound_names(statement) - read_names(statement) and method is not load.call.definition
                if isinstance(statement, ast.Assign) and is_set:
                    yield method, statement

    def attribute_reset(self) -> Plan:
        """A module's own state, by the method that exists to reset it, or else as its constructor sets it."""
        load = self.fault.carrier
        if load is None or not (name := dotted(load.node) or "").startswith("self.") or load.call is self.home.call:
            raise Unfit
        uses = (one for one in self.fault.made_at.stack() if one.call.definition is load.call.definition)
        is_cache = self.starves and any(name in bound_names(one.statement) for one in uses)
        setting = (one for one in in_scope(load.call.definition) if isinstance(one, ast.Assign | ast.AugAssign))
        is_cache &= all(is_from_self(one, name, load.call.definition) for one in setting if name in bound_names(one))
        if not (self._runs_a_sequence or is_cache) or self.home.call not in [one.call for one in site_of(load).stack()]:
            raise Unfit
        owner, found = self._owner_of(site_of(load)), list(self._resetters(load, name))
        changed, activations = bound_names(load.call.definition), self.schedule.trace.record.activations
        looped = {call.definition for call, _ in activations if call.caller and call.caller.loops}
        why, spelt = _STARVES if self.starves else _CONTINUES, owner + name.removeprefix("self")
        for method, _ in found:
            if isinstance(method, ast.FunctionDef) and len(method.args.args) == 1 and method not in looped:
                body = method.body[1:] if ast.get_docstring(method) else method.body
                is_pure = all(isinstance(one, ast.Assign) and bound_names(one) <= changed for one in body)
                if is_pure and not method.decorator_list and not method.name.startswith("__"):
                    return self._plan([self._restart([f"{owner}.{method.name}()"])], [spelt], why)
        is_lazy = any(isinstance(one.value, ast.Constant) and one.value.value is None for _, one in found)
        if not self.starves or not is_lazy or any(method in looped for method, _ in found):
            raise Unfit
        return self._plan([self._restart([f"{spelt} = None"])], [spelt], why)
