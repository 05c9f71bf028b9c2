"""Reduces a fault beside the overwritten save to the op names that replay may see."""

from __future__ import annotations

from bot.faults.fault import Misuse
from bot.faults.second_backward import SecondBackward
from bot.faults.views import ViewWrite
from bot.model.kinds import Wording
from bot.model.misuse import MisuseChain


def chain_of(fault: Misuse) -> MisuseChain:
    if isinstance(fault, SecondBackward):
        saves = (save for node in fault.freed for save in node.saves if save.op not in ("custom", "unseen"))
        save = next(saves, None)
        return MisuseChain(fault.kind, save.op, needs_grad=save.needs_grad) if save else MisuseChain(fault.kind, None)
    op = fault.write.op if fault.write else None
    if isinstance(fault, ViewWrite):
        return MisuseChain(fault.kind, op, fault.restriction.maker, Wording.BASE_WRITTEN in fault.wordings)
    return MisuseChain(
        fault.kind, op, is_indirect=Wording.VIEW_OF_LEAF in fault.wordings and Wording.LEAF not in fault.wordings
    )
