"""Ways round a write in an installed package, by edits to the calling code alone."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Final

from bot import limits
from bot.autograd.context import AS_REPORTED
from bot.engine.sites import Site, covers
from bot.faults.overwritten import OverwrittenSave, find_faults
from bot.fixes.editor import Editor
from bot.fixes.edits import Edit, Unfit, apply
from bot.fixes.plan import Plan
from bot.fixes.request import FixRequest, Refusal
from bot.fixes.search import fix_from
from bot.fixes.syntax import SIMPLE_STATEMENTS, called_name, dotted, end_of, keyword_of, start_of, targets_of
from bot.fixes.verify import Comparison, parses_as_well
from bot.model.diagnosis import Fix
from bot.model.kinds import Strategy
from bot.model.packages import is_installed
from bot.model.versions import Version
from bot.source import SourceTree

_HOOKS: Final = "with torch.autograd.graph.saved_tensors_hooks(lambda t: t.detach().clone(), lambda t: t):"
_HOOKS_SINCE: Final = (1, 10)
_FLAGS: Final = ("inplace", "in_place")
_COPY_SAVES: Final = "Have autograd keep copies of what this statement saves."
_PRICE_OF_COPIES: Final = (
    "Values stay the same, and gradients are those of the values as they were saved. But all that the statement saves, "
    "weights too, is copied and no longer checked by torch, so take this out once the package is mended.",
    "It does not work under `torch.func` or TorchScript, and it overrides other saved-tensor hooks meanwhile.",
)
_UNSHARED: Final = "Code that holds this tensor under another name no longer sees the package's write."
_NO_HOOKS: Final = Refusal("Before torch 1.10, autograd cannot be told to keep copies of what it saves.")
_NO_STATEMENT: Final = Refusal("No statement in this repository could be found to put the save inside a `with` block.")


def _patched(tree: SourceTree, edits: list[Edit]) -> SourceTree:
    files = apply(tree, edits)
    patched = tree.with_files(files)
    if not all(parses_as_well(tree, patched, path) for path in files):
        raise Unfit
    return patched


def _wrapped(editor: Editor, line: int) -> list[Edit]:
    found = [node for node in ast.walk(editor.module) if isinstance(node, SIMPLE_STATEMENTS) and covers(node, line)]
    # While a generator or coroutine waits, the hooks would apply to whatever runs meanwhile.
    if len(found) != 1 or any(isinstance(node, ast.Yield | ast.YieldFrom | ast.Await) for node in ast.walk(found[0])):
        raise Unfit
    statement = found[0]
    indent, lines = (
        editor.indent(statement),
        range(statement.lineno + 1, statement.lineno + len(editor.copy(statement))),
    )
    edits = [editor.insert(start_of(statement), f"{_HOOKS}\n{indent}{editor.step}")]
    edits += [editor.insert((number, 0), editor.step) for number in lines if editor.lines[number - 1].strip()]
    return edits if editor.imports_torch else [_import_torch(editor, statement), *edits]


def _import_torch(editor: Editor, statement: ast.stmt) -> Edit:
    """After the imports that come before the statement: those lines may set variables that torch reads."""
    imports = [node for node in editor.module.body if isinstance(node, ast.Import | ast.ImportFrom)]
    earlier = [node for node in imports if end_of(node) < start_of(statement)]
    return editor.after(earlier[-1], ["import torch"]) if earlier else editor.before(statement, ["import torch"])


def copy_saves(tree: SourceTree, stacks: Sequence[Sequence[tuple[str, int]]], torch: Version | None) -> Fix | Refusal:
    """Wraps the innermost statement that allows it, for each stack of the repository's lines that leads to a save."""
    if torch is not None and torch < _HOOKS_SINCE:
        return _NO_HOOKS
    edits: list[Edit] = []
    for stack in stacks:
        for path, line in reversed(stack):
            with suppress(Unfit):
                wider = [*edits, *_wrapped(Editor(tree, path), line)]
                patched, edits = _patched(tree, wider), wider
                break
        else:
            return _NO_STATEMENT
    return fix_from(tree, patched, [Plan(Strategy.CLONE_SAVED, edits, _COPY_SAVES)], _PRICE_OF_COPIES)


def _is_only_for(editor: Editor, argument: ast.expr, statement: ast.stmt) -> bool:
    """The value was computed for this call, and is not read afterwards: nobody here waits for the package's write."""
    if isinstance(argument, ast.Call | ast.BinOp):
        return not any(
            isinstance(part, ast.Name) and _is_read_again(editor, part, statement) for part in _inputs(argument)
        )
    if not isinstance(argument, ast.Name) or _is_read_again(editor, argument, statement):
        return False
    block = editor.block_of(statement)
    uses = [node for node in ast.walk(statement) if dotted(node) == argument.id and node not in targets_of(statement)]
    for earlier in reversed(block[: block.index(statement)]):
        if isinstance(earlier, ast.Assign) and list(map(dotted, earlier.targets)) == [argument.id]:
            is_fresh = isinstance(earlier.value, ast.Call | ast.BinOp)
            return is_fresh and all(use is argument or isinstance(editor.parent(use), ast.BinOp) for use in uses)
        uses += [node for node in ast.walk(earlier) if dotted(node) == argument.id]
    return False


def _inputs(expression: ast.expr) -> list[ast.expr]:
    """What a call's result may be a view of."""
    return [*expression.args, getattr(expression.func, "value", expression)] if isinstance(expression, ast.Call) else []


def _is_read_again(editor: Editor, name: ast.Name, statement: ast.stmt) -> bool:
    if name.id in map(dotted, targets_of(statement)):
        return False
    later = (node for node in ast.walk(editor.scope_of(statement)) if isinstance(node, ast.Name))
    return any(node.id == name.id and start_of(node) > end_of(name) for node in later)


def _clones(editor: Editor, site: Site) -> Iterator[Plan]:
    call = site.node
    if isinstance(call, ast.Call) and not isinstance(editor.parent(call), ast.Expr):  # else it is made for its write
        for argument in (*call.args, *(keyword.value for keyword in call.keywords if keyword.arg)):
            if _is_only_for(editor, argument, site.statement):
                yield Plan(Strategy.CLONE_BEFORE_WRITE, editor.call_on(argument, "clone"), "Hand the package a clone.")


def _flagged(tree: SourceTree, paths: Sequence[str]) -> dict[str, tuple[str, int]]:
    """The classes and functions that take the flag, with its name and how many arguments may come before it."""
    found: dict[str, tuple[str, int]] = {}
    for definition in (node for path in paths for node in getattr(tree.parse(path), "body", ())):
        members = definition.body if isinstance(definition, ast.ClassDef) else []
        function = next((one for one in members if getattr(one, "name", "") == "__init__"), definition)
        if isinstance(function, ast.FunctionDef):
            names = [one.arg for one in (*function.args.args, *function.args.kwonlyargs)][bool(members) :]
            if flag := next((name for name in names if name in _FLAGS), None):
                found[definition.name] = flag, names.index(flag)
    return found


def _flags(tree: SourceTree, fault: OverwrittenSave, site: Site) -> Iterator[Plan]:
    files = sorted((path for path in fault.trace.files if path in tree), key=lambda path: (path != site.path, path))
    flagged = _flagged(tree, list(filter(is_installed, files)))
    on_the_way = {one.call.function.partition(".")[0] for one in fault.site.stack()}
    for path in (path for path in files if flagged and not is_installed(path) and tree.parse(path)):
        editor = Editor(tree, path)
        calls = [
            node for node in ast.walk(editor.module) if isinstance(node, ast.Call) and called_name(node) in flagged
        ]
        for call in sorted(calls, key=lambda call: (call is not site.node, called_name(call) not in on_the_way)):
            flag, position = flagged[called_name(call)]
            keyword = keyword_of(call, flag)
            given = keyword.value if keyword else next(iter(call.args[position:]), None)
            if given is None and (keyword_of(call, None) or any(isinstance(one, ast.Starred) for one in call.args)):
                continue
            if given is None or getattr(given, "value", None) is True:
                with suppress(Unfit):
                    edit = editor.replace(given, "False") if given else editor.add_keyword(call, f"{flag}=False")
                    yield Plan(Strategy.DROP_FLAG, [edit], f"Pass the package `{flag}=False`.")


def _first_that_works(request: FixRequest, plans: Iterator[Plan]) -> Fix | None:
    for plan in islice(plans, limits.WORKAROUND_RERUNS):
        with suppress(Unfit):
            patched = _patched(request.tree, plan.edits)
            trace, comparison = request.reanalyse(patched, AS_REPORTED), Comparison(request, patched)
            if comparison.got_as_far(trace) and not comparison.outstanding(find_faults(trace)):
                return fix_from(request.tree, patched, [plan], [_UNSHARED])
    return None


def change_call(request: FixRequest) -> Fix | None:
    """The package's own `inplace=False`, or a clone of its argument, if the analysis then finds the fault gone."""
    fault = request.fault
    site = next((one for one in fault.site.stack()[::-1] if not is_installed(one.path) and one.call.function), None)
    made = fault.write.tensor
    while made.base is not None:
        made = made.base
    if site is None or made.storage.role in ("parameter", "buffer", "argument"):
        return None
    is_packages_own = any(one.node is site.node for one in made.site.stack())
    cloned = None if is_packages_own else _first_that_works(request, _clones(Editor(request.tree, site.path), site))
    if not is_packages_own and cloned is None:
        return None
    return _first_that_works(request, _flags(request.tree, fault, site)) or cloned
