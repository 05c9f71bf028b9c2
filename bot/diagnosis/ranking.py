"""Weighs a hazard against a report. Penalties add up like negative log-odds: lower is likelier."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Final, NamedTuple

from bot.analysis import costs, shapes
from bot.analysis.events import Site
from bot.analysis.hazards import Hazard
from bot.analysis.interpreter import Entry
from bot.analysis.ops import node_stem
from bot.analysis.prediction import UNKNOWN_NODE, Interval, Prediction, predict
from bot.diagnosis.setting import RepoFrame, Setting, names_an_activation
from bot.model.kinds import Kind
from bot.model.report import PASTED, ErrorMessage, Report
from bot.model.versions import Version

CONTRADICTION: Final = 4.0
IN_TRAINING_LOOP: Final = frozenset({Kind.EARLY_STEP, Kind.CARRIED_GRAPH, Kind.DDP_BROADCAST, Kind.PARAMETER_WRITE})
_NOT_TRACED: Final = 2.0
_INTEGRAL: Final = frozenset({"int64", "int32", "int16", "int8", "uint8", "bool"})


@dataclass
class Evidence:
    against: float = 0.0
    against_sizes: float = 0.0  # the part of `against` that is due to the shape
    support: float = 0.0
    clues: list[str] = field(default_factory=list)

    def agrees(self, weight: float, clue: str) -> None:
        self.support += weight
        self.clues.append(clue)

    @property
    def penalty(self) -> float:
        return self.against - self.support


class Candidate(NamedTuple):
    hazard: Hazard
    entry: Entry
    version: Version
    evidence: Evidence
    remoteness: float  # how doubtful it is that the reporter ran this entry point

    @property
    def penalty(self) -> float:
        return self.evidence.penalty + self.hazard.cost + self.remoteness

    @property
    def key(self) -> tuple[object, ...]:
        """Candidates with one key blame the same thing."""
        write = self.hazard.write
        return write.site.key, write.constructed.key if write.form == "flag" and write.constructed else None


def _weigh_node(evidence: Evidence, error: ErrorMessage, predicted: str | None, is_input: bool) -> None:
    if error.grad_fn is None and not error.unnamed:
        return
    reported = node_stem(error.grad_fn.removeprefix("struct ")) if error.grad_fn else None
    if predicted == reported:
        named = f"torch would name this tensor after the node `{predicted}`, as the message does"
        evidence.agrees(0.0, named if predicted else "torch would name no node for this tensor, as in the message")
    elif predicted == UNKNOWN_NODE:
        evidence.against += 1.0 if reported else 2.0
    elif reported == "Broadcast" and predicted is None:  # DataParallel's replica of a parameter
        evidence.against += 0.2
    elif reported == "AsStrided" and predicted is not None and is_input:
        evidence.against += 2.0  # we may have missed that it is a view
    elif reported is None and predicted is not None:
        evidence.against += CONTRADICTION - 1  # we may have lost a detach
    else:
        evidence.against += CONTRADICTION


def _weigh_shape(evidence: Evidence, reported: tuple[int | None, ...], predicted: shapes.Shape, is_state: bool) -> None:
    """Sizes come from defaults that the reporter may have changed, so a mismatch is no contradiction."""
    known, rank = shapes.tail(predicted), shapes.rank(predicted)
    if len(known) > len(reported) or rank not in (None, len(reported)):
        evidence.against += CONTRADICTION if is_state else 2.0
        return
    pairs = [pair for pair in zip(known[::-1], reported[::-1], strict=False) if None not in pair]
    equal = [ours for ours, theirs in pairs if ours == theirs]
    evidence.against += min(0.7 * (len(pairs) - len(equal)), 1.8)
    weight = 0.3 * (rank is not None) + min(sum(0.6 if (length or 0) > 4 else 0.25 for length in equal), 1.5)
    if len(equal) < len(pairs):
        evidence.support += weight / 2
    elif weight:
        printed = ", ".join("…" if length == shapes.MORE else str(length or "?") for length in predicted)
        evidence.agrees(weight, f"the source gives it the shape `[{printed}]`, which fits the message")


def _within(value: int, interval: Interval) -> bool:
    return interval[0] <= value <= interval[1]


def _weigh_counters(evidence: Evidence, error: ErrorMessage, predicted: Prediction) -> None:
    if error.expected_version is None:
        return
    if predicted.expected is not None:
        if _within(error.expected_version, predicted.expected):
            times = "not yet been written" if not error.expected_version else "been written that often"
            evidence.agrees(0.2, f"expected version {error.expected_version}: it has {times} when it is saved")
        else:
            evidence.against += 1.2
    if error.version is not None:
        count = error.version - error.expected_version
        if _within(count, predicted.writes):
            writes = "one write follows" if count == 1 else f"{count} writes follow"
            weight = 0.5 if count > 1 and predicted.writes[0] == predicted.writes[1] else 0.1
            evidence.agrees(weight, f"version {error.version} against {error.expected_version}: {writes} the save")
        else:
            evidence.against += 0.8


def _weigh_message(error: ErrorMessage, predicted: Prediction, hazard: Hazard) -> Evidence:
    evidence, storage = Evidence(), hazard.save.tensor.storage
    source = storage.root.node if storage.root and storage.role == "argument" else None
    # We give an entry's arguments a history, but a whole model is handed plain data.
    has_own_history = hazard.save.operand == "result" or any(
        operand.node and operand.storage.role != "argument" for operand in hazard.write.operands
    )
    if error.grad_fn is not None or source is None or source.parents or has_own_history:
        _weigh_node(evidence, error, predicted.node, hazard.save.operand != "result" and not storage.is_state)
    if error.shape is not None:
        before = evidence.against
        _weigh_shape(evidence, error.shape, predicted.shape, storage.is_state)
        evidence.against_sizes = min(evidence.against - before, 2.0)
    if predicted.node == UNKNOWN_NODE and storage.role == "argument" and names_an_activation(error):
        evidence.against -= 0.8  # layers are often handed an activation's output
    _weigh_counters(evidence, error, predicted)
    if hazard.kind is Kind.DDP_BROADCAST and error.shape is None:
        evidence.against += 0.8  # nothing says that the run was distributed
    if storage.role == "parameter" and error.expected_version == 0:
        evidence.against += 0.5  # initialising a layer writes its weight once
    if error.dtype is not None and predicted.dtype is not None:
        if (error.dtype in _INTEGRAL) != (predicted.dtype in _INTEGRAL):
            evidence.against += CONTRADICTION
        elif error.dtype == predicted.dtype:
            evidence.agrees(0.5, f"it is an index or mask of dtype `{predicted.dtype}`, as in the message")
    elif error.dtype in _INTEGRAL and hazard.save.operand not in ("index", "indices", "mask", "condition", "target"):
        is_batch = hazard.save.op == "unseen" and storage.role == "data"
        evidence.against += 0.0 if is_batch or hazard.save.op == "embedding" else 1.0
    return evidence


def passes_through(site: Site, frame: RepoFrame, drift: int = 0) -> bool:
    return any(
        one.path == frame.path and one.statement.lineno - drift <= frame.line <= (one.node.end_lineno or 0) + drift
        for one in site.stack()
    )


def is_traced(hazard: Hazard, setting: Setting) -> bool:
    return any(passes_through(hazard.write.site, frame) for frame in setting.traced_writes)


def disputes_trace(candidate: Candidate, setting: Setting) -> bool:
    """It fits everything in the report but the pasted trace."""
    fits = candidate.evidence.against - _NOT_TRACED <= 0.5 and candidate.hazard.cost <= costs.SHIPPED
    return fits and not is_traced(candidate.hazard, setting)


def _weigh_frames(evidence: Evidence, hazard: Hazard, report: Report, setting: Setting) -> None:
    backward = hazard.backward if hazard.backward and not hazard.backward.assumed else None
    needs_the_loop = hazard.kind in IN_TRAINING_LOOP
    if setting.traced_writes:
        if is_traced(hazard, setting):
            evidence.agrees(3.0, "the run-time trace names the same line")
        else:
            evidence.against += _NOT_TRACED
    if backward is not None and backward.site.path == PASTED:
        evidence.support += 0.5
    elif setting.backward_is_foreign:
        evidence.against += CONTRADICTION if needs_the_loop else 0.5
    elif setting.backward_is_ours and backward is not None:
        frames = setting.backward_frames
        if passes_through(backward.site, frames[-1]):
            through_caller = len(frames) > 1 and passes_through(backward.site, frames[-2], drift=3)
            evidence.agrees(0.8 + 0.4 * through_caller, "the `backward()` in the traceback needs this tensor")
        else:
            evidence.against += 1.0 if backward.site.path == frames[-1].path else 2.0
    elif setting.backward_is_ours and hazard.backward is None:
        others = [one for one in hazard.trace.backwards if not one.assumed]
        if others and not any(passes_through(one.site, setting.backward_frames[-1]) for one in others):
            evidence.against += 2.0
    if setting.forward_frames:
        if passes_through(hazard.save.site, setting.forward_frames[-1], drift=2):
            witness = "the run-time trace" if report.traced and report.traced.saved else "anomaly mode's traceback"
            evidence.agrees(2.0, f"{witness} shows the line that saves it")
        else:
            is_same_file = any(site.path == setting.forward_frames[-1].path for site in hazard.save.site.stack())
            evidence.against += 0.8 if is_same_file else 1.5
    saver = hazard.save.node.name
    if report.anomaly_node and saver and saver != UNKNOWN_NODE:
        if node_stem(report.anomaly_node) == node_stem(saver):
            evidence.agrees(0.5, "anomaly mode names the op that saves it")
        else:
            evidence.against += 0.3  # composite ops and CUDA kernels go by other names


def _is_other_scripts_own(hazard: Hazard, entry: Entry, setting: Setting) -> bool:
    """The write stands in one script, and the reporter says that they ran another."""
    context = setting.context
    if hazard.write.site.path != entry.path or entry.path in (PASTED, *context.files):
        return False
    return any(path.endswith(".py") and context.commands_of(path) for path in context.files)


def weigh(hazard: Hazard, entry: Entry, remoteness: float, report: Report, setting: Setting) -> Candidate:
    error = report.error or ErrorMessage()
    readings = []
    for position, version in enumerate(setting.context.versions):
        for predicted in predict(hazard, version) if version in hazard.versions else ():
            evidence = _weigh_message(error, predicted, hazard)
            if entry.kind != "script":  # the arguments are our own invention, so their sizes say less
                evidence.against -= evidence.against_sizes * (0.85 if remoteness <= 0.3 else 0.5)  # named: more so
            evidence.against += 0.15 * position + 0.4 * (position > 0 and version <= (1, 2))
            readings.append((evidence, version))
    evidence, version = min(readings, key=lambda reading: reading[0].penalty)
    _weigh_frames(evidence, hazard, report, setting)
    if hazard.backward is None and not hazard.trace.backwards and not hazard.trace.exhausted:
        remoteness += 0.8  # a script that only runs inference
    if entry.kind == "script" and _is_other_scripts_own(hazard, entry, setting):
        evidence.against += 2.0
    if hazard.is_freed:
        evidence.against += 0.3 if "retain-graph" in report.tried else 1.3
    return Candidate(hazard, entry, version, evidence, remoteness)
