"""Decides whether a chain can be replayed, runs its miniature, and says what that proves."""

from __future__ import annotations

import threading
import warnings
from dataclasses import replace
from typing import Literal

import torch
from torch import Tensor

from bot.autograd.ops import Op, lookup, probed_releases
from bot.autograd.ops.data import release
from bot.model.diagnosis import Replay
from bot.model.kinds import Chain, Error, Kind, Strategy
from bot.model.misuse import MisuseChain
from bot.model.versions import Version
from bot.replay import misuse, overwrite, training
from bot.replay.parts import Miniature, Program
from bot.replay.probe import ERROR_TEXT
from bot.report import mentions_error

Status = Literal["confirmed", "contradicted", "not-applicable"]

INSTALLED = str(torch.__version__).partition("+")[0]
_WHERE = f"torch {INSTALLED} (CPU)"
_STEP_COUNTS_FROM = (1, 5)
# How torch refuses a sample that does not fit the tensor it was given.
_REFUSALS = (RuntimeError, TypeError, ValueError, IndexError, AttributeError)
_NO_MINIATURE = {
    Kind.INFERENCE_USE: "Replay has no miniature for training on an inference tensor.",
    Kind.SELF_OVERLAP: "Whether two parts of a tensor overlap depends on indexes and sizes, which replay is not given.",
}
# The random generator and the warning filters belong to the whole process.
_LOCK = threading.Lock()


class _NotApplicable(Exception):
    """Its text is the replay's detail, so it names an op only after the table has vouched for the name."""


def judge(chain: Chain, strategy: Strategy | None, version: Version | None, device: str | None) -> Replay:
    try:
        saver, ops = _resolve(chain)
        _require_same_behaviour(chain, ops, version, device)
        if "step" in chain.writes:
            miniature = training.miniature(chain, saver, strategy)
        else:
            miniature = overwrite.miniature(chain, saver, ops, strategy)
        status, outcome = _run(miniature, strategy)
    except _NotApplicable as reason:
        return Replay("not-applicable", str(reason))
    sentence = f"On {_WHERE}, a miniature of {_describe(chain)} {outcome}"
    elsewhere = _elsewhere(version, device)
    if status == "contradicted" and not _speaks_for(ops, version, device):
        return Replay("not-applicable", f"{sentence}, but the reporter's torch or device may differ.", INSTALLED)
    if elsewhere:
        sentence += f"; it was not run on {elsewhere}"
    return Replay(status, f"{sentence}.", INSTALLED)


def judge_misuse(chain: MisuseChain, strategy: Strategy | None, version: Version | None, device: str | None) -> Replay:
    """It never contradicts: the setting is a stock one, and the fault may lie in what that leaves out."""
    if chain.kind in _NO_MINIATURE:
        return Replay("not-applicable", _NO_MINIATURE[chain.kind])
    op = lookup(chain.op, release(INSTALLED)) if chain.op else None
    setting = misuse.setting(chain, op) if op else None
    if op is None or setting is None:
        return Replay("not-applicable", "The chain has an op that replay does not support.")
    try:
        raises = _execute(setting.program, chain.kind.error) is None
    except _REFUSALS:
        return Replay("not-applicable", f"No miniature of this op chain could be run on {_WHERE}.")
    sentence = f"On {_WHERE}, a miniature of {setting.description.format(_spoken(op.name))}"
    if not raises:
        doubt = "does not raise this error, but it leaves out the real sizes and arguments"
        return Replay("not-applicable", f"{sentence} {doubt}.", INSTALLED)
    sentence += " raises this error" + " (the fix was not replayed)" * bool(strategy)
    if elsewhere := _elsewhere(version, device):
        sentence += f"; it was not run on {elsewhere}"
    return Replay("confirmed", f"{sentence}.", INSTALLED)


def _resolve(chain: Chain) -> tuple[Op, dict[str, Op]]:
    """The saver, and every op of the chain by name, as the installed torch runs them."""
    if "broadcast" in chain.writes:
        raise _NotApplicable("DDP's buffer broadcast needs a process group, so it is not replayed.")
    if chain.saver is None:
        raise _NotApplicable("The op that saves the tensor is a custom Function or a guess, so it is not replayed.")
    views = (*chain.views_to_saved, *chain.views_to_written)
    writes = [write for write in chain.writes if write != "step"]
    found = {name: lookup(name, release(INSTALLED)) for name in (chain.saver, *views, *writes)}
    ops = {name: op for name, op in found.items() if op}
    if len(ops) < len(found):
        raise _NotApplicable("The chain has an op that replay does not support.")
    saver = ops[chain.saver]
    if "step" in chain.writes:
        # A weight that gets no gradient in the miniature would not be stepped.
        holds = chain.saved in saver.differentiable and "detach" not in chain.views_to_saved
    elif chain.saved == "result":
        holds = saver.result == "inplace" or not chain.views_to_saved
    else:
        holds = chain.saved in saver.operands
    # Such a tensor got its grad back after detach(), by a step that a chain does not record.
    reattached = "detach" in chain.views_to_saved and chain.saved in {"result", *chain.needs_grad}
    if not (
        holds
        and not reattached
        and chain.writes
        and chain.needs_grad & saver.differentiable
        and all(ops[view].result.startswith("view") for view in views)
        and all(ops[write].result == "inplace" for write in writes)
    ):
        raise _NotApplicable("The chain uses its ops in a way that replay does not support.")
    return saver, ops


def _behaviour(op: Op | None) -> Op | None:
    """The entry without what only changes the error's wording."""
    return replace(op, node=None, saved_as={}) if op else None


def _require_same_behaviour(chain: Chain, ops: dict[str, Op], version: Version | None, device: str | None) -> None:
    if "step" in chain.writes and version and version < _STEP_COUNTS_FROM:
        raise _NotApplicable(f"Before torch 1.5 `step()` does not count as a write, unlike on {_WHERE}.")
    for name, op in ops.items():
        if _behaviour(lookup(name, version or release(INSTALLED), device)) != _behaviour(op):
            raise _NotApplicable(
                f"`{_public(name)}` saves or aliases differently on {_elsewhere(version, device)} than on {_WHERE}."
            )


def _speaks_for(ops: dict[str, Op], version: Version | None, device: str | None) -> bool:
    """Whether every entry is the same here and wherever the reporter may have been."""
    probed, installed = probed_releases(), release(INSTALLED)
    if version != installed and (installed not in probed or (version and version > probed[-1])):
        return False
    if device is not None and not device.startswith(("cpu", "cuda")):
        return False
    return all(
        lookup(name, their_version, their_device) == op
        for name, op in ops.items()
        for their_version in ([version] if version else probed)
        for their_device in ([device] if device else ["cpu", "cuda"])
    )


def _run(miniature: Miniature, strategy: Strategy | None) -> tuple[Status, str]:
    try:
        if _execute(miniature.broken) is not None:
            return "contradicted", "does not raise this error"
    except _REFUSALS as error:
        raise _NotApplicable(f"No miniature of this op chain could be run on {_WHERE}.") from error
    raises = "raises this error"
    if strategy is None:
        return "confirmed", raises
    try:
        reference = _execute(miniature.reference) if miniature.reference else None
        if miniature.fixed is None or reference is None:
            return "confirmed", f"{raises} (the fix was not replayed)"
        fixed = _execute(miniature.fixed)
    except _REFUSALS:
        return "confirmed", f"{raises} (the fix was not replayed)"
    if fixed is None:
        return "contradicted", f"{raises}, and still does with the fix"
    if not _same(fixed, reference):
        return "contradicted", f"{raises}, and with the fix differs from {miniature.reference_name}"
    return "confirmed", f"{raises}, and with the fix computes the same as {miniature.reference_name}"


def _execute(program: Program, expected: Error = Error.OVERWRITTEN_SAVE) -> list[Tensor] | None:
    """None if it raises the expected error. Every program draws the same random numbers."""
    with _LOCK, warnings.catch_warnings(), torch.inference_mode(False), torch.enable_grad():
        warnings.simplefilter("ignore")
        state = torch.get_rng_state()
        torch.default_generator.manual_seed(0)
        try:
            return program()
        except RuntimeError as error:
            is_save = expected is Error.OVERWRITTEN_SAVE
            if ERROR_TEXT in str(error) if is_save else mentions_error(str(error), [expected]):
                return None
            raise
        finally:
            torch.set_rng_state(state)


def _same(ours: list[Tensor], theirs: list[Tensor]) -> bool:
    return len(ours) == len(theirs) and all(
        one.shape == other.shape and torch.allclose(one.to_dense(), other.to_dense(), 1e-4, 1e-5, equal_nan=True)
        for one, other in zip(ours, theirs, strict=True)
    )


def _public(name: str) -> str:
    """A table key without its overload."""
    head, _, _ = name.partition(".")
    return name if head in ("linalg", "fft", "sparse", "special") else head


def _spoken(name: str) -> str:
    return {"step": "`step()`", "setitem": "item assignment"}.get(name, f"`{_public(name)}`")


def _describe(chain: Chain) -> str:
    writes = dict.fromkeys(["step"] if "step" in chain.writes else chain.writes)
    then = " and ".join(map(_spoken, writes))
    return f"`{_public(chain.saver or '')}` followed by {then}"


def _elsewhere(version: Version | None, device: str | None) -> str:
    """Where the reporter was, as far as that is not here. The device's own text is the reporter's, so it stays out."""
    parts = []
    if version and version != release(INSTALLED):
        parts.append(f"torch {version[0]}.{version[1]}")
    if device and not device.startswith("cpu"):
        parts.append("CUDA" if device.startswith("cuda") else "the reporter's device")
    return " with ".join(parts)
