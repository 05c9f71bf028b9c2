"""Findings that reading has followed into an installed package. Their `fix` never touches the package."""

from __future__ import annotations

from dataclasses import replace
from functools import cache, partial
from itertools import chain
from typing import Final

from bot.diagnosis.findings import place_of, with_fix
from bot.faults.checkers import AnyFault
from bot.faults.companions import overwritten_saves
from bot.faults.fault import Misuse
from bot.fixes import propose_for_line
from bot.fixes.diff import unified_diff
from bot.fixes.request import FixRequest, Refusal
from bot.fixes.workarounds import change_call, copy_saves
from bot.model.diagnosis import Dependency, Finding, Fix
from bot.model.kinds import Kind, Strategy
from bot.model.packages import INSTALLED, is_installed
from bot.model.versions import Version
from bot.rulebook.rules import load_rules
from bot.search.entries import Entry
from bot.search.queue import Search
from bot.source import SourceTree

NO_COPIES_FOR_A_STEP: Final = Refusal(
    "Copies of the saved tensors would only hide this fault: the gradients would be those of outdated weights."
)
_OUTDATED_WEIGHTS: Final = (Kind.EARLY_STEP, Kind.CARRIED_GRAPH)
_AS_ASKED: Final = "The package writes in place only because the calling code has it do so."
_OPTIONAL: Final = Refusal("The package already has an option that turns the write off.")
_ONLY_IN_A_PACKAGE: Final = "The only edit that reading found is in an installed package."


def with_upstream(dependency: Dependency, fix: Fix | Refusal) -> Dependency:
    """With the paths that the package's own repository has, and without the means to be applied here."""
    if isinstance(fix, Refusal):
        return replace(dependency, no_upstream_reason=fix.reason)
    changes = (replace(change, path=change.path.removeprefix(INSTALLED)) for change in fix.changes)
    return replace(dependency, upstream=replace(fix, diff=unified_diff(changes), changes=()))


def with_dependency(finding: Finding, tree: SourceTree, fault: AnyFault) -> Finding:
    path = finding.write.path
    if not is_installed(path):
        return finding
    calls = [site for site in fault.site.stack() if not is_installed(site.path) and site.call.function]
    called_at = place_of(tree, calls[-1]) if calls else None
    return replace(finding, dependency=Dependency(tree.package_of(path), path.removeprefix(INSTALLED), called_at))


def _sides(fix: Fix | None) -> set[bool]:
    """For each file that it changes, whether that is installed."""
    return {is_installed(change.path) for change in fix.changes} if fix else set()


def with_own_fix(
    finding: Finding,
    search: Search,
    entry: Entry,
    fault: AnyFault,
    companions: tuple[AnyFault, ...],
    torch: Version,
    is_stated: bool,
) -> Finding:
    """As `with_fix`, with what would change a package set aside for its maintainers."""
    attempt = partial(with_fix, finding, search, entry, fault, companions, torch, is_stated)
    best, dependency = attempt(), with_dependency(finding, search.tree, fault).dependency
    if isinstance(fault, Misuse):
        return replace(best, dependency=dependency)
    if dependency is None and True not in _sides(best.fix):
        return best
    if _sides(best.fix) == {False} and dependency:
        is_asked = best.fix is not None and best.fix.strategy is Strategy.DROP_FLAG
        if is_asked or fault.kind in _OUTDATED_WEIGHTS:
            return replace(best, dependency=replace(dependency, no_upstream_reason=_AS_ASKED))
    strategies = load_rules()[finding.rule].strategies
    by_strategy = cache(lambda strategy: attempt((strategy,)).fix)

    def fix_within(installed: bool) -> Fix | None:
        others = (by_strategy(one) for one in strategies if best.fix and one is not best.fix.strategy)
        return next((fix for fix in chain([best.fix], others) if _sides(fix) == {installed}), None)

    if dependency is None:
        own = fix_within(installed=False)
        return replace(finding, fix=own, no_fix_reason=None if own else _ONLY_IN_A_PACKAGE)
    rerun = partial(search.runner.rerun, entry, fault.trace)
    known, companions = overwritten_saves(search.runs[entry].faults), overwritten_saves(companions)
    request = FixRequest(search.tree, fault, companions, known, strategies, torch, is_stated, rerun)
    way_round = change_call(request) or fix_within(installed=False) or _copies(request)
    has_option = isinstance(way_round, Fix) and way_round.strategy is Strategy.DROP_FLAG
    upstream = fix_within(installed=True) or (_OPTIONAL if has_option else None)
    if upstream is None and best.no_fix_reason:
        upstream = Refusal(best.no_fix_reason)
    dependency = with_upstream(dependency, upstream or propose_for_line(search.tree, *fault.site.key))
    if isinstance(way_round, Refusal):
        return replace(finding, dependency=dependency, no_fix_reason=way_round.reason)
    return replace(finding, dependency=dependency, fix=way_round)


def _copies(request: FixRequest) -> Fix | Refusal:
    if request.fault.kind in _OUTDATED_WEIGHTS:
        return NO_COPIES_FOR_A_STEP
    stacks = (one.save.site.stack() for one in (request.fault, *request.companions))
    own = [[one.key for one in stack if not is_installed(one.path) and one.call.function] for stack in stacks]
    return copy_saves(request.tree, own, request.torch if request.torch_is_stated else None)
