"""Runs one program on real torch and through the analysis, and compares the two."""

import sys
import warnings
from dataclasses import dataclass, replace
from enum import StrEnum

import torch
from hypothesis import HealthCheck, Phase, given, seed, settings

from bot.autograd import shapes
from bot.autograd.context import Context
from bot.autograd.ops import node_stem
from bot.engine import costs
from bot.faults.overwritten import find_faults
from bot.faults.prediction import UNKNOWN_NODE, predict
from bot.report import parse_report
from bot.search.entries import script
from bot.search.runs import Runner
from bot.source import SourceTree
from tests.differential.generator import programs
from tests.programs.runner import ERROR

TORCH = tuple(int(part) for part in torch.__version__.split(".")[:2])
_PATH = "program.py"


class Outcome(StrEnum):
    DISCARDED = "raises another error"
    BOTH_PASS = "both pass"
    EXACT = "both fail, message exact"
    COMPATIBLE = "both fail, message compatible"
    WRONG_MESSAGE = "both fail, message wrong"
    MISSED = "only torch fails"
    FALSE_ALARM = "only the analysis fails"


AGREEMENTS = frozenset({Outcome.BOTH_PASS, Outcome.EXACT, Outcome.COMPATIBLE})
FAILS_ON_TORCH = frozenset({Outcome.EXACT, Outcome.COMPATIBLE, Outcome.WRONG_MESSAGE, Outcome.MISSED})


@dataclass(frozen=True)
class Comparison:
    source: str
    outcome: Outcome
    detail: str = ""

    @property
    def disagrees(self):
        return self.outcome not in AGREEMENTS and self.outcome is not Outcome.DISCARDED


def error_on_torch(source):
    """The program's exception, or None. The source is the generator's or a test's, never anybody else's."""
    with warnings.catch_warnings(), torch.random.fork_rng(), torch.enable_grad():
        warnings.simplefilter("ignore")
        torch.manual_seed(0)
        try:
            exec(compile(source, _PATH, "exec"), {"__name__": "__main__"})
        except Exception as error:
            return error
    return None


def first_fault(source):
    tree = SourceTree.from_files({_PATH: source.encode()})
    limit = sys.getrecursionlimit()
    trace = Runner(tree, Context((TORCH,), device="cpu")).run(replace(script(_PATH), tolerance=0.6))
    sys.setrecursionlimit(limit)  # the interpreter raises it, which Hypothesis warns of
    reached = (one for one in find_faults(trace) if one.backward and not one.is_freed)
    return next((one for one in reached if not one.guesses and one.cost < costs.SHIPPED), None)


def _fields(error):
    node = error.grad_fn and node_stem(error.grad_fn)
    return node, error.shape, error.expected_version, error.version - error.expected_version


def _is_compatible(predicted, node, shape, expected, writes):
    known = shapes.tail(predicted.shape)
    return (
        (predicted.node == node or (predicted.node == UNKNOWN_NODE and node is not None))
        and shapes.rank(predicted.shape) in (None, len(shape))
        and len(known) <= len(shape)
        and all(ours in (None, theirs) for ours, theirs in zip(known[::-1], shape[::-1], strict=False))
        and (predicted.expected is None or predicted.expected[0] <= expected <= predicted.expected[1])
        and predicted.writes[0] <= writes <= predicted.writes[1]
    )


def _is_exact(predicted, node, shape, expected, writes):
    """Nothing is left open. Of a parameter's or buffer's counters only the difference is ever predicted."""
    is_counted = predicted.expected in (None, (expected, expected)) and predicted.writes == (writes, writes)
    return is_counted and (predicted.node, predicted.shape) == (node, shape)


def compare(source):
    error = error_on_torch(source)
    if error is not None and ERROR not in str(error):
        return Comparison(source, Outcome.DISCARDED, f"{type(error).__name__}: {error}")
    fault = first_fault(source)
    if fault is None and error is None:
        return Comparison(source, Outcome.BOTH_PASS)
    real = error and _fields(parse_report(f"RuntimeError: {error}").error)
    if fault is None:
        return Comparison(source, Outcome.MISSED, f"torch: {real}")
    predictions = predict(fault, TORCH)
    save = fault.save
    detail = f"torch: {real}\nanalysis: {save.op} saves its {save.operand} on line {save.site.line}: {predictions}"
    if error is None:
        return Comparison(source, Outcome.FALSE_ALARM, detail)
    if _is_exact(predictions[0], *real):
        return Comparison(source, Outcome.EXACT, detail)
    is_compatible = any(_is_compatible(predicted, *real) for predicted in predictions)
    return Comparison(source, Outcome.COMPATIBLE if is_compatible else Outcome.WRONG_MESSAGE, detail)


def compare_many(wanted, start, programs=programs, compare=compare):
    """Distinct programs, until `wanted` of them either pass or raise our error. Discarded ones are returned too."""
    found = {}
    kept = 0

    @settings(
        max_examples=100, database=None, deadline=None, phases=[Phase.generate], suppress_health_check=HealthCheck
    )
    @given(programs)
    def batch(source):
        nonlocal kept
        if kept < wanted and source not in found:
            found[source] = compare(source)
            kept += found[source].outcome is not Outcome.DISCARDED

    number = 0
    while kept < wanted:
        seed(f"{start}-{number}")(batch)()
        number += 1
    return list(found.values())


def reduced(comparison, compare=compare):
    """The same outcome, from as few of the program's lines as deleting them one at a time leaves."""
    while True:
        before = comparison
        for position in reversed(range(len(comparison.source.splitlines()))):
            lines = comparison.source.splitlines(keepends=True)
            shorter = compare("".join(_without(lines, position)))
            if shorter.outcome is comparison.outcome and position < len(lines):
                comparison = shorter
        if comparison is before:
            return comparison


def _without(lines, position):
    """Drops a line together with the block that it opens."""
    depths = [len(line) - len(line.lstrip()) for line in lines]
    end = next((at for at in range(position + 1, len(lines)) if depths[at] <= depths[position]), len(lines))
    return lines[:position] + lines[end:]
