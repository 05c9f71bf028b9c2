"""Finds stack frames in each form that Python, IPython, pdb and pytest print."""

from __future__ import annotations

import keyword
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from bot.model.report import Frame
from bot.report.patterns import Pattern

_MOST_FRAMES = 2_000
_LONGEST_PATH = 400

_PLAIN = Pattern(
    r"""(?:["']\s?,\s{0,3}+|(?<=\.py), )(?:line\s{0,3}+|第 ?)(?<line>\d{1,7}+)(?: ?行)?\**+"""
    r"(?:, ?(?<in>in\b|在)(?: ?(?<function><[\w :]{1,30}>|[^\s\x00-/:-@\[-^`{-~]++))?)?",
    ("line", "第"),
)
_NOTEBOOK = Pattern(
    r"^[ *`]*+(?:(?:Cell|Input) (?<path>In ?\[[\d ]*\])(?:, line (?<line>\d{1,7}))?(?:, in (?<function>[^(\n]++).*)?"
    r"|File (?<path>[^\"\n]{1,400}?):(?<line>\d{1,7})(?:, in (?<function>[^(\n]++).*)?"
    r"|(?<path>[^\"\n]{1,400}?(?:\.pyc?|\.ipynb(?: Cell \d+'?)?|>))"
    r" (?:in|line \d+) ?(?<function><[^>\n]++>|[\w.]*+)(?:\(.*)?) *$",
    ("-> ", "in[", "in [", ", in ", "ipython-input"),
)
_ARROW = Pattern(r"^ *+-+> *(\d{1,7})\b(.*)")
_DEBUGGER = Pattern(r"(?<=\.py)\((?<line>\d{1,7})\)(?:(?<function>[\w<>]++)\(\))?", (".py(",))
_PYTEST = Pattern(r"(?<=\.py):(?<line>\d{1,7}): in (?<function>[\w<>]++) *$", (".py:",))
_CELL = Pattern(r"<ipython-input|ipykernel_\d+/|ipython-input-\d|^In ?\[|\.ipynb\b|^<cell", ("ipy", "in", "<cell"))
_MANGLED_TORCH = {
    "torch_tensor.py": "torch/_tensor.py",
    **{f"autograd{name}.py": "autograd/__init__.py" for name in ("/init", "_init", "_init_", "__init__")},
}


class FoundFrame(NamedTuple):
    start: int
    end: int  # past the source line, if there is one
    frame: Frame


def find_frames(text: str, stops: list[int]) -> list[FoundFrame]:
    """In the order of the text. No source line runs past one of the sorted `stops`."""
    headers = sorted([*_plain_frames(text), *_notebook_frames(text), *_tool_frames(text)], key=lambda each: each.start)
    found: list[FoundFrame] = []
    for header, following in zip(headers, [*(each.start for each in headers[1:]), len(text)], strict=False):
        if not found or header.start >= found[-1].end:
            limit = min(following, next((stop for stop in stops if stop >= header.end), following))
            found.append(header if header.frame.code is not None else _with_code(text, header, limit))
    return found


def _plain_frames(text: str) -> Iterator[FoundFrame]:
    previous_end = 0
    for match in _PLAIN.all(text)[-_MOST_FRAMES:]:
        before = text[max(previous_end, match.start() - _LONGEST_PATH) : match.start()]
        previous_end = match.end()
        path, length = _path_at_end(before)
        if "." not in path and "<" not in path and not before.endswith('File "' + path):
            continue
        function, end = match["function"], match.end()
        # Markdown takes "<module>" for a tag and drops it. If the lines were joined too, the code follows "in".
        is_code = text.startswith(("(", ".", "[", ", ", " = ", " += "), end) and not text.startswith((". ", ".\n"), end)
        if function and (is_code or keyword.iskeyword(function) or function in ("File", "RuntimeError")):
            function, end = None, match.start("function")
        if match["in"] and not function:
            function = "<module>"
        yield FoundFrame(match.start() - length, end, _frame(path, match["line"], function))


def _path_at_end(before: str) -> tuple[str, int]:
    """The path that `before` ends with, and its length with the `File "` in front."""
    for opening in ('File "', "File '", 'File"', '文件"', '文件 "'):
        _, found, path = before.rpartition(opening)
        if found and '"' not in path and path.count("\n") <= 2:  # a console may have wrapped it
            return path.replace("\n", ""), len(opening) + len(path)
    path = before.replace("\n", " ").rpartition(" ")[2].rpartition('"')[2]
    return path.lstrip("`*'"), len(path)


def _notebook_frames(text: str) -> Iterator[FoundFrame]:
    if "->" not in text and "In[" not in text and "In [" not in text and ".py:" not in text:
        return
    headers = _NOTEBOOK.all(text)[-_MOST_FRAMES:]
    for header, following in zip(headers, [*(each.start() for each in headers[1:]), len(text)], strict=False):
        listing = _listing(text[header.end() : min(following, header.end() + 4000)])
        arrow = _ARROW.search(listing)
        if line := (arrow[1] if arrow else header["line"]):
            function = (header["function"] or "").strip()
            function = "<module>" if not function or function.startswith("<cell") else function.rpartition(".")[2]
            frame = replace(_frame(header["path"], line, function), code=arrow[2].strip() or None if arrow else None)
            yield FoundFrame(header.start(), header.end() + len(listing), frame)


def _listing(text: str) -> str:
    """The numbered source lines that `text` starts with."""
    length = 0
    for line in text.splitlines(keepends=True):
        if line.strip() and not line.lstrip(" ->")[:1].isdigit() and "(...)" not in line:
            break
        length += len(line)
    return text[:length].rstrip()


def _tool_frames(text: str) -> Iterator[FoundFrame]:
    for match in (_DEBUGGER.all(text) + _PYTEST.all(text))[-_MOST_FRAMES:]:
        path, length = _path_at_end(text[max(0, match.start() - _LONGEST_PATH) : match.start()].rpartition("\n")[2])
        yield FoundFrame(match.start() - length, match.end(), _frame(path, match["line"], match["function"]))


def _frame(path: str, line: str, function: str | None) -> Frame:
    path = path.strip().replace("\\_\\_", "__").replace("\\\\", "/").replace("\\", "/")
    for mangled, real in _MANGLED_TORCH.items():  # Markdown eats the backslash and the underscores
        if path.endswith("/" + mangled):
            path = path.removesuffix(mangled) + real
    is_cell = not path.endswith(".py") or "ipy" in path
    return Frame("<cell>" if is_cell and _CELL.search(path) else path, int(line), function)


def _with_code(text: str, header: FoundFrame, limit: int) -> FoundFrame:
    """The source line is the rest of the frame's line, or else the next one."""
    position = header.end
    for line in text[header.end : min(limit, header.end + 1000)].split("\n")[:3]:
        position += len(line) + 1
        code = line.strip().removeprefix("-> ").strip("*`").removesuffix("RuntimeError:").rstrip("^~ ").strip()
        if code:
            indented = line.startswith("    ")
            if not (indented or _looks_like_code(code)):
                break
            return FoundFrame(header.start, position - 1, replace(header.frame, code=code))
    return header


def _looks_like_code(line: str) -> bool:
    words = line.split()
    if not (line[0].isalpha() or line[0] in "_(") or not line.partition("#")[0].isascii():
        return False
    first = words[0].rstrip(":")
    if keyword.iskeyword(first):
        return first in ("return", "raise", "yield", "import", "from") or line.endswith(":")
    return any(mark in first for mark in "(=[") or any(word.endswith("=") for word in words[1:8])
