"""Runs a fault's op chain on real torch. Importing this package does not import torch."""

# The probe in this package also runs beside old torch builds, on Python 3.8, so nothing is imported up here.
from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from bot.model.diagnosis import Replay
    from bot.model.kinds import Chain, Strategy
    from bot.model.misuse import MisuseChain

__all__ = ["replay", "warm_up"]


def _has_torch() -> bool:
    try:
        import torch  # noqa: F401
    except (ImportError, OSError):  # OSError: installed, but a shared library is missing
        return False
    return True


def replay(
    chain: Chain | MisuseChain, strategy: Strategy | None, torch_version: tuple[int, int] | None, device: str | None
) -> Replay:
    """Checks that a miniature of the chain raises the error, and that the strategy repairs it.

    `torch_version` and `device` are the reporter's. The miniature always runs on the installed torch's CPU.
    """
    from bot.model.diagnosis import Replay
    from bot.model.misuse import MisuseChain

    if not _has_torch():
        return Replay("not-applicable", "Replay needs torch: install inplace-doctor with its torch extra.")
    from bot.replay.verdict import judge, judge_misuse

    if isinstance(chain, MisuseChain):
        return judge_misuse(chain, strategy, torch_version, device)
    return judge(chain, strategy, torch_version, device)


def warm_up() -> None:
    """Pays for torch's imports now, so that processes forked later do not. Does nothing without torch.

    A torch that is installed and cannot be loaded raises its own error.
    """
    from importlib.util import find_spec

    if find_spec("torch") is None:
        return
    import torch

    import bot.replay.verdict  # noqa: F401

    # Neither OpenMP's threads nor autograd's survive a fork: hence one thread, and no backward() here.
    torch.set_num_threads(1)
    optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=1.0)
    optimizer.zero_grad()
    optimizer.step()
