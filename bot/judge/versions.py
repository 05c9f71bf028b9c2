"""Which torch printed a report."""

from __future__ import annotations

from typing import Final

from bot.model.report import Report
from bot.model.versions import CURRENT_TORCH, Version, parse_version

_RENAMED_IN_1_10: Final = frozenset(
    f"{stem}Backward"
    for stem in (
        "T",
        "Sigmoid",
        "Tanh",
        "Softmax",
        "LogSoftmax",
        "Exp",
        "Sqrt",
        "Select",
        "Slice",
        "View",
        "AsStrided",
        "Cat",
        "Addmm",
        "Mm",
        "Bmm",
        "Index",
    )
)


def torch_versions(report: Report) -> tuple[Version, ...]:
    """The versions that could have printed the message, likeliest first."""
    stated, error = parse_version(report.torch), report.error
    name = (error.grad_fn if error else None) or ""
    frames = " ".join(frame.path for frame in report.backward_frames)
    modern: Version = (2, 1) if "autograd/graph.py" in frames else (1, 13)
    if error is not None and error.wordings:
        possible: list[Version] = [*error.releases] or [(1, 7) if "torch/tensor.py" in frames else modern]
    elif error is None or (error.shape is None and error.version is None and not name):
        possible = [modern, (1, 7), (1, 0)]
    elif (name and "Backward" not in name and "::" not in name) or error.hint == "enable-anomaly-check-nan":
        possible = [CURRENT_TORCH if name and "Backward" not in name else (2, 12)]
    elif name.startswith("AsStridedBackward0") or "autograd/graph.py" in frames:
        possible = [modern, (1, 10)]
    elif name == "ReluBackward1" or "torch/tensor.py" in frames or name in _RENAMED_IN_1_10:
        possible = [(1, 7), (1, 9), (1, 2)]
    else:
        possible = [modern, (1, 10), (1, 7), (1, 2)]
    if stated is None:
        return tuple(possible)
    if stated < (1, 10):  # people name the version that the README asks for, too
        return (stated, *(version for version in possible[:1] if version >= (1, 10) and name))
    return (stated, *(version for version in possible[:1] if version < (1, 10)))
