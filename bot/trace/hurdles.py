"""Judges a patch for one of the other errors, where no run of the unpatched program shows what the code means."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Final

from bot.trace import agent
from bot.trace.compare import compare, learners, not_finite
from bot.trace.proof import Judgement, Result, counted
from bot.trace.record import Event, Record
from bot.trace.rerun import Setup

_NO_REFERENCE: Final = (
    "Not compared: anything after the failure, since torch cannot run the unpatched line. So the runs do not show "
    "that the values are the ones you mean."
)


def _until_last_step(events: list[Event]) -> list[Event]:
    ends = [index + 1 for index, event in enumerate(events) if event.kind == "step"]
    return events[: max(ends, default=0)]


def _gradients(events: list[Event], since: int) -> tuple[set[str], set[str]]:
    """The parameters that the optimizers hold, and those of them that get a gradient from that pass on."""
    steps = [event for event in events if event.kind == "step"]
    given = {name for step in steps if step.passes > since for name, value in step.values.items() if value}
    return {name for step in steps for name in step.values}, given


def _steps(events: list[Event], since: int = -1) -> int:
    return sum(event.kind == "step" and event.passes > since for event in events)


class Hurdle:
    """One failure, which a patched run has to get past."""

    def __init__(self, run: Callable[[str, Setup], Record], setup: Setup, failed: Record) -> None:
        """`setup` is that of the failed run."""
        self._run, self._setup, self._failed = run, setup, failed
        self.error = failed.faults[0].error
        self._before = self._settled(failed)

    def _settled(self, record: Record) -> Record:
        """A patch for a second backward may merge the passes of the step that failed, or reset what they carry."""
        if self.error != agent.SECOND_BACKWARD:
            return record
        return replace(record, processes={name: _until_last_step(one) for name, one in record.processes.items()})

    def _since(self, process: str) -> int:
        return max((event.passes for event in self._before.processes.get(process, [])), default=0)

    @cached_property
    def _retained(self) -> Record | None:
        """For a second backward: the program as torch's own advice would have it, if that runs."""
        if self.error != agent.SECOND_BACKWARD:
            return None
        failures = self._failed.failures
        setup = Setup(self._setup.files, True, failures, min(failures.values()), retains=True)
        record = self._run("the reference, with every graph retained", setup)
        return None if record.lacks_hooks or record.failures or record.trouble else record

    @cached_property
    def _is_repeatable(self) -> bool:
        again = self._run("up to the error again, to see whether the program is deterministic", self._setup)
        return again.failures == self._failed.failures and not compare(self._before, again, {}).beyond()

    def judge(self, run: Record) -> Judgement:
        """For a run that none of the errors ended."""
        if run.trouble:
            return Judgement(Result.REJECTED, f"it {run.trouble}")
        steps = passes = learning = idle = 0
        for process in self._failed.failures:
            events, since = run.processes.get(process, []), self._since(process)
            if damage := self._harm(process, run):
                return Judgement(Result.REJECTED, damage)
            held, given = _gradients(events, since)
            steps = max(steps, _steps(events, since))
            passes = max(passes, sum(event.kind == "gradients" and event.passes >= since for event in events))
            learning, idle = max(learning, len(learners(events, since))), max(idle, len(held - given))
        comparison = compare(self._before, run, {})
        if differences := comparison.beyond():
            if self._is_repeatable:
                return Judgement(Result.REJECTED, f"before the failure, {differences[0]}")
            return Judgement(Result.NOT_COMPARABLE, "The error is gone, but the program is not deterministic.")
        if not learning:
            detail = "The error is gone, but no gradient follows it: each is missing, zero or unreadable."
            return Judgement(Result.NOT_COMPARABLE, detail)
        compared = counted(comparison)
        sentences = [
            f"The run got past the {self.error} error, {'until it was halted' if run.was_halted else 'to its end'} "
            f"(backward passes: {passes}, optimizer steps: {steps}).",
            f"Tensors that learn there: {learning}, all with finite gradients.",
            f"Parameters that get no gradient, and were not seen to have a path to the loss: {idle}." * bool(idle),
            f"Unchanged before the failure are {compared}." if compared else "Nothing was recorded before the failure.",
            self._beside_retained(run),
        ]
        return Judgement(Result.TRAINS_ON, " ".join(filter(None, sentences)))

    def _harm(self, process: str, run: Record) -> str | None:
        events, since = run.processes.get(process, []), self._since(process)
        if broken := not_finite(events, since):
            return f"{broken} is not finite"
        retained = self._retained.processes.get(process, []) if self._retained else []
        steps = _steps(events)
        if steps < _steps(self._failed.processes[process]) or (not run.was_halted and steps < _steps(retained)):
            return f"the run ends early, after {steps} optimizer steps"
        if (steps or _steps(retained)) and not _steps(events, since) and run.was_halted:
            return "no optimizer steps any more"
        held, given = _gradients(events, since)
        behind = [name for event in self._failed.processes[process] if event.kind == "failed" for name in event.values]
        learning = learners(events, since)
        lost = [name for name in behind if name in held - given and _steps(events, since)]
        lost += [name for name in learners(retained, since) if name not in learning and name not in lost]
        if lost:
            return f"{lost[0]}{f' and {len(lost) - 1} more get' if lost[1:] else ' gets'} no gradient any more"
        return None

    def _beside_retained(self, run: Record) -> str:
        if self.error != agent.SECOND_BACKWARD:
            return _NO_REFERENCE
        if self._retained is None:
            return "Not compared: anything after the failure, since the program could not run with its graphs retained."
        # Only what the optimizers apply, since a patch may regroup the passes.
        ours, theirs = (
            replace(one, processes={p: [e for e in events if e.kind == "step"] for p, events in one.processes.items()})
            for one in (run, self._retained)
        )
        comparison = compare(theirs, ours, {})
        lead = "Every parameter that learns with all graphs retained still does"
        if not comparison.counts["gradient"]:
            return f"{lead}. Not compared: the values after the failure, since no optimizer steps."
        if differences := comparison.beyond():
            return (
                f"{lead}, but {differences[0]} from that run's. Retaining is seldom what such code means, so whether "
                "the change is the one you want is yours to judge."
            )
        return f"{lead}, and the optimizers apply the same gradients ({comparison.counts['gradient']} compared)."


def judge_all(hurdles: tuple[Hurdle, ...], run: Record, last: Judgement | None, is_cut_short: bool) -> Judgement:
    """The worst of the hurdles' results, and of `last`, which is for the overwritten saves that follow them."""
    judgements = [*([last] if last else []), *(hurdle.judge(run) for hurdle in hurdles)]
    for result in (Result.REJECTED, Result.NOT_COMPARABLE):
        if worst := next((one for one in judgements if one.result is result), None):
            return worst
    details = [one.detail for one in judgements[bool(last) :]]
    details += [
        "A patch for an overwritten save was held to its reference run only up to the next error."
    ] * is_cut_short
    details += [f"For the overwritten save, with the patches before it in the reference: {last.detail}"] if last else []
    return Judgement(Result.TRAINS_ON, " ".join(details))
