"""Finds the lines of the repository that a traceback's frames mean."""

from __future__ import annotations

import ast
import re
from typing import Final, NamedTuple

from bot.engine.codebase import shared_folders
from bot.engine.sites import Site
from bot.model.packages import is_installed
from bot.model.report import Frame
from bot.source import SourceTree

_INSTALLED: Final = re.compile(r"(?i)(site|dist)-packages/|/lib/python\d|/(pydev|debugpy|pycharm)|^<|runpy\.py")


_DRIFT: Final = 40


class RepoFrame(NamedTuple):
    path: str
    line: int  # in the repository's revision, as near as can be told
    function: str | None
    is_exact: bool = False  # the code that the frame shows stands on this line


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
        matching = [n for n in matching if frame.code or not lines[n - 1].lstrip().startswith("def ")]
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
    return len(inside) > 1 and ("/" in inside[-1] or is_installed(path)) and f"/{path}".endswith(f"/{inside[-1]}")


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
            is_exact = bool(frame.code) and str(frame.code) in "".join(tree.lines(near)[best[1] - 1 : best[1]])
            mapped.append(RepoFrame(near, best[1], frame.function, is_exact))
    return mapped[::-1]


def is_in_a_library(frame: Frame) -> bool:
    return bool(_INSTALLED.search(frame.path) or re.search(r"torch[/_]", frame.path))


def is_in_torch(frame: Frame) -> bool:
    return "/torch/" in f"/{frame.path}"


def passes_through(site: Site, frame: RepoFrame, drift: int = 0) -> bool:
    return any(
        one.path == frame.path and one.statement.lineno - drift <= frame.line <= (one.node.end_lineno or 0) + drift
        for one in site.stack()
    )
