"""Parses older, newer and half-broken Python, keeping the sound lines at their numbers and columns."""

from __future__ import annotations

import ast
import re
import warnings
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from bot.source.newer_syntax import with_plain_fields, without_type_parameters
from bot.source.text import split_lines

_MOST_REPAIRS = 60
_REPARSED_CHARACTERS = 8_000_000  # each repair parses the file again, so a large file gets fewer

_LITERAL = (
    r"#[^\n]*"
    r'|"""(?:[^"\\]++|\\.|"(?!""))*+"""'
    r"|'''(?:[^'\\]++|\\.|'(?!''))*+'''"
    r'|"(?:[^"\\\n]++|\\.)*+"?'
    r"|'(?:[^'\\\n]++|\\.)*+'?"
)
_STARTS_STATEMENT = (
    r"\s*(?:(?:def|class|return|import|from|while|with|try|elif|raise)\b|@|[\w.]+ [-+*/]?= |[\w.]+\(.*\)$)"
)


class Unparsable(Exception):
    """No repair helped. The message says why."""


class Parsed(NamedTuple):
    module: ast.Module
    was_repaired: bool = False
    dropped: tuple[int, ...] = ()  # the first lines of the statements that a stand-in has replaced


def parse_source(text: str) -> Parsed:
    if not text.isascii():
        text = text.encode("utf-8", "replace").decode()  # one "?" for each undecodable byte keeps the columns
    if text.count("\0") > len(text) // 10:
        raise Unparsable("not a text file that Python can read")
    try:
        try:
            return Parsed(_parse(text))
        except (SyntaxError, ValueError):
            return _parse_newer(text) or _parse_repaired(text)
    except (RecursionError, MemoryError) as error:
        raise Unparsable("nested too deeply to parse") from error


def parses(text: str) -> bool:
    try:
        _parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    return True


def _parse(text: str) -> ast.Module:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return ast.parse(text)


def _respelled(text: str) -> str:
    text = with_plain_fields(text)
    return without_type_parameters(text, _mask(text))


def _parse_newer(text: str) -> Parsed | None:
    try:
        return Parsed(_parse(_respelled("\n".join(split_lines(text)) + "\n")), was_repaired=True)
    except (SyntaxError, ValueError):
        return None


def _parse_repaired(text: str) -> Parsed:
    original, dropped = split_lines(text), set[int]()
    lines = _keep_our_side(split_lines(text.replace("\0", " ")))
    lines = _expand_indents(_from_python2(_respelled("\n".join(lines))).split("\n"))
    reason = ""
    for _ in range(max(3, min(_MOST_REPAIRS, _REPARSED_CHARACTERS // (len(text) + 1)))):
        try:
            module = _parse("\n".join(lines) + "\n")
        except SyntaxError as error:
            reason = reason or f"syntax error on line {error.lineno}"
            dropped.update(_mend(lines, error))
        except ValueError as error:
            raise Unparsable("syntax error") from error
        else:
            if reason and all(isinstance(statement, ast.Pass) for statement in module.body):
                break
            _restore_columns(module, original, lines)
            return Parsed(module, True, tuple(sorted(dropped)))
    raise Unparsable(reason)


def _keep_our_side(lines: list[str]) -> list[str]:
    """Blanks merge markers and the incoming side of each conflict."""
    kept = list(lines)
    in_conflict, theirs_from = False, None
    for index, line in enumerate(lines):
        if line.startswith("<<<<<<<"):
            kept[index], in_conflict, theirs_from = "", True, None
        elif in_conflict and theirs_from is None and line.startswith(("=======", "|||||||")):
            theirs_from = index
        elif line.startswith(">>>>>>>"):
            start = index if theirs_from is None else theirs_from
            kept[start : index + 1] = [""] * (index + 1 - start)
            in_conflict, theirs_from = False, None
    return kept


def _mask(text: str) -> str:
    """The same text with comments as spaces, and strings as quotes whose inner lines end in a backslash."""

    def cover(literal: re.Match[str]) -> str:
        if literal[0][0] == "#":
            return " " * len(literal[0])
        *inner, last = literal[0].split("\n")
        return "".join(('"' * (len(line) - 1) + "\\\n") if line else "\n" for line in inner) + '"' * len(last)

    return re.sub(_LITERAL, cover, text, flags=re.DOTALL)


@cache
def _python2_rewrites() -> list[tuple[re.Pattern[str], Callable[[str], str]]]:
    """Each pattern's first group is replaced. `print x` becomes the tuple `print,x`, which moves nothing."""
    start = r"(?:^|[:;])[ \t]*+"
    rewrites: list[tuple[str, Callable[[str], str]]] = [
        (start + r"(?:print|exec)([ \t])[ \t]*+(?=[\w\"\[{`\\-])", lambda _: ","),
        (start + r"(?:prin|exe)([tc])(?=\")", lambda _: ","),
        (r"^[ \t]*+except\b[ \t]*+(?:[\w.]++|\([^()]*+\))[ \t]*+(,[ \t]*+)\w+[ \t]*:", lambda _: " as "),
        (start + r"raise[ \t]++[\w.]++[ \t]*+(,)", lambda _: "|"),
        (r"\b(async)\b(?![ \t]+(?:def|for|with)\b)", lambda _: "asyn_"),
        (r"(<>)", lambda _: "!="),
        (r"(?<![\w.])(?:0[xX][\da-fA-F]++|\d++)([lL])\b", lambda _: " "),
        (
            r"(?<![\w.])(?<![eE][-+])(0++[1-7][0-7]*+)(?![\w.])",
            lambda digits: str(int(digits[:99], 8)).ljust(len(digits)),
        ),
        (r"\b([uU])[rR]\"", lambda _: "b"),
        (r"(`)[^`\n]++`", lambda _: "("),
        (r"`[^`\n]++(`)", lambda _: ")"),
    ]
    return [(re.compile(pattern, re.MULTILINE), replace) for pattern, replace in rewrites]


def _from_python2(text: str) -> str:
    masked = _mask(text)
    edits = sorted(
        (match.start(1), match.end(1), replace(match[1]))
        for pattern, replace in _python2_rewrites()
        for match in pattern.finditer(masked)
    )
    pieces, done = [], 0
    for start, end, replacement in edits:
        pieces += [text[done:start], replacement]
        done = end
    return "".join(pieces) + text[done:]


def _indent(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t\xa0"))]


def _expand_indents(lines: list[str]) -> list[str]:
    """Python 2 put tab stops every 8 columns, but a file mixed in an editor may only make sense with 4."""

    def expanded(width: int) -> list[str]:
        return [_indent(line).replace("\xa0", " ").expandtabs(width) + line.lstrip(" \t\xa0") for line in lines]

    wide = expanded(8)
    if wide != lines and not parses("\n".join(wide)) and parses("\n".join(narrow := expanded(4))):
        return narrow
    return wide


def _statements(masked: list[str]) -> list[range]:
    """The lines of each logical line. An unclosed bracket ends where the next statement seems to begin."""
    found: list[range] = []
    start, depth = None, 0
    for index, line in enumerate(masked):
        if not line.strip():
            continue
        outdented = start is not None and len(_indent(line)) <= len(_indent(masked[start]))
        after_header = index > 0 and masked[index - 1].rstrip().endswith("):")
        if start is not None and depth > 0 and (after_header or (outdented and re.match(_STARTS_STATEMENT, line))):
            found.append(range(start, index))
            start = None
        if start is None:
            start, depth = index, 0
        depth += sum(map(line.count, "([{")) - sum(map(line.count, ")]}"))
        if depth <= 0 and not line.endswith("\\"):
            found.append(range(start, index + 1))
            start = None
    return found if start is None else [*found, range(start, len(masked))]


def _mend(lines: list[str], error: SyntaxError) -> list[int]:
    """Changes the one statement that `error` complains about. Gives its line if it had to be dropped."""
    masked = _mask("\n".join(lines)).split("\n")
    statements = _statements(masked)
    opener = re.search(r"(?:expected an indented block.*|opening parenthesis.*) on line (\d+)", error.msg)
    number = int(opener[1]) if opener else error.lineno or 1
    earlier = [statement for statement in statements if statement.start < number]
    if not earlier:
        lines[:number] = [""] * len(lines[:number])
        return [number]
    statement = earlier.pop()
    first, last = statement.start, statement[-1]
    indent = _indent(lines[first])
    if opener and isinstance(error, IndentationError):
        last = max(index for index in statement if masked[index].strip())
        lines[last] = lines[last][: len(masked[last].rstrip())] + " pass"
    elif isinstance(error, IndentationError):
        lines[first] = _nearest_indent(indent, [lines[before.start] for before in earlier]) + lines[first].lstrip()
    elif "expected 'except'" in error.msg and (
        tries := [s.start for s in earlier if masked[s.start].strip() == "try:"]
    ):
        lines[tries[-1]] = _indent(lines[tries[-1]]) + "if 1:"
    else:
        following = statements[len(earlier) + 1 :]
        opens_block = bool(following) and len(_indent(lines[following[0].start])) > len(indent)
        stand_in = indent + (_header_for(masked[first]) if opens_block else "pass")
        if stand_in == lines[first]:  # even the stand-in is out of place, as an `else:` without its `if` is
            stand_in = indent + "if 1:" if opens_block else ""
        lines[first : last + 1] = [stand_in] + [""] * (last - first)
        return [first + 1]
    return []


def _nearest_indent(indent: str, earlier: list[str]) -> str:
    """The level, among the blocks that are open after `earlier`, that is closest to `indent`."""
    levels: list[int] = []
    for line in reversed(earlier):
        if not levels or len(_indent(line)) < levels[-1]:
            levels.append(len(_indent(line)))
    return " " * min(levels, key=lambda level: abs(level - len(indent)), default=0)


def _header_for(broken: str) -> str:
    if named := re.match(r"\s*(def|class)\s+(\w+)(\s*\(\s*self\b)?", broken):
        parameters = "(self, *args, **kwargs)" if named[3] else "(*args, **kwargs)"
        return f"def {named[2]}{parameters}:" if named[1] == "def" else f"class {named[2]}:"
    keyword = re.match(r"\s*(\w*)", broken)
    stand_ins = {"except": "except Exception:", "else": "else:", "elif": "elif _:", "try": "try:", "for": "while _:"}
    return stand_ins.get(keyword[1] if keyword else "", "if _:")


def _restore_columns(module: ast.Module, original: list[str], repaired: list[str]) -> None:
    shifts = {
        number: shift
        for number, (before, after) in enumerate(zip(original, repaired, strict=False), 1)
        if (shift := len(_indent(before).encode()) - len(_indent(after)))
    }
    for node in ast.walk(module) if shifts else ():
        for line, column in (("lineno", "col_offset"), ("end_lineno", "end_col_offset")):
            if shift := shifts.get(getattr(node, line, 0), 0):
                setattr(node, column, max(0, getattr(node, column) + shift))
