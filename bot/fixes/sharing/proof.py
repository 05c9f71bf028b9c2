"""The questions that a strategy asks before it edits. Each gives what stands in the way, or nothing."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Final

from bot import limits
from bot.engine.sites import Site
from bot.engine.values import Instance, Value
from bot.fixes.plan import Revision
from bot.fixes.sharing.calls import is_switched_off
from bot.fixes.sharing.knowledge import Knowledge, Scope, layers_in, scope_of
from bot.fixes.sharing.shares import Holder
from bot.fixes.sharing.tracker import COPY, Question
from bot.fixes.sharing.walk import Program, TooLarge, Walk
from bot.fixes.syntax import FUNCTIONS, contains, in_scope

_UNSEEN_CALLER: Final = Holder("comes from a caller that was not analysed", "", 0)
_TOO_LARGE: Final = Holder("passes through more code than could be followed", "", 0)
_CALLED_AS_MODULE: Final = ("forward", "__call__")


def _widened(revision: Revision, program: Program, holders: list[Holder]) -> Program | None:
    """With what another run adds, which has every option open and gets to the lines that were not understood."""
    knowledge = program.knowledge
    lines = {*knowledge.skipped, *((holder.path, holder.line) for holder in holders if holder.line)}
    unrun = tuple(sorted(line for line in lines if not knowledge.has_run_line(*line)))
    if len(knowledge.traces) > limits.SHARING_RUNS or not unrun:
        return None
    return Program(Knowledge(revision, [*knowledge.traces, revision.with_options_open(unrun)]))


def _attempt(revision: Revision, proof: Callable[[Program], list[Holder]]) -> list[Holder]:
    program: Program = revision.program or Program(Knowledge(revision, [revision.trace]))
    while True:
        revision.program = program
        try:
            holders = proof(program)
        except TooLarge:
            return [_TOO_LARGE]
        is_settled = not holders or any(holder.is_sure for holder in holders)
        if is_settled or (wider := _widened(revision, program, holders)) is None:
            return holders
        program = wider


def other_holders(revision: Revision, sites: Sequence[Site], question: Question) -> list[Holder]:
    """Whatever would miss a write that went to new memory. The question has to come up at each of the sites."""
    return _attempt(revision, lambda program: _holders(program, sites, question, 0))


def _holders(program: Program, sites: Iterable[Site], question: Question, depth: int) -> list[Holder]:
    revision = program.knowledge.revision
    wanted: dict[Scope, set[ast.AST]] = {}
    for site in sites:
        wanted.setdefault(scope_of(site.call), set()).add(question.after or site.node)
        for sibling in () if question.after else _other_users(revision, site):
            wanted.setdefault(sibling, set())
    found: list[Holder] = []
    for scope, nodes in wanted.items():
        walk = program.walk(scope, question)
        found += walk.holders
        found += [walk.holder("passes through code that was not followed", node) for node in nodes - walk.asked_at]
        for parameter in sorted(walk.borrowed):
            found += _in_callers(program, walk, parameter, depth)
    return sorted(set(found), key=lambda one: (not one.is_sure, one.path, one.line, one.what))


def _other_users(revision: Revision, site: Site) -> Iterator[Scope]:
    """The methods of the same class that name the layer or method which is called here."""
    editor, name = revision.editor(site), getattr(getattr(site.node, "func", None), "attr", None)
    owner = editor.parent(site.call.definition)
    for method in owner.body if name and isinstance(owner, ast.ClassDef) else ():
        calls = (part.func for part in in_scope(method) if isinstance(part, ast.Call))
        if isinstance(method, FUNCTIONS) and any(getattr(func, "attr", None) == name for func in calls):
            yield Scope(site.path, method)


def _in_callers(program: Program, walk: Walk, parameter: str, depth: int) -> list[Holder]:
    knowledge, definition = walk.knowledge, walk.scope.node
    activations = knowledge.activations_of(definition)
    spared = frozenset(owner for _, owner in activations if _has_it_switched_off(owner, walk.question))
    callers = [call.caller for call, owner in activations if owner not in spared]
    if not callers or None in callers:
        return [_UNSEEN_CALLER]
    if depth >= limits.SHARING_CALLER_LEVELS:
        return [_TOO_LARGE]
    question = Question(parameter=(definition, parameter), spared=spared, reshapes=walk.question.reshapes)
    found = _holders(program, filter(None, callers), question, depth + 1)
    return [*found, *_unseen_callers(knowledge, walk.scope)]


def _has_it_switched_off(owner: Value | None, question: Question) -> bool:
    members = owner.members.values() if isinstance(owner, Instance) else ()
    layers = [one for member in members for one in layers_in(member) if isinstance(one, Instance)]
    asked = [layer for layer in layers if layer.site.node in question.made_at]
    return bool(asked) and all(map(is_switched_off, asked))


def _unseen_callers(knowledge: Knowledge, scope: Scope) -> list[Holder]:
    """The first place that names the function, or the class whose `forward` it is, and that did not run."""
    tree, name = knowledge.revision.tree, getattr(scope.node, "name", "")
    if name in _CALLED_AS_MODULE:
        module = tree.parse(scope.path)
        classes = (part for part in ast.walk(module) if isinstance(part, ast.ClassDef)) if module else ()
        name = next((cls.name for cls in classes if scope.node in cls.body), name)
    word = re.compile(rb"\b%s\b" % re.escape(name.encode()))
    for path in tree.python_paths if name else ():
        data = tree.read(path)
        module = tree.parse(path) if name.encode() in data and word.search(data) else None
        defines = module and any(getattr(part, "name", "") == name for part in module.body)
        if module and (path == scope.path or not defines) and (use := _unrun_use(knowledge, module, name)):
            return [Holder("may come from a caller that was not analysed,", path, use.lineno)]
    return []


def _unrun_use(knowledge: Knowledge, module: ast.Module, name: str) -> ast.expr | None:
    for part in ast.walk(module):
        if isinstance(part, ast.Call) and not knowledge.has_run(part):
            named = () if getattr(part.func, "id", "") in ("super", "isinstance") else (part.func, *part.args)
            is_lookup = getattr(part.func, "id", "") == "getattr"
            for one in named:
                text = one.value if is_lookup and isinstance(one, ast.Constant) else None
                if name in (getattr(one, "id", None), getattr(one, "attr", None), text):
                    return one
        elif isinstance(part, ast.Assign) and not knowledge.has_run(part) and getattr(part.value, "attr", "") == name:
            return part.value
    return None


def users_of_copy(revision: Revision, site: Site, operand: ast.expr) -> list[Holder]:
    """Whatever would write, keep or pass on a clone that stood in place of this expression."""

    def users(program: Program) -> list[Holder]:
        walk = program.walk(scope_of(site.call), Question(copied=operand))
        if COPY.parameter in walk.keeps:
            return [walk.keeps[COPY.parameter]]
        if COPY in walk.summary().returns:
            return [walk.holder("may be passed on", operand, is_sure=True)]
        return [walk.holder("may be written", operand, is_sure=True)] if COPY.parameter in walk.writes else []

    return _attempt(revision, users)


def may_write_within(revision: Revision, site: Site, parts: list[ast.stmt | ast.expr]) -> bool:
    def writers(program: Program) -> list[Holder]:
        walk = program.walk(scope_of(site.call), Question())
        changes = (node for node in walk.changes if isinstance(node, ast.expr | ast.stmt))
        inside = (node for node in changes if any(contains(part, node) for part in parts))
        return [walk.holder("may be written", node, is_sure=True) for node in inside]

    return bool(_attempt(revision, writers))
