"""Compares what a patched run computed with what the reference run did."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import Final, NamedTuple

from bot.trace.record import Event, Record, Sketch

# The distance between two tensors, as a share of the larger one's norm, that rounding can explain. A copy can change
# the order of a sum or the choice of a kernel. Each is far above its dtype's resolution, as errors add up over a graph.
_TOLERANCES: Final = {"float64": 1e-9, "complex128": 1e-9, "float16": 5e-3, "bfloat16": 2e-2}
_DEFAULT_TOLERANCE: Final = 1e-4
# A gradient that is zero in theory, like that of a bias before a batch norm, is all rounding. So one that is smaller
# than this share of the largest beside it is measured against that share.
_SMALLEST_SHARE: Final = 1e-2
# Adam turns such a gradient into a whole step. So once rounding differs, the state at the end can drift this far.
_DRIFT: Final = 1e-2

_Key = tuple[str, str, str]  # process, kind, and the words for the quantity


class _Quantity(NamedTuple):
    value: Sketch | None
    floor: float  # the least norm to measure a distance against
    passes: int


class Difference(NamedTuple):
    key: _Key
    size: float  # relative; infinite if the two cannot be measured against each other
    how: str
    tolerance: float
    passes: int

    @property
    def is_in_training(self) -> bool:
        return self.key[1] in ("loss", "gradient", "course")

    def __str__(self) -> str:
        process, _, what = self.key
        return f"{what} {self.how}" + ("" if process == "main-1" else f" (process {process})")


class Comparison(NamedTuple):
    differences: list[Difference]  # all that are not zero, the earliest first
    counts: Counter[str]  # the quantities compared, by kind; and "unreadable"

    def beyond(self, noise: float = 0.0) -> list[Difference]:
        return [one for one in self.differences if one.size > max(one.tolerance, noise)]


def _stepped(events: list[Event]) -> set[str]:
    return {name for event in events if event.kind == "step" for name in event.values}


def _quantities(events: list[Event], stepped: set[str], last_step: int) -> dict[tuple[str, str], _Quantity]:
    """A parameter's gradient counts as its optimizer applies it: what is cleared before that has no effect."""
    found: dict[tuple[str, str], _Quantity] = {}
    steps = Counter[int]()
    reads: dict[tuple[str, int], list[Sketch | None]] = defaultdict(list)
    for event in events:
        number, is_gradient = event.passes + 1, event.kind in ("gradients", "step")
        largest = max((value.norm for value in event.values.values() if value), default=0.0)
        steps[event.optimizer] += event.kind == "step"
        for name, value in event.values.items():
            quantity = _Quantity(value, largest * _SMALLEST_SHARE * is_gradient, event.passes)
            if event.kind == "loss":
                which = "the loss" if name == "0" else f"output {int(name) + 1}"
                found["loss", f"{which} of backward pass {number}"] = quantity
            elif event.kind == "step":
                step = f"step {steps[event.optimizer]} of optimizer {event.optimizer}"
                found["gradient", f"the gradient of {name} at {step}"] = quantity
            elif event.kind == "gradients" and (name not in stepped or event.passes >= last_step):
                found["gradient", f"the gradient of {name} after backward pass {number}"] = quantity
            elif event.kind == "state":
                found["state", f"the last value of {name}"] = quantity
            elif event.kind == "read":
                reads[name, event.passes].append(value)
    for (place, passes), values in reads.items():
        for index, value in enumerate(values, 1):
            # With the count in the name, a log that is written by the clock is compared only where it lines up.
            what = f"value {index} of {len(values)} that {place} reads after {passes} backward passes"
            found["read", what] = _Quantity(value, 0.0, passes)
    return found


def _measure(expected: _Quantity, actual: _Quantity) -> tuple[float, str]:
    one, other = expected.value, actual.value
    if one is None or other is None:
        is_same = one is other
        return (0.0, "") if is_same else (math.inf, "is missing" if other is None else "is new")
    if (one.shape, one.dtype) != (other.shape, other.dtype):
        return math.inf, f"is {other.dtype} {list(other.shape)}, not {one.dtype} {list(one.shape)}"
    if one.not_finite != other.not_finite:
        return math.inf, "is not finite" if other.not_finite else "is finite, unlike the reference's"
    distance = max(math.dist(one.sums, other.sums), abs(one.norm - other.norm))
    size = distance and distance / max(one.norm, other.norm, expected.floor)
    if math.prod(one.shape) == 1:
        return size, f"is {other.sums[0]:.6g}, not {one.sums[0]:.6g}"
    return size, f"differs by {100 * size:.2g}%" if size < 0.1 else f"differs by {size:.0%}"


def _tolerance(events: list[Event]) -> float:
    """That of the coarsest dtype in the process's training, since its rounding reaches all the rest."""
    values = (value for event in events if event.kind in ("loss", "gradients") for value in event.values.values())
    dtypes = {value.dtype for value in values if value and not value.unreadable}
    return max((_TOLERANCES.get(dtype, _DEFAULT_TOLERANCE) for dtype in dtypes), default=_DEFAULT_TOLERANCE)


def _course(events: list[Event]) -> tuple[int, int]:
    kinds = Counter(event.kind for event in events)
    return kinds["gradients"], kinds["step"]


def _compare_process(process: str, expected: list[Event], actual: list[Event], is_whole: bool) -> Comparison:
    stepped, tolerance = _stepped(expected), _tolerance(expected)
    last_step = max((event.passes for event in expected if event.kind == "step"), default=0)
    wanted, got = (_quantities(events, stepped, last_step) for events in (expected, actual))
    differences, counts = list[Difference](), Counter[str]()
    trained = {f"the last value of {name}" for name in stepped}
    for kind, what in [*wanted, *(key for key in got if key not in wanted)]:
        one, other = wanted.get((kind, what)), got.get((kind, what))
        if (one is None or other is None) and (not is_whole or kind in ("read", "state")):
            continue
        if kind == "state" and not is_whole:
            continue
        passes = max(quantity.passes for quantity in (one, other) if quantity)
        one, other = one or _Quantity(None, 0.0, passes), other or _Quantity(None, 0.0, passes)
        if any(value and value.unreadable for value in (one.value, other.value)):
            counts["unreadable"] += 1
            continue
        may_drift = kind == "state" and bool(stepped) and any(earlier.key[1] == "gradient" for earlier in differences)
        if may_drift and what in trained:
            continue
        counts[kind] += one.value is not None
        size, how = _measure(one, other)
        if size:
            own = _TOLERANCES.get(one.value.dtype, _DEFAULT_TOLERANCE) if one.value else 0.0
            allowed = max(tolerance, own, _DRIFT * may_drift)
            differences.append(Difference((process, kind, what), size, how, allowed, passes))
    if is_whole and _course(actual) != _course(expected):
        how = "makes {} backward passes and {} steps, not {} and {}".format(*_course(actual), *_course(expected))
        passes = min(_course(actual)[0], _course(expected)[0])
        differences.append(Difference((process, "course", "the run"), math.inf, how, 0.0, passes))
    return Comparison(differences, counts)


def compare(reference: Record, run: Record, goals: Mapping[str, int]) -> Comparison:
    """A run that failed again, and a process that was cut off with the others, are compared as far as they got."""
    differences, counts = list[Difference](), Counter[str]()
    for process, expected in reference.processes.items():
        is_whole = process in goals and not run.failures
        part = _compare_process(process, expected, run.processes.get(process, []), is_whole)
        differences += part.differences
        counts += part.counts
    return Comparison(sorted(differences, key=lambda one: one.passes), counts)


def _applied(events: list[Event], since: int) -> Iterator[tuple[str, Sketch | None]]:
    """The gradients that train the program from the failing pass on: the optimizers', or else those of each pass."""
    steps = [event for event in events if event.kind == "step" and event.passes > since]
    passes = [event for event in events if event.kind == "gradients" and event.passes >= since]
    return (pair for event in steps or passes for pair in event.values.items())


def learners(events: list[Event], since: int) -> list[str]:
    return list(dict.fromkeys(name for name, value in _applied(events, since) if value and value.norm))


def not_finite(events: list[Event], since: int) -> str | None:
    losses = (value for event in events if event.kind == "loss" for value in event.values.values())
    if any(value and value.not_finite for value in losses):
        return "a loss"
    return next((f"the gradient of {name}" for name, one in _applied(events, since) if one and one.not_finite), None)


def harm(reference: Record | None, run: Record, goals: Mapping[str, int]) -> str | None:
    """What no patch may do, even one that changes training, and whatever the random numbers."""
    for process, since in goals.items():
        actual = run.processes.get(process, [])
        expected = reference.processes.get(process, []) if reference else []
        passes = _course(actual)[0]
        if passes <= since or (not run.was_halted and passes < _course(expected)[0]):
            return f"the run ends early, after {passes} backward passes"
        if (broken := not_finite(actual, since)) and not not_finite(expected, since):
            return f"{broken} is not finite"
        if _course(expected)[1] and not _course(actual)[1]:
            return "no optimizer steps any more"
        learning = set(learners(actual, since))
        if lost := [name for name in learners(expected, since) if name not in learning]:
            others = f" and {len(lost) - 1} more get" if lost[1:] else " gets"
            return f"{lost[0]}{others} no gradient any more"
    return None


def changes_first_forward(reference: Record, run: Record, goals: Mapping[str, int]) -> bool:
    """A new order of updates, or a cut in the graph, cannot change a loss that is computed before any update."""
    for process in goals:
        expected = [event for event in reference.processes.get(process, []) if event.kind == "loss"]
        first = next((event for event in run.processes.get(process, []) if event.kind == "loss"), None)
        if not (expected and first) or first.steps or expected[0].steps:
            continue
        if first.random_state != expected[0].random_state:  # a statement that draws has moved
            continue
        ours, tolerance = _Quantity(first.values.get("0"), 0.0, 0), _tolerance(expected)
        if all(_measure(_Quantity(one.values.get("0"), 0.0, 0), ours)[0] > tolerance for one in expected):
            return True
    return False
