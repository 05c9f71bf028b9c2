"""Finds the Python that a reporter pasted, fenced or not."""

from __future__ import annotations

import keyword
import textwrap
from collections.abc import Iterator
from typing import NamedTuple

from bot.report.patterns import Pattern

_MOST_BLOCKS = 30
_LONGEST_LINE = 500

_STATEMENT = Pattern(
    r"(?:(?:def|class) \w+ ?[(:]|(?:if|elif|for|while|with|except)\b.*:$"
    r"|(?:else|try|finally) ?:|@[\w.]+(?:\(|$)"
    r"|import [\w.]+(?: as \w+|, .*)?$|from [\w.]+ import |return(?: [\w.]+$| .*[(\[,+*]|$)|(?:pass|break|continue)$"
    r"|\(?[A-Za-z_][\w.]*+(?:\[.*?\][\w.]*+)?(?:, ?[\w.]++)*+\)? *(?:[-+*/@|&]|\*\*|//)?=(?!=) *\S"
    r"|[A-Za-z_][\w.]*+(?:\[.*?\][\w.]*+)?\((?:.*[(),])?$|\(.*\)\.backward\(.*\)$)"
)
_DOES_SOMETHING = Pattern(r"\w\(|[-+*/]=|\] *=|^\s*(?:class|import|from) ")
_PRINTOUT = Pattern(r"\s*(?:Namespace|tensor|Variable\._execution_engine\.run_backward)\(|.*\n\s*\(\w+\): \w+\(")
_FOREIGN = ("sh", "bash", "shell", "console", "yaml", "yml", "json", "cpp", "c++", "cuda", "diff")
_CONTINUERS = ("else", "elif", "except", "finally")


class CodeBlock(NamedTuple):
    start: int
    end: int
    code: str


class _Line(NamedTuple):
    start: int
    end: int
    text: str


def find_code(text: str) -> list[CodeBlock]:
    """`text` has its tracebacks blanked already."""
    if "=" not in text and "(" not in text:
        return []
    blocks = []
    for lines, fenced in _sections(text):
        for run in _runs(lines, fenced):
            code = _indented(textwrap.dedent("\n".join(line.text.rstrip() for line in run)))
            marked = fenced or len(run) > 1 or text[run[0].start : run[0].end].startswith(("`", "    "))
            if marked and _DOES_SOMETHING.search(code) and not _PRINTOUT.match(code):
                blocks.append(CodeBlock(run[0].start, run[-1].end, code + "\n"))
    return blocks[:_MOST_BLOCKS]


def _sections(text: str) -> Iterator[tuple[list[_Line], bool]]:
    """The lines of each fenced block, and of each stretch between them."""
    position = 0
    for index, section in enumerate(text.replace("~~~\n", "```\n").split("```")):
        fenced = index % 2 == 1
        lines = []
        for raw in section.split("\n"):
            lines.append(_Line(position, position + len(raw), _without_markup(raw)))
            position += len(raw) + 1
        position += 2
        if not (fenced and lines[0].text.strip().lower() in _FOREIGN):
            yield lines, fenced


def _without_markup(line: str) -> str:
    if line.startswith((">>> ", "... ")):
        return line[4:]
    return line.rstrip().strip("`") if line.count("`") <= 2 else line


def _runs(lines: list[_Line], fenced: bool) -> Iterator[list[_Line]]:
    """Stretches from a statement to the last line that belongs to one."""
    run: list[_Line] = []
    kept = depth = 0
    in_docstring = False
    for line in lines:
        code = line.text.strip()
        bare = code.partition("#")[0].rstrip()
        statement = _is_statement(bare)
        continues = bool(run and bare) and (
            in_docstring
            or (depth > 0 and (fenced or any(mark in bare for mark in "=,()[]{}")))
            or run[-1].text.endswith("\\")
            or code.startswith(('"""', "'''", "...", "assert ", "raise ", "del ", "yield ", "global "))
            or (fenced and line.text[0] in " \t")
        )
        if statement or continues:
            run.append(line)
            kept = len(run)
            in_docstring ^= (code.count('"""') + code.count("'''")) % 2 == 1
            depth = max(0, depth + sum(map(bare.count, "([{")) - sum(map(bare.count, ")]}")))
        elif not bare:
            run += [line] if run else []
        elif run:
            yield run[:kept]
            run, depth, in_docstring = [], 0, False
    if run:
        yield run[:kept]


def _is_statement(code: str) -> bool:
    words = code.replace(":", " ").split()
    if not words or len(code) > _LONGEST_LINE:
        return False
    # Most reports hold no code, and are spared compiling the pattern.
    plausible = keyword.iskeyword(words[0]) or code[0] == "@" or "(" in words[0] or "=" in "".join(words[:8])
    return plausible and _STATEMENT.match(code) is not None


def _indented(code: str) -> str:
    """Gives back the indentation that rendered Markdown lost. Where a block ends is a guess."""
    lines = code.split("\n")
    if not any(line.endswith(":") for line in lines):
        return textwrap.dedent("\n".join(line.lstrip() for line in lines))
    if any(line[:1] in (" ", "\t") for line in lines):
        return code
    blocks: list[str] = []  # the keyword of each open block
    result: list[str] = []
    just_opened = False
    for line in lines:
        word = line.replace(":", " ").partition(" ")[0]
        if word in ("class", "def") or line.startswith("@"):
            is_member = word != "class" and ("(self" in line or line.startswith("@"))
            blocks = ["class"] if is_member and blocks[:1] == ["class"] else []
        elif not line and result[-1].lstrip().startswith("return") and "def" in blocks:
            blocks = blocks[: blocks.index("def")]
        elif line and not just_opened and blocks and blocks[-1] in ("if", "try", *_CONTINUERS):
            blocks.pop()  # a branch is taken to be one statement long
        elif line and not just_opened and blocks == ["class"]:
            blocks = []
        result.append("    " * min(len(blocks), 20) + line if line else "")
        if line:
            just_opened = line.endswith(":")
            blocks += [word] if just_opened else []
    return "\n".join(result)
