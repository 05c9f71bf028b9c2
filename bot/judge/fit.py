"""Whether the message that a fault would raise is the reported one."""

from __future__ import annotations

from typing import Final

from bot.autograd import shapes
from bot.autograd.events import Save
from bot.autograd.ops import node_stem
from bot.autograd.ops.table import nodes_that
from bot.autograd.shapes import Shape
from bot.faults.overwritten import OverwrittenSave
from bot.faults.prediction import PRINTS_CURRENT_NODE_SINCE, UNKNOWN_NODE, Prediction, predict
from bot.judge import evidence as signs
from bot.judge.clues import Clues
from bot.judge.evidence import Evidence
from bot.model.kinds import Kind
from bot.model.report import ErrorMessage
from bot.model.versions import Version

INTEGRAL: Final = frozenset({"int64", "int32", "int16", "int8", "uint8", "bool"})
_INDEXES: Final = frozenset({"index", "indices", "mask", "condition", "target"})


def reported_node(error: ErrorMessage) -> str | None:
    return node_stem(error.grad_fn.removeprefix("struct ")) if error.grad_fn else None


def _weigh_node(evidence: Evidence, reported: str | None, predicted: str | None, is_input: bool) -> None:
    if predicted == reported:
        evidence.add(signs.SAME_NODE if predicted else signs.NO_NODE, predicted)
    elif predicted == UNKNOWN_NODE:
        evidence.add(signs.UNTOLD_NODE if reported else signs.UNTOLD_NODE_FOR_NONE)
    elif reported == "Broadcast" and predicted is None:
        evidence.add(signs.REPLICA)
    elif reported == "AsStrided" and predicted is not None and is_input:
        evidence.add(signs.MISSED_VIEW)
    else:
        evidence.add(signs.MISSED_DETACH if reported is None else signs.OTHER_NODE)


def _weigh_open_node(evidence: Evidence, reported: str | None, fault: OverwrittenSave, version: Version) -> None:
    """We know neither what made the tensor, nor whether it was saved as an input or as a result."""
    write = fault.write
    made = "CopySlices" if write.form == "item" or write.tensor.base else write.node and write.node.name
    if reported and made and node_stem(made) == reported and version >= PRINTS_CURRENT_NODE_SINCE:
        evidence.add(signs.NODE_OF_THE_WRITE)
    elif reported in nodes_that("save their result") or (reported is None and not _gains_history(fault)):
        evidence.add(signs.NODE_OF_A_CALLER)
    else:
        evidence.add(signs.UNTOLD_NODE if reported else signs.UNTOLD_NODE_FOR_NONE)


def _gains_history(fault: OverwrittenSave) -> bool:
    """We give an entry's arguments a history, but a whole model is handed plain data."""
    root = fault.save.tensor.storage.root
    is_given = fault.save.tensor.storage.role == "argument" and not (root and root.node and root.node.parents)
    return not is_given or any(one.node and one.storage.role != "argument" for one in fault.write.operands)


def _weigh_shape(
    evidence: Evidence, reported: tuple[int | None, ...], predicted: Shape, is_state: bool, share: float
) -> None:
    known, rank = shapes.tail(predicted), shapes.rank(predicted)
    if len(known) > len(reported) or rank not in (None, len(reported)):
        evidence.add(signs.OTHER_RANK_OF_STATE if is_state else signs.OTHER_RANK, times=1.0 if is_state else share)
        return
    pairs = [pair for pair in zip(known[::-1], reported[::-1], strict=False) if None not in pair]
    equal, other = ([ours or 0 for ours, theirs in pairs if (ours == theirs) is wanted] for wanted in (True, False))
    if other:
        evidence.add(signs.OTHER_SIZE, times=min(len(other), signs.MOST_FOR_SIZES) * share)
    if any(isinstance(length, shapes.Fixed) for length in other) and not any(length > 4 for length in equal):
        evidence.add(signs.OTHER_LITERAL_SIZE)
    times = sum(1.0 if length > 4 else signs.SAME_SMALL_SIZE.weight / signs.SAME_SIZE.weight for length in equal)
    evidence.add(signs.SAME_SIZE, times=min(times, signs.MOST_FOR_SIZES) / (1 + bool(other)))
    evidence.add(signs.SAME_RANK, times=(rank is not None) / (1 + bool(other)))
    if not other and (equal or rank is not None):
        printed = ", ".join("…" if length == shapes.MORE else str(length or "?") for length in predicted)
        evidence.add(signs.SAME_SHAPE, printed)


def _weigh_counters(evidence: Evidence, error: ErrorMessage, predicted: Prediction) -> None:
    expected = error.expected_version
    if expected is None:
        return
    if predicted.expected is not None:
        fits = predicted.expected[0] <= expected <= predicted.expected[1]
        times = {0: "not yet been written", 1: "been written once"}.get(expected, f"been written {expected} times")
        evidence.add(signs.SAME_EXPECTED if fits else signs.OTHER_EXPECTED, expected, times)
    if error.version is not None:
        count, (least, most) = error.version - expected, predicted.writes
        sign = signs.SAME_WRITES if 1 < least == count == most else signs.WRITES_WITHIN
        writes = "one write follows" if count == 1 else f"{count} writes follow"
        evidence.add(sign if least <= count <= most else signs.OTHER_WRITES, error.version, expected, writes)


def _weigh_dtype(evidence: Evidence, reported: str, predicted: str | None, save: Save) -> None:
    if predicted is None:
        is_batch = save.op == "unseen" and save.tensor.storage.role == "data"
        if reported in INTEGRAL and save.operand not in _INDEXES and not is_batch and save.op != "embedding":
            evidence.add(signs.UNLIKELY_DTYPE)
    elif (reported in INTEGRAL) != (predicted in INTEGRAL):
        evidence.add(signs.OTHER_DTYPE)
    elif reported == predicted:
        evidence.add(signs.SAME_INTEGER_DTYPE, predicted)


def _weigh(
    error: ErrorMessage, predicted: Prediction, fault: OverwrittenSave, version: Version, share: float
) -> Evidence:
    evidence, save, reported = Evidence(), fault.save, reported_node(error)
    storage = save.tensor.storage
    if reported or error.unnamed:
        if save.op == "unseen" and save.operand == "result":
            _weigh_open_node(evidence, reported, fault, version)
        elif reported or save.operand == "result" or _gains_history(fault):
            _weigh_node(evidence, reported, predicted.node, save.operand != "result" and not storage.is_state)
    if save.op == "custom" and reported and reported == node_stem(save.node.name or ""):
        evidence.add(signs.OWN_FUNCTION)
    if error.shape is not None:
        _weigh_shape(evidence, error.shape, predicted.shape, storage.is_state, share)
    _weigh_counters(evidence, error, predicted)
    if fault.kind is Kind.DDP_BROADCAST and error.shape is None:
        evidence.add(signs.DDP_UNMENTIONED)
    if storage.role == "parameter" and error.expected_version == 0:
        evidence.add(signs.UNINITIALISED_WEIGHT)
    if error.dtype is not None and _gains_history(fault):
        _weigh_dtype(evidence, error.dtype, predicted.dtype, save)
    return evidence


def best_reading(fault: OverwrittenSave, clues: Clues, has_real_sizes: bool) -> tuple[Evidence, Version, Prediction]:
    """Of the torch versions that may have printed the message, and the forms that it may take on each."""
    error, share = clues.report.error or ErrorMessage(), 1.0 if has_real_sizes else signs.INVENTED_SIZES
    readings = []
    for position, version in enumerate(clues.context.versions):
        for predicted in predict(fault, version) if version in fault.versions else ():
            evidence = _weigh(error, predicted, fault, version, share)
            evidence.add(signs.LATER_VERSION_GUESS, times=position)
            evidence.add(signs.ANCIENT_VERSION_GUESS, times=position > 0 and version <= (1, 2))
            readings.append((evidence, version, predicted))
    return min(readings, key=lambda reading: reading[0].penalty)
