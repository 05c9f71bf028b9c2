"""The changed line to point at, when a change makes an old line fail."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import Final

from bot.diagnosis.findings import place_at
from bot.engine.sites import Site, covers
from bot.faults.checkers import AnyFault
from bot.faults.overwritten import OverwrittenSave
from bot.model.diagnosis import Place
from bot.scan.change import Change
from bot.search.check import statement_at
from bot.search.ledger import Line

_DECLARATIONS: Final = (ast.Import, ast.ImportFrom, ast.FunctionDef, ast.ClassDef)


def changed_place(change: Change, fault: AnyFault) -> Place | None:
    """None if the change shows the faulty line itself, or has no line left to show."""
    if any(covers(fault.site.node, line) for line in change.touched(fault.site.path)):
        return None
    for path, line in _suspects(change, fault):
        scope = change.new.outline.enclosing(path, line) if path in change.python_paths else []
        return place_at(change.new.tree, path, line, line, ".".join(scope) or "<module>")
    return None


def _suspects(change: Change, fault: AnyFault) -> Iterator[Line]:
    """The likeliest first."""
    save = fault.save.site if isinstance(fault, OverwrittenSave) else None
    ends = [save, fault.origin, fault.site, fault.backward and fault.backward.site]
    sites: list[Site] = [site for end in ends if end for site in reversed(end.stack())]
    for site in sites:
        yield from ((site.path, line) for line in change.touched(site.path) if covers(site.node, line))
    tree, trace = change.new.tree, fault.trace
    touched = [(path, n) for path in change.paths for n in change.touched(path) if tree.lines(path)[n - 1].strip()]
    code = [(path, n) for path, n in touched if path in trace.files and change.new.outline.lines(path)[n].strip()]
    statements = {line: statement_at(tree.parse(line[0]), line[1]) for line in code}
    ran = [line for line in code if statements[line] in trace.record.statements]
    for site in sites:
        inside = (line for line in ran if line[0] == site.path and covers(site.call.definition, line[1]))
        yield from sorted(inside, key=lambda line: abs(line[1] - site.line))
    yield from (line for line in ran if not isinstance(statements[line], _DECLARATIONS))
    yield from (line for line in touched if line[0] not in change.python_paths and trace.config_count)
    called = [line for line in ran if statements[line] in trace.record.functions]
    yield from (*called, *ran, *code, *touched)
    yield from ((path, line) for path in change.paths for line in change.touched(path))
