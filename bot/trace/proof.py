"""Decides whether a patched run bears its patch out, and makes the reference runs that this needs."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from enum import Enum, auto
from typing import Final, NamedTuple

from bot.trace.compare import Comparison, changes_first_forward, compare, harm, learners, not_finite
from bot.trace.record import Record
from bot.trace.rerun import Setup

# Runs of one program that differ by less than this, as GPU kernels make them, can still be compared with a third.
_MOST_NOISE: Final = 1e-3
_NOISE_MARGIN: Final = 5


class Result(Enum):
    IDENTICAL = auto()
    AS_DESCRIBED = auto()
    TRAINS_ON = auto()  # after an error for which no run shows what the code means
    NOT_COMPARABLE = auto()
    REJECTED = auto()


class Judgement(NamedTuple):
    result: Result
    detail: str


def counted(comparison: Comparison) -> str:
    counts = comparison.counts
    kinds = {"loss": "losses", "gradient": "gradients", "state": "parameters and buffers", "read": "values read"}
    return ", ".join(f"{words}: {counts[kind]}" for kind, words in kinds.items() if counts[kind])


def _identical(comparison: Comparison, noise: float, ignored: int) -> Judgement:
    counts, compared = comparison.counts, counted(comparison)
    largest = max((one.size for one in comparison.differences if one.is_in_training), default=0.0)
    cause = "the program's own variation from run to run" if noise else "rounding"
    how = f"up to {cause} (at most {largest:.1g} of a tensor's norm)" if largest else "exactly"
    detail = f"Losses and gradients equal the reference run's {how}. Compared were {compared}."
    if left_out := counts["unreadable"] + ignored:
        detail += f" Left out, as they cannot be read or vary from run to run: {left_out}."
    return Judgement(Result.IDENTICAL, detail)


class Judge:
    def __init__(self, run: Callable[[str, Setup], Record], first_failure: int, files: Mapping[str, bytes]) -> None:
        """`files` hold the patches for earlier errors, without which the reference would not get this far."""
        self._run, self._first_failure, self._files = run, first_failure, files
        self._references: dict[tuple[frozenset[tuple[str, int]], bool], Record] = {}

    def _setup(self, goals: Mapping[str, int]) -> Setup:
        return Setup(self._files, True, goals, self._first_failure)

    def failed_reference(self, goals: Mapping[str, int]) -> tuple[Setup, Record] | None:
        """The reference run, if one of the other errors has ended it."""
        reference = self.reference(goals)
        return (self._setup(goals), reference) if reference.other_error and reference.faults else None

    def reference(self, goals: Mapping[str, int], again: bool = False) -> Record:
        key = frozenset(goals.items()), again
        if key not in self._references:
            label = "the reference again, to see whether the program is deterministic" if again else "the reference"
            self._references[key] = self._run(label, self._setup(goals))
        return self._references[key]

    def _why_unusable(self, goals: Mapping[str, int], again: bool = False) -> str | None:
        reference = self.reference(goals, again)
        if reference.lacks_hooks:
            return "There is no reference run, since this torch has no `saved_tensors_hooks` (added in 1.10)."
        if reference.other_error:
            return f"There is no reference run: without the patch, the program meets a {reference.other_error} error."
        if reference.failures:
            return "There is no reference run: the error also occurs where autograd cannot be made to keep copies."
        if reference.trouble:
            return f"There is no reference run: with copies of what autograd saves, the program {reference.trouble}"
        for process, since in goals.items():
            events = reference.processes.get(process, [])
            if not any(event.passes > since for event in events):
                return (
                    "The reference run ended before the point of failure. Does the program resume from its own files?"
                )
            if not_finite(events, since) == "a loss":
                return "In the reference run a loss is not finite, so equal numbers would prove nothing."
        return None

    def strays(self, run: Record, goals: Mapping[str, int]) -> str | None:
        """For a run that met a further error: how it had left the reference by then, if it surely had."""
        if self._why_unusable(goals) or not compare(self.reference(goals), run, goals).beyond():
            return None
        judgement = self._by_values(run, goals, may_change_training=False)
        return judgement.detail if judgement.result is Result.REJECTED else None

    def strays_before_other_error(self, run: Record, goals: Mapping[str, int], may_change_training: bool) -> str | None:
        """Where that error ends the reference too, the two runs are all that will ever bear this patch out."""
        reference = self.reference(goals)
        if damage := harm(reference, run, goals):
            return damage
        if may_change_training:
            is_changed = changes_first_forward(reference, run, goals)
            return "it changes the first loss, before any update" if is_changed else None
        return next(map(str, compare(reference, run, {}).beyond()), None)  # as far as the reference got

    def judge(self, run: Record, goals: Mapping[str, int], may_change_training: bool) -> Judgement:
        """For a run that the in-place error did not end."""
        unusable = self._why_unusable(goals)
        if run.trouble:
            if run.trouble == self.reference(goals).trouble:
                detail = f"The error is gone, but with or without the patch the program then {run.trouble}"
                return Judgement(Result.NOT_COMPARABLE, detail)
            return Judgement(Result.REJECTED, f"it {run.trouble}")
        if damage := harm(None if unusable else self.reference(goals), run, goals):
            is_shared = unusable and damage == harm(None, self.reference(goals), goals)
            if not is_shared:
                return Judgement(Result.REJECTED, damage)
        if unusable:
            return Judgement(Result.NOT_COMPARABLE, unusable)
        judgement = self._by_values(run, goals, may_change_training)
        learns = all(learners(run.processes[process], since) for process, since in goals.items())
        if not learns and judgement.result in (Result.IDENTICAL, Result.AS_DESCRIBED):
            return Judgement(Result.NOT_COMPARABLE, "No gradient to compare: each is missing, zero or unreadable.")
        return judgement

    def _by_values(self, run: Record, goals: Mapping[str, int], may_change_training: bool) -> Judgement:
        reference = self.reference(goals)
        comparison = compare(reference, run, goals)
        if not comparison.beyond():
            return _identical(comparison, 0.0, 0)
        if unusable := self._why_unusable(goals, again=True):
            return Judgement(Result.NOT_COMPARABLE, f"The program does not run the same way twice. {unusable}")
        variation = compare(reference, self.reference(goals, again=True), goals)
        if wild := [one for one in variation.beyond(_MOST_NOISE) if one.is_in_training]:
            detail = (
                f"The program is not deterministic: in a second reference run on the same seeds, {wild[0]}. "
                "Usual causes are threads, the clock, GPU kernels, and resuming from a file that an earlier run wrote."
            )
            return Judgement(Result.NOT_COMPARABLE, detail)
        noise = _NOISE_MARGIN * max((one.size for one in variation.differences if one.is_in_training), default=0.0)
        unstable = {one.key for one in variation.beyond() if not one.is_in_training}  # such as a timing in a tensor
        differences = [one for one in comparison.beyond(noise) if one.key not in unstable]
        if not differences:
            return _identical(comparison, noise, len(unstable))
        if not may_change_training:
            return Judgement(Result.REJECTED, str(differences[0]))
        if changes_first_forward(reference, run, goals):
            return Judgement(Result.REJECTED, "it changes the first loss, before any update")
        detail = (
            f"The first difference from the reference run: {differences[0]}. Every parameter that learns there "
            "still gets a gradient, and no loss or gradient has stopped being finite."
        )
        return Judgement(Result.AS_DESCRIBED, detail)
