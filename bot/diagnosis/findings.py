"""Turns a ranked fault into a finding: its places, its facts and its rule."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Final

from bot.autograd.events import Write
from bot.autograd.guesses import CALLER_SAVES
from bot.engine.sites import Site
from bot.faults.checkers import AnyFault
from bot.faults.companions import overwritten_saves, writes_of
from bot.faults.fault import Misuse
from bot.faults.overwritten import OverwrittenSave, views_to
from bot.fixes import propose, propose_for_misuse
from bot.fixes.request import FixRequest, Refusal, Run
from bot.internal_errors import gap_for
from bot.model.diagnosis import Facts, Finding, Fix, Place
from bot.model.kinds import Strategy
from bot.model.report import Report
from bot.model.versions import Version
from bot.rulebook.rules import load_rules, rule_for
from bot.search.entries import Entry
from bot.search.queue import Search
from bot.source import SourceTree

_SIGNS: Final = {"add_": "+=", "sub_": "-=", "mul_": "*=", "div_": "/=", "pow_": "**="}
_INDEXES: Final = frozenset({"index", "indices", "mask", "condition"})
_MAX_SHOWN_LINES: Final = 6
_MAX_PLACES: Final = 8


def place_at(tree: SourceTree, path: str, line: int, end_line: int, function: str) -> Place:
    lines = tree.lines(path)
    end_line = min(end_line, line + _MAX_SHOWN_LINES - 1)
    cell = tree.cell_at(path, line)
    context = min(2, (cell[1] if cell else line) - 1)
    return Place(
        path,
        tree.file_line(path, line),
        tree.file_line(path, end_line),
        function,
        "\n".join(lines[line - 1 : end_line]),
        tuple(lines[line - 1 - context : line - 1]),
        tuple(lines[end_line : end_line + 2]),
        cell,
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
    op = write.op.partition(".")[0]
    return names.get(write.form) or (op.removesuffix("_") if write.form == "flag" else op)


def facts_of(fault: OverwrittenSave, torch: Version | None) -> Facts:
    save = fault.save
    role = save.tensor.storage.role
    saved = {"parameter": "weight", "buffer": "buffer"}.get(role)
    saved = saved or ("output" if save.operand == "result" else "index" if save.operand in _INDEXES else "input")
    saver = None if save.op in ("custom", "unseen") else save.op.partition(".scalar")[0].partition(".rscalar")[0]
    return Facts(saver, saved, _writer(fault.write), torch)


def _between(fault: OverwrittenSave) -> list[Site]:
    """The calls that the tensor returns through and is passed into, and the views taken of it."""
    saving, writing = fault.save.site.stack(), fault.write.site.stack()
    shared = next((n for n, (a, b) in enumerate(zip(saving, writing, strict=False)) if a.node is not b.node), None)
    calls = [] if shared is None else [*saving[shared:-1][:1], *writing[shared:-1][:1]]
    return [*calls, *(view.site for view in views_to(fault.write.tensor)[-1:])]


def _misuse_finding(
    tree: SourceTree, fault: Misuse, companions: tuple[AnyFault, ...], torch: Version | None
) -> Finding:
    facts = Facts(writer=_writer(fault.write) if fault.write else "this line", torch=torch)
    origin, backward = fault.origin, fault.backward
    raises = backward.site if backward and not backward.assumed and fault.raised_at is backward.site else None
    return Finding(
        rule_for(fault.kind, facts).id,
        place_of(tree, fault.site),
        None,
        facts,
        place_of(tree, origin) if origin else None,
        place_of(tree, raises) if raises else None,
        also=places_of(tree, (one.site for one in companions), (fault.site, origin)),
        guesses=fault.guesses,
        error=fault.error,
        needs=fault.needs,
    )


def finding_of(
    tree: SourceTree,
    fault: AnyFault,
    companions: tuple[AnyFault, ...],
    torch: Version | None,
    report: Report | None,
) -> Finding:
    if isinstance(fault, Misuse):
        return _misuse_finding(tree, fault, companions, torch)
    facts, origin, write = facts_of(fault, torch), fault.origin, fault.write.site
    backward = fault.backward.site if fault.backward and not fault.backward.assumed else None
    return Finding(
        rule_for(fault.kind, facts, report).id,
        place_of(tree, write),
        place_of(tree, fault.save.site),
        facts,
        place_of(tree, origin) if origin else None,
        place_of(tree, backward) if backward else None,
        places_of(tree, _between(fault), (write, fault.save.site, origin)),
        places_of(tree, (one.site for one in writes_of((fault, *overwritten_saves(companions)))), (write,)),
        guesses=fault.guesses,
        error=fault.error,
        needs=fault.needs,
        save_is_callers=CALLER_SAVES in fault.needs and fault.save.op == "unseen",
    )


def with_fix(
    finding: Finding,
    search: Search,
    entry: Entry,
    fault: AnyFault,
    companions: tuple[AnyFault, ...],
    torch: Version,
    is_stated: bool,
    strategies: tuple[Strategy, ...] = (),
) -> Finding:
    companions, known = overwritten_saves(companions), overwritten_saves(search.runs[entry].faults)
    strategies = strategies or load_rules()[finding.rule].strategies
    run = Run(search.tree, torch, is_stated, partial(search.runner.rerun, entry, fault.trace))
    try:
        if isinstance(fault, Misuse):
            result = propose_for_misuse(run, fault)
        else:
            result = propose(FixRequest(run.tree, fault, companions, known, strategies, *run[1:]))
    except Exception as error:
        result = Refusal(f"While it made the patch, {gap_for(error).detail}.")
    return replace(finding, fix=result) if isinstance(result, Fix) else replace(finding, no_fix_reason=result.reason)
