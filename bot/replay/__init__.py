"""Runs a hazard's op chain on real torch. Importing this package does not import torch."""

# The probe in this package also runs beside old torch builds, on Python 3.8, so nothing is imported up here.
from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from bot.analysis.kinds import Chain, Strategy
    from bot.diagnosis.model import Replay


def replay(
    chain: Chain, strategy: Strategy | None, torch_version: tuple[int, int] | None, device: str | None
) -> Replay:
    from bot.diagnosis.model import Replay

    return Replay("not-applicable", "Replay is not built yet.")


def warm_up() -> None:
    """Pays for importing torch now, so that processes forked later do not."""
