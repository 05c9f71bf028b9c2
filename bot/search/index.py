"""Lists every line that may write in place. It reads the text only, so a large repository is not parsed for it."""

from __future__ import annotations

import re
from typing import Final, Literal, NamedTuple

from bot.autograd.ops.table import op_names
from bot.model.outcomes import Outcome, Ruling
from bot.search import reasons
from bot.search.outline import Outline

Syntax = Literal["augmented", "item", "method", "flag", "step", "load", "ddp", "call"]

# Each starts with a literal, which keeps the search quick.
_PATTERNS: Final[list[tuple[Syntax, str, re.Pattern[str]]]] = [
    ("augmented", "=", re.compile(r"=(?<=[-+*/%&|^]=)")),
    ("item", "]", re.compile(r"\][ \t]*+(?:=(?!=)|,[\w \t,.\[\]:]*+(?<=\s)=\s)")),
    ("method", "_(", re.compile(r"_\((?<=[a-z\d]_\()")),
    ("method", "out=", re.compile(r"out=(?<=[(, ]out=)(?!=|None)")),
    ("method", "mark_dirty", re.compile(r"\.mark_dirty\(")),
    ("method", "flatten_parameters", re.compile(r"\.flatten_parameters\(")),
    ("flag", "inplace", re.compile(r"inplace(?:=(?!=|False)| *= *True)")),
    ("flag", "True", re.compile(r"True *\)(?<!=True\))")),
    ("step", ".step(", re.compile(r"\.step\(")),
    ("load", "load_state_dict", re.compile(r"\.load_state_dict\(")),
]
_POSITIONAL_FLAG: Final = re.compile(
    r"(?i)(?:elu6?|silu|mish|dropout\w*|hard[a-z]+|threshold|\)|\])\((?:[^()]*, *)?True *\)"
)
_IN_PLACE_CALL: Final = re.compile(r"(\.?)(\w+_)\(")
_CHANGES_NO_VALUES: Final = frozenset(
    {"requires_grad_", "share_memory_", "detach_", "clip_grad_norm_", "clip_grad_value_"}
)
_ANNOTATION: Final = re.compile(r"\s*(?:def .*|\)? *->.*|\*{0,2}[\w.]+ *: *[\w.]+.*\] *=.*)")
_STRING_KEY: Final = re.compile(r'\[[a-z]?""\] *=[^=]')
_PLAIN_OPERAND: Final = re.compile(r'[-+|]= *(?:[a-z]?""|\[|\{|str\(|list\(|tuple\()')
_THROUGH_DATA: Final = re.compile(r"\.data(?:\.[a-z_]+(?:\([^()]*\))?)*?\.[a-z_]+_\(")


class PossibleWrite(NamedTuple):
    path: str
    line: int
    syntax: Syntax
    code: str  # without comments, and with empty strings


def _is_in_place_call(dot: str, name: str) -> bool:
    return name not in _CHANGES_NO_VALUES and not name.endswith("__") and (bool(dot) or name in op_names())


def _holds_up(syntax: Syntax, sign: str, code: str) -> bool:
    if sign == "True":
        return bool(_POSITIONAL_FLAG.search(code))
    if sign == "_(":
        return any(_is_in_place_call(*call) for call in _IN_PLACE_CALL.findall(code)) and "def " not in code
    return syntax != "item" or not _ANNOTATION.fullmatch(code)


def writes_in(outline: Outline, path: str) -> dict[int, PossibleWrite]:
    code, found = outline.code(path), dict[int, PossibleWrite]()
    for syntax, sign, pattern in _PATTERNS:
        for line in outline.matching_lines(path, pattern) if sign in code else ():
            if line not in found and _holds_up(syntax, sign, text := outline.lines(path)[line]):
                found[line] = PossibleWrite(path, line, syntax, text.strip())
    for line in outline.ddp_lines(path):
        found.setdefault(line, PossibleWrite(path, line, "ddp", outline.lines(path)[line].strip()))
    return dict(sorted(found.items()))


def ruling_by_syntax(write: PossibleWrite) -> Ruling | None:
    """For a line that needs no run."""
    if ".mark_dirty(" in write.code:
        return Ruling(Outcome.LATENT, reasons.IF_GIVEN_SAVED)
    if len(_IN_PLACE_CALL.findall(write.code)) > (write.syntax == "method") and not _THROUGH_DATA.search(write.code):
        return None
    if (write.syntax == "item" and _STRING_KEY.search(write.code)) or (
        write.syntax == "augmented" and _PLAIN_OPERAND.search(write.code)
    ):
        return Ruling(Outcome.REFUTED, reasons.NO_TENSOR)
    if write.syntax == "method" and _THROUGH_DATA.search(write.code) and "self.data." not in write.code:
        return Ruling(Outcome.REFUTED, reasons.UNCOUNTED)
    return None
