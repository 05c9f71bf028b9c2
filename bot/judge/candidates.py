"""Weighs one fault against a report."""

from __future__ import annotations

from typing import Final, NamedTuple

from bot.autograd.context import Context
from bot.autograd.guesses import CALLER_SAVES
from bot.autograd.ops import node_stem
from bot.engine import costs
from bot.faults.checkers import AnyFault
from bot.faults.fault import Misuse
from bot.faults.overwritten import OverwrittenSave
from bot.faults.prediction import UNKNOWN_NODE
from bot.judge import evidence as signs
from bot.judge.clues import Clues
from bot.judge.evidence import Evidence
from bot.judge.fit import best_reading
from bot.judge.frames import passes_through
from bot.judge.misuses import fits_marks, read_misuse, weigh_traceback
from bot.judge.reach import Reach
from bot.model.kinds import Kind
from bot.model.report import PASTED
from bot.model.versions import Version
from bot.search.entries import Entry
from bot.source import SourceTree

IN_TRAINING_LOOP: Final = frozenset({Kind.EARLY_STEP, Kind.CARRIED_GRAPH, Kind.DDP_BROADCAST, Kind.PARAMETER_WRITE})


_SHORTEST_COPY: Final = 16


class Candidate(NamedTuple):
    fault: AnyFault
    entry: Entry
    version: Version
    evidence: Evidence

    @property
    def assumed(self) -> float:
        """The price of the run's assumptions. What a latent fault needs of its caller counts as evidence instead."""
        return max(self.fault.cost - costs.OPAQUE * bool(self.fault.needs), 0.0)

    @property
    def penalty(self) -> float:
        return self.evidence.penalty + self.assumed

    @property
    def doubts(self) -> float:
        """Without the credit for sizes and counters, which a rival may lack only because we could not work them out."""
        return self.penalty + self.evidence.likeness

    @property
    def key(self) -> tuple[object, ...]:
        """Candidates with one key blame the same thing."""
        write = self.fault.write
        return (
            self.fault.site.key,
            write.constructed.key if write and write.form == "flag" and write.constructed else None,
        )


def is_traced(fault: AnyFault, clues: Clues) -> bool:
    if isinstance(fault, Misuse):
        return fits_marks(fault, clues)
    return any(passes_through(fault.site, frame) for frame in clues.traced_writes)


def disputes_trace(candidate: Candidate, clues: Clues) -> bool:
    """It fits everything in the report but the pasted trace."""
    fits = candidate.evidence.against - signs.NOT_TRACED.weight <= 0.5 and candidate.fault.cost <= costs.SHIPPED
    return fits and not is_traced(candidate.fault, clues)


def _weigh_backward(evidence: Evidence, fault: OverwrittenSave, clues: Clues) -> None:
    backward = fault.backward if fault.backward and not fault.backward.assumed else None
    frames = clues.backward_frames
    if backward is not None and backward.site.path == PASTED:
        evidence.add(signs.PASTED_BACKWARD)
    elif clues.backward_is_foreign and fault.kind in IN_TRAINING_LOOP and backward is not None:
        evidence.add(signs.LOOP_NOT_RUN)
    elif clues.backward_is_ours and backward is not None:
        if not passes_through(backward.site, frames[-1]):
            evidence.add(
                signs.OTHER_BACKWARD if backward.site.path == frames[-1].path else signs.BACKWARD_IN_ANOTHER_FILE
            )
            return
        if evidence.against > signs.FAILS_WHATEVER_THE_SIZES.weight + 1 and _always_fails(fault):
            evidence.signs = [signs.FAILS_WHATEVER_THE_SIZES]
        evidence.add(signs.SAME_BACKWARD)
        evidence.add(signs.SAME_CALLER, times=len(frames) > 1 and passes_through(backward.site, frames[-2], drift=3))
    elif clues.backward_is_ours and fault.backward is None:
        others = [one for one in fault.trace.backwards if not one.assumed]
        if others and not any(passes_through(one.site, frames[-1]) for one in others):
            evidence.add(signs.BACKWARD_IN_ANOTHER_FILE)


def _always_fails(fault: OverwrittenSave) -> bool:
    return fault.kind in IN_TRAINING_LOOP and fault.cost < costs.GUESS and not fault.is_freed


def _weigh_save(evidence: Evidence, fault: OverwrittenSave, clues: Clues) -> None:
    report, frames, site = clues.report, clues.forward_frames, fault.save.site
    is_theirs = CALLER_SAVES in fault.needs
    if frames and passes_through(site, frames[-1], drift=2) and not (clues.save_is_foreign and not fault.needs):
        evidence.add(
            signs.SAME_SAVE,
            "the run-time trace" if report.traced and report.traced.saved else "anomaly mode's traceback",
        )
    elif clues.save_is_foreign:
        if not is_theirs and site.path != PASTED:
            evidence.add(signs.SAVE_OUTSIDE)
    elif frames:
        is_same_file = any(one.path == frames[-1].path for one in site.stack())
        evidence.add(signs.SAVE_IN_THE_FILE if is_same_file else signs.SAVE_ELSEWHERE)
    saver = fault.save.node.name
    if report.anomaly_node and saver and saver != UNKNOWN_NODE:
        is_same = node_stem(report.anomaly_node) == node_stem(saver)
        evidence.add(signs.SAME_SAVER if is_same else signs.OTHER_SAVER)
        if is_same and fault.save.op == "custom":
            evidence.add(signs.OWN_FUNCTION)


def _is_other_scripts_own(fault: AnyFault, entry: Entry, context: Context) -> bool:
    """The write stands in one script, and the reporter says that they ran another."""
    if entry.kind != "script" or fault.site.path != entry.path or entry.path in (PASTED, *context.files):
        return False
    return any(path.endswith(".py") and context.commands_of(path) for path in context.files)


def _weigh_overwritten(evidence: Evidence, fault: OverwrittenSave, clues: Clues) -> None:
    _weigh_backward(evidence, fault, clues)
    if evidence.against >= signs.RULED_OUT:
        return
    _weigh_save(evidence, fault, clues)
    if clues.traced_writes:
        evidence.add(signs.TRACED if is_traced(fault, clues) else signs.NOT_TRACED)
    if fault.is_freed:
        evidence.add(signs.FREED_BUT_RETAINED if "retain-graph" in clues.report.tried else signs.FREED)


def weigh(fault: AnyFault, entry: Entry, clues: Clues, reach: Reach) -> Candidate:
    if isinstance(fault, Misuse):
        evidence, version = read_misuse(fault, clues)
        weigh_traceback(evidence, fault, clues)
    else:
        evidence, version, _ = best_reading(fault, clues, has_real_sizes=entry.kind == "script")
        _weigh_overwritten(evidence, fault, clues)
    candidate = Candidate(fault, entry, version, evidence)
    if evidence.against >= signs.RULED_OUT:
        return candidate
    evidence.signs += reach.of_entry(entry, trains=fault.backward is not None and not fault.backward.assumed)
    evidence.signs += reach.of_site(fault.site) if entry.kind != "script" or entry.through else ()
    applies = {
        signs.POINTED_AT: any(fault.is_at(*line) for line in clues.lines),
        signs.NOT_IMPORTED: reach.cannot_import(fault.site.path),
        signs.IN_ANOTHER_SCRIPT: _is_other_scripts_own(fault, entry, clues.context),
        signs.ONLY_INFERENCE: entry.kind == "script"
        and isinstance(fault, OverwrittenSave)
        and not (fault.trace.backwards or fault.trace.exhausted),
        signs.LATENT: bool(fault.needs),
    }
    evidence.signs += [sign for sign, holds in applies.items() if holds]
    return candidate


def is_quoted(tree: SourceTree, fault: AnyFault) -> bool:
    """Whether the pasted save and write are copied from a file of the repository, which is then to blame."""
    other = fault.origin if isinstance(fault, Misuse) else fault.save.site
    sites = [site for site in (fault.site, other) if site and site.path == PASTED]
    lines = [tree.lines(PASTED)[site.line - 1].partition("#")[0].strip() for site in sites]
    if sum(map(len, set(lines))) < _SHORTEST_COPY:
        return False
    return any(all(line in tree.text(path) for line in lines) for path in tree.python_paths)
