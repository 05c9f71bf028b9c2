"""Turns a ranked hazard into a finding: its places, its facts and its rule."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from typing import Final

from bot.analysis.events import Site, Write
from bot.analysis.hazards import Hazard, views_to
from bot.model.diagnosis import Facts, Finding, Place
from bot.model.kinds import Kind
from bot.model.report import Report
from bot.model.versions import Version
from bot.rulebook.rules import rule_for
from bot.source import SourceTree

_SIGNS: Final = {"add_": "+=", "sub_": "-=", "mul_": "*=", "div_": "/=", "pow_": "**="}
_INDEXES: Final = frozenset({"index", "indices", "mask", "condition"})
_MAX_SHOWN_LINES: Final = 6
_MAX_PLACES: Final = 8


def place_at(tree: SourceTree, path: str, line: int, end_line: int, function: str) -> Place:
    lines = tree.lines(path)
    end_line = min(end_line, line + _MAX_SHOWN_LINES - 1)
    return Place(
        path,
        tree.file_line(path, line),
        tree.file_line(path, end_line),
        function,
        "\n".join(lines[line - 1 : end_line]),
        tuple(lines[max(line - 3, 0) : line - 1]),
        tuple(lines[end_line : end_line + 2]),
    )


def place_of(tree: SourceTree, site: Site) -> Place:
    end = site.line if isinstance(site.node, ast.FunctionDef) else site.node.end_lineno or site.line
    return place_at(tree, site.path, site.line, end, site.call.function or "<module>")


def places_of(tree: SourceTree, sites: Iterable[Site], without: Iterable[Site | None] = ()) -> tuple[Place, ...]:
    left_out = {site.key for site in without if site}
    distinct = {site.key: site for site in sites if site.key not in left_out and site.call.function}
    return tuple(place_of(tree, site) for site in list(distinct.values())[:_MAX_PLACES])


def _writer(write: Write) -> str:
    if write.form == "augmented":
        return _SIGNS.get(write.op.partition(".")[0], write.op)
    names = {"item": "item assignment", "step": "step()", "broadcast": "DDP's buffer broadcast"}
    return names.get(write.form) or (write.op.removesuffix("_") if write.form == "flag" else write.op)


def facts_of(hazard: Hazard, torch: Version | None) -> Facts:
    save = hazard.save
    role = save.tensor.storage.role
    saved = {"parameter": "weight", "buffer": "buffer"}.get(role)
    saved = saved or ("output" if save.operand == "result" else "index" if save.operand in _INDEXES else "input")
    saver = None if save.op in ("custom", "unseen") else save.op.partition(".scalar")[0].partition(".rscalar")[0]
    return Facts(saver, saved, _writer(hazard.write), torch)


def _between(hazard: Hazard) -> list[Site]:
    """The calls that the tensor returns through and is passed into, and the views taken of it."""
    saving, writing = hazard.save.site.stack(), hazard.write.site.stack()
    shared = next((n for n, (a, b) in enumerate(zip(saving, writing, strict=False)) if a.node is not b.node), None)
    calls = [] if shared is None else [*saving[shared:-1][:1], *writing[shared:-1][:1]]
    return [*calls, *(view.site for view in views_to(hazard.write.tensor)[-1:])]


def companions_of(hazard: Hazard, hazards: Iterable[Hazard], version: Version) -> tuple[Hazard, ...]:
    """The hazards that need no assumption beyond this one's, so that the same run meets them too."""
    guards = hazard.trace.guards
    base = guards.cost(hazard.guard)
    return tuple(
        other
        for other in hazards
        if other is not hazard
        and version in other.versions
        and (hazard.is_freed or not other.is_freed or other.kind is not Kind.CARRIED_GRAPH)
        and (other.backward is not None or other.write.site.key == hazard.write.site.key)
        and other.cost <= hazard.cost + 0.2
        and guards.cost(guards.both(hazard.guard, other.guard)) <= base + 0.2
    )


def writes_of(hazards: Iterable[Hazard]) -> list[Write]:
    """Every write that has to go: once the first is mended, the next would spoil the same save."""
    return [
        write
        for hazard in hazards
        for write in hazard.writes
        if hazard.trace.guards.cost(hazard.trace.guards.both(hazard.guard, write.guard))
        <= hazard.trace.guards.cost(hazard.guard) + 0.2
    ]


def finding_of(
    tree: SourceTree, hazard: Hazard, companions: tuple[Hazard, ...], torch: Version | None, report: Report | None
) -> Finding:
    facts, origin, write = facts_of(hazard, torch), hazard.origin, hazard.write.site
    backward = hazard.backward.site if hazard.backward and not hazard.backward.assumed else None
    return Finding(
        rule_for(hazard.kind, facts, report).id,
        place_of(tree, write),
        place_of(tree, hazard.save.site),
        facts,
        place_of(tree, origin) if origin else None,
        place_of(tree, backward) if backward else None,
        places_of(tree, _between(hazard), (write, hazard.save.site, origin)),
        places_of(tree, (one.site for one in writes_of((hazard, *companions))), (write,)),
        guesses=hazard.guesses,
    )
