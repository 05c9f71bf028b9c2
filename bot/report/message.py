"""Reads the details of torch's message: type, shape, node, counters and hint."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from bot.model.report import ErrorMessage
from bot.report.patterns import Pattern
from bot.report.phrase import find_phrases

_MOST_MESSAGES = 50
_TAIL_CHARACTERS = 900
_DETAILS = ("dtype", "device", "shape", "grad_fn", "output_index", "version", "expected_version")

_DTYPES = {
    "float": "float32",
    "double": "float64",
    "half": "float16",
    "bfloat16": "bfloat16",
    "long": "int64",
    "int": "int32",
    "short": "int16",
    "char": "int8",
    "byte": "uint8",
    "bool": "bool",
    "complexhalf": "complex32",
    "complexfloat": "complex64",
    "complexdouble": "complex128",
}
_HINTS = {
    "check_nan": "enable-anomaly-check-nan",
    "enableanomalydetection": "enable-anomaly",
    "启用异常检测": "enable-anomaly",
    "backtracefurtherabove": "backtrace-above",
    "回溯": "backtrace-above",
}

_TRANSLATED = Pattern(
    r"(?:梯度计算|计算梯度)所需.{0,12}?变量.{0,14}?(?:就地|原地|原位|in-?place).{0,6}?(?:修改|更改)了?", ("梯度",)
)
_HEADLESS = Pattern(
    r"(?i)(?:\[[\w. ]{1,40}+\[[^\[\]]{0,99}+\]\]\W{0,3}+)?(?:which is output \d+ of \S{1,80} )?"
    r"is\sat\sversion\s?\d++\W{1,3}+expected\sversion",
    ("expected version",),
)

# These run on the squeezed text, which has no spaces, so that a line may be wrapped anywhere.
_TENSOR = Pattern(r"(?i)([\w.]{0,40}(?:tensor|type))(?:\(|has|of|with|size|shape|is){0,4}\[([^\[\]]{0,99}+)(\]{0,2})")
_NODE = Pattern(
    r"(?i)output(?<index>\d{1,6})of(?:(?<node>[\w:<>]{1,120}?)[,.]?isatv|(?<node>[\w:]{1,80}?backwards?\d?)"
    r"|(?<node>[\w:]{1,40}+)(?:,|$))"
)
_NODE_FIRST = Pattern(r"(?<node>[\w:]{1,80}+)的(?:输出|第)(?<index>\d{1,6})", ("的",))
# A line break between digits is a wrap only if the sentence goes on after them.
_VERSION = Pattern(r"(?i)(?:atversion|(?<!期的?|望的?|torch的?)版本[为是]?)(\d{1,12}(?:\n\d{1,9}(?=[;,]))?)")
_EXPECTED = Pattern(r"(?i)(?:expectedversion|(?:预期|期望|应为)的?版本[为是]?)(\d{1,12}(?:\n\d{1,9}(?=instead))?)")
_BREAK_IN_DIGITS = Pattern(r"(?<=\d)\s++(?=\d)")
_LAST_WORDS = ("luck!", "check_nan=False)", "(True)", "instead")


class Message(NamedTuple):
    start: int
    end: int
    details: ErrorMessage


def find_messages(text: str) -> list[Message]:
    spans = find_phrases(text) + [match.span() for match in _TRANSLATED.all(text)]
    spans = sorted(spans)[:_MOST_MESSAGES] or [(found.start(),) * 2 for found in _HEADLESS.all(text)[:_MOST_MESSAGES]]
    messages = []
    for (start, end), (following, _) in zip(spans, [*spans[1:], (len(text), 0)], strict=False):
        tail = text[end : min(following, end + _TAIL_CHARACTERS)]
        details = read_details(tail)
        messages.append(Message(start, end + _length(tail, details), details))
    return messages


def _length(tail: str, details: ErrorMessage) -> int:
    """How much of `tail` is torch's. The reporter's prose may go on in the same line."""
    endings = _LAST_WORDS if details.hint else _LAST_WORDS[3:] if details.expected_version is not None else ()
    return next((tail.index(words) + len(words) for words in endings if words in tail[:500]), 0)


def read_details(tail: str) -> ErrorMessage:
    """From the text that follows the phrase."""
    squeezed = "".join(_BREAK_IN_DIGITS.sub("\0", tail).split()).replace("\0", "\n")
    squeezed = squeezed.translate(dict.fromkeys(map(ord, "`\\\"'"))).replace("**", "")
    hint = next((name for words, name in _HINTS.items() if words in squeezed), None)
    squeezed = squeezed.partition("Hint:")[0]
    details = ErrorMessage(hint=hint)
    tensor = _TENSOR.search(squeezed) if "[" in squeezed else None
    if tensor and "atversion" not in squeezed and (tensor.start() > 12 or "(" in tensor[0]):
        tensor = None  # code that was pasted under a bare message
    if tensor:
        squeezed = squeezed[tensor.end() :][:250]
        details = replace(_read_type(tensor[1]), hint=hint, shape=_read_shape(tensor[2]) if tensor[3] else None)
    if not squeezed:
        return details
    if node := _NODE.search(squeezed) or _NODE_FIRST.search(squeezed):
        name = node["node"].replace("structtorch::", "struct torch::")  # as MSVC prints C++ names
        details = replace(details, grad_fn=name, output_index=int(node["index"]))
    version, expected = _VERSION.search(squeezed), _EXPECTED.search(squeezed)
    if version and version[0].startswith("版本") and not (tensor or expected):
        version = None  # some other version, in the prose that follows a bare message
    return replace(
        details,
        unnamed=bool(tensor and version and not node and version.start() <= 4),
        version=int(version[1].replace("\n", "")) if version else None,
        expected_version=int(expected[1].replace("\n", "")) if expected else None,
    )


def _read_type(name: str) -> ErrorMessage:
    """`torch.cuda.FloatTensor`, or `MPSFloatType` on the devices that have no such class."""
    lowered = name.lower()
    stem = lowered.removesuffix("tensor").removesuffix("type")
    scalar = max((scalar for scalar in _DTYPES if stem.endswith(scalar)), key=len, default=None)
    if scalar is None:
        return ErrorMessage()
    backend = stem.removesuffix(scalar).replace("sparse", "").rstrip(".").rpartition(".")[2]
    known = ("cuda", "cpu", "mps", "xla", "hpu", "xpu", "npu", "mlu", "meta", "privateuse1")
    device = "cpu" if backend.endswith("torch") else next((each for each in known if backend.endswith(each)), None)
    return ErrorMessage(dtype=_DTYPES[scalar], device=device)


def _read_shape(inside: str) -> tuple[int | None, ...] | None:
    if "..." in inside or "…" in inside:
        return None
    sizes = inside.replace("\n", "" if "," in inside else ",").replace("、", ",").split(",")
    return tuple(int(size) if size.isascii() and size.isdigit() and len(size) < 19 else None for size in sizes if size)


def agree(first: ErrorMessage, second: ErrorMessage, on: Iterable[str] = _DETAILS) -> bool:
    """No detail that both state differs."""
    if first.kind is not second.kind or (first.unnamed and second.grad_fn) or (second.unnamed and first.grad_fn):
        return False
    pairs = ((getattr(first, name), getattr(second, name)) for name in on)
    return all(ours is None or theirs is None or ours == theirs for ours, theirs in pairs)


def fullest(candidates: Iterable[ErrorMessage]) -> ErrorMessage | None:
    """The first message, unless a later one is the same with less cut off."""
    best = None
    for candidate in candidates:
        if best is None or (agree(best, candidate) and _stated(candidate) > _stated(best)):
            best = candidate
    return best


def _stated(details: ErrorMessage) -> tuple[int, bool]:
    stated = sum(getattr(details, name) is not None for name in _DETAILS)
    return stated + len(details.wordings) + bool(details.releases), details.hint is not None
