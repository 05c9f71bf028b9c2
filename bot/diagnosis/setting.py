"""Relates a report to a codebase: which files its frames mean, and which torch printed it."""

from __future__ import annotations

import ast
import re
from typing import Final, NamedTuple

from bot.analysis.context import Context
from bot.analysis.ops import node_stem
from bot.analysis.repository import commands_in, shared_folders
from bot.model.report import ErrorMessage, Frame, Report
from bot.model.versions import CURRENT_TORCH, Version, parse_version
from bot.source import SourceTree

_INSTALLED: Final = re.compile(r"(?i)(site|dist)-packages/|/lib/python\d|/(pydev|debugpy|pycharm)|^<|runpy\.py")
_DRIFT: Final = 40


class RepoFrame(NamedTuple):
    path: str
    line: int  # in the repository's revision, as near as can be told
    function: str | None


class Setting(NamedTuple):
    context: Context
    backward_frames: tuple[RepoFrame, ...]
    forward_frames: tuple[RepoFrame, ...]
    traced_writes: tuple[RepoFrame, ...]  # for each write of a pasted trace, its innermost line in the repository
    backward_is_ours: bool  # the innermost frame that is no library's is in the repository
    backward_is_foreign: bool  # it is in the reporter's own code
    torch: Version | None  # stated, or implied closely enough to word an explanation


def torch_versions(report: Report) -> tuple[Version, ...]:
    """The versions that could have printed the message, likeliest first."""
    stated, error = parse_version(report.torch), report.error
    name = (error.grad_fn if error else None) or ""
    frames = " ".join(frame.path for frame in report.backward_frames)
    modern: Version = (2, 1) if "autograd/graph.py" in frames else (1, 13)
    if error is None or (error.shape is None and error.version is None and not name):
        possible: list[Version] = [modern, (1, 7), (1, 0)]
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


_RENAMED_IN_1_10: Final = frozenset(
    f"{stem}Backward"
    for stem in [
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
    ]
)


def _enclosing(module: ast.Module, name: str) -> list[tuple[int, int]]:
    bodies = [module.body, *(statement.body for statement in module.body if isinstance(statement, ast.ClassDef))]
    functions = (node for body in bodies for node in body if isinstance(node, ast.FunctionDef) and node.name == name)
    return [(node.lineno, node.end_lineno or node.lineno) for node in functions]


def _locate(tree: SourceTree, path: str, frame: Frame, hint: str | None) -> tuple[float, int]:
    """How badly the frame fits this file, and the line that it most likely means."""
    lines, module = tree.lines(path), tree.parse(path)
    spans = _enclosing(module, frame.function) if module and frame.function else []
    is_named = bool(frame.function) and not (frame.function or "").startswith("<")
    if is_named and not spans and f"def {frame.function}" not in tree.text(path):
        return 3.0, frame.line
    wanted = frame.code or hint
    if wanted:
        matching = [n for n, line in enumerate(lines, 1) if wanted in line.partition("#")[0] or wanted == line.strip()]
        inside = [n for n in matching if not spans or any(start <= n <= end for start, end in spans)]
        nearest = min(inside, key=lambda n: abs(n - frame.line), default=None)
        if nearest is not None and (frame.code or len(inside) == 1 or abs(nearest - frame.line) <= _DRIFT):
            return min(abs(nearest - frame.line) / _DRIFT, 1.0), nearest
    is_inside = any(start <= frame.line <= end for start, end in spans) if spans else frame.line <= len(lines)
    if not is_inside and spans:
        start, end = min(spans, key=lambda span: abs(span[0] - frame.line))
        return 1.5, min(max(frame.line, start), end)
    return (1.0 if wanted else 0.0) if is_inside else 1.5, frame.line


def _is_installed_copy(frame: Frame, path: str) -> bool:
    """A frame in site-packages is ours only if the package's whole path agrees."""
    inside = re.split(r"(?i)(?:site|dist)-packages/(?:[^/]*\.egg/)?", frame.path)
    return len(inside) > 1 and "/" in inside[-1] and f"/{path}".endswith(f"/{inside[-1]}")


def map_frames(tree: SourceTree, frames: tuple[Frame, ...], is_backward: bool = False) -> list[RepoFrame | None]:
    """Each frame's place in the codebase, or None."""
    own = [frame for frame in frames if not _INSTALLED.search(frame.path) and "/torch/" not in frame.path]
    mapped: list[RepoFrame | None] = []
    near = ""
    for position, frame in reversed(list(enumerate(frames))):
        paths = [p for p in tree.match_frame(frame.path)[:60] if frame in own or _is_installed_copy(frame, p)]
        callee = frames[position + 1].function if position + 1 < len(frames) else None
        hint = "backward(" if is_backward and own and frame is own[-1] and callee in (None, "backward") else None
        if hint is None and callee and callee.isidentifier() and not callee.startswith("_") and callee != "forward":
            hint = f"{callee}("
        fits = [(*_locate(tree, path, frame, hint), path) for path in paths]
        best = min(fits, key=lambda fit: fit[0] - 0.3 * shared_folders(fit[2], near) - (fit[2] == near), default=None)
        if best is None or best[0] >= 3:
            mapped.append(None)
        else:
            near = best[2]
            mapped.append(RepoFrame(near, best[1], frame.function))
    return mapped[::-1]


def _named_files(tree: SourceTree, report: Report) -> tuple[str, ...]:
    names = [*(command[0] for command in report.commands if command), *report.files, *(p.path for p in report.places)]
    found: dict[str, None] = {}
    for name in names:
        paths = tree.match_frame(name) or tree.match_frame(f"{name}.py")
        by_words = sorted(paths, key=lambda path: -sum(part.lower() in report.words for part in path.split("/")))
        found.update(dict.fromkeys(by_words[:12]))
    return tuple(found)


def _commands(tree: SourceTree, report: Report, files: tuple[str, ...]) -> tuple[tuple[str, ...], ...]:
    """The reporter's commands, then those in the shell scripts that they name."""
    inner = [command for path in files if path.endswith(".sh") for command in commands_in(tree.text(path))[:1]]
    return (*report.commands, *inner)


def _activation_in(error: ErrorMessage | None) -> str:
    stem = node_stem(error.grad_fn).lower() if error and error.grad_fn else ""
    stem = stem.removeprefix("leaky").removeprefix("log") if stem.endswith(("relu", "softmax")) else stem
    return stem if stem in ("relu", "sigmoid", "tanh", "softmax") else ""


def names_an_activation(error: ErrorMessage | None) -> bool:
    return bool(_activation_in(error))


def setting_of(report: Report, tree: SourceTree) -> Setting:
    backward = map_frames(tree, report.backward_frames, is_backward=True)
    saving = report.traced.saved if report.traced and report.traced.saved else report.forward_frames
    forward = tuple(frame for frame in map_frames(tree, saving) if frame)
    stacks = (
        ([frame for frame in map_frames(tree, stack) if frame] for stack in report.traced.writes)
        if report.traced
        else ()
    )
    traced_writes = tuple(stack[-1] for stack in stacks if stack)
    own = [
        place
        for frame, place in zip(report.backward_frames, backward, strict=True)
        if place or not (_INSTALLED.search(frame.path) or re.search(r"torch[/_]", frame.path))
    ]
    is_foreign = bool(own) and own[-1] is None
    ours = () if is_foreign else tuple(frame for frame in backward if frame)
    if not own and (places := [p for p in map_frames(tree, report.places) if p]):
        ours = tuple(p for p in places if "backward(" in "".join(tree.lines(p.path)[p.line - 1 : p.line]))[:1]
    files = _named_files(tree, report)
    commands = _commands(tree, report, files)
    files += tuple(path for command in commands[len(report.commands) :] for path in tree.match_frame(command[0])[:1])
    versions = torch_versions(report)
    context = Context(
        versions,
        report.error.device if report.error else None,
        tuple((frame.path, frame.line) for frame in (ours or forward)),
        tuple(dict.fromkeys((*files, *(frame.path for frame in forward)))),
        commands,
        tuple(size for size in (report.error and report.error.shape) or () if size),
        report.words,
        dict(report.settings),
        _activation_in(report.error),
    )
    calls_backward = bool(ours) and any(
        "backward" in line for line in tree.lines(ours[-1].path)[ours[-1].line - 1 :][:1]
    )
    return Setting(context, ours, forward, traced_writes, calls_backward, is_foreign, parse_version(report.torch))
