"""Undoes what terminals, loggers, mail and Markdown do to a log, so that the readers see one plain form."""

from __future__ import annotations

from collections.abc import Iterator

from bot.report.patterns import Match, Pattern
from bot.report.phrase import first_mention, may_hold_error

MAX_CHARACTERS = 200_000  # three times what GitHub takes in one post
_EDGE = MAX_CHARACTERS // 8

_PLAIN_CHARACTERS = {
    **dict.fromkeys(map(ord, "\ufeff\u200b\u200c\u200d\u2060\xad\0\x08")),
    **dict.fromkeys(map(ord, "\xa0\u2002\u2003\u2009\u202f\u3000"), " "),
    **dict.fromkeys(map(ord, "\r\x0b\x0c\x85\u2028\u2029"), "\n"),
    **dict.fromkeys(map(ord, "“”„"), '"'),
    **dict.fromkeys(map(ord, "‘’"), "'"),
    **dict.fromkeys(range(0xD800, 0xE000), "\ufffd"),
    **{code: chr(code - 0xFEE0) for code in range(0xFF01, 0xFF5F)},  # full-width ASCII
    ord("【"): "[",
    ord("】"): "]",
}
_MESSAGE_KEYS = {"log", "message", "msg", "text", "title", "body", "exc_info", "exception", "traceback", "error"}

_ANSI = Pattern(
    r"(?:\x1b|\^\[|\\x1b|\\033|\\u001b|[␛�←])\[[\d;?]*+[A-Za-z]|\[\d[\d;]{0,15}+m(?![\w\]])|\x1b",
    ("\x1b", "^[[", "1b[", "033[", "␛", "�[", "←[", "[0m", "[39m"),
)
_ENTITY = Pattern(r"&(?:amp;)*+(?:lt|gt|quot|apos|nbsp|amp|#\d{1,6}|#x[\da-fA-F]{1,5});|&amp;", ("&",))
_COMMENT = Pattern(r"<!--(?s:(?!<!--).){0,2000}?-->", ("<!--",))
_BREAK = Pattern(r"(?i)<br ?/?>|</?(?:p|div|pre|details|summary)>", ("<br", "<p", "<div", "<details"))
_TAG = Pattern(r"(?i)</?(?:code|b|i|em|strong|span|a)(?: [a-z]+=[^<>\n]{0,500}+)?>", ("</",))
_EDITOR_LINK = Pattern(
    r"\[([^\[\]\n]{1,300}+)\]\((?:https?://(?:localhost|vscode-)|file:|vscode-)[^\s)]*+\)",
    ("://localhost", "vscode-", "(file:"),
)
_MAIL_SUBJECT = Pattern(r"(?i)^[ *]*+(?:subject|主 *题)[ *]*+:.*\[[\w.-]+/[\w.-]+\].*", ("subject", "题"))
_QUOTE = Pattern(r"^ {0,3}+(?!>>> )(?:> ?)++", (">",))
_RANK = Pattern(r"^ *+\[(?:rank|default)(\d++)\]: ?", ("[rank", "[default"))
_PROCESS = Pattern(
    r"^ *+(?:\([\w.:<> -]{0,60}?pid=\d[^)\n]{0,60}+\)|\[\d+,\d+\]<std(?:err|out)>:|[\w.-]{1,40}+ +\|(?=  +File)) ?",
    ("pid=", "]<std", "|  "),
)
_TIMESTAMP = Pattern(r"^\[?\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d++)?Z?\]? ", ("\n20", "\n[20"))
_EATEN_DUNDER = Pattern(r"\*\*(init|main|name|call|getitem|version|file|len|iter|next|future)\*\*", ("**",))
_RICH_PLACE = Pattern(r"(.+?):(\d{1,7}) ?in ?([\w<>.]+)$")
_RICH_CODE = Pattern(r"(❱ *)?\d+(?: |$)[│ ]*+(.*)")


def shorten(text: str) -> str:
    """Keeps the start (the command), the part round the first error, and the end (the environment)."""
    if len(text) <= MAX_CHARACTERS:
        return text
    error = first_mention(text)
    end = min(len(text) - _EDGE, max(error + _EDGE, MAX_CHARACTERS - _EDGE)) if error >= 0 else len(text) - _EDGE
    start = end - (MAX_CHARACTERS - 2 * _EDGE)
    middle = text[start:end]
    return text[:_EDGE] + "\n" * (start > _EDGE) + middle + "\n" * (end < len(text) - _EDGE) + text[-_EDGE:]


def clean(text: str) -> str:
    text = _unpack_json(text.lstrip("\ufeff"))
    text = _TAG.sub("", _BREAK.sub("\n", _COMMENT.sub("", text)))
    text = _ENTITY.sub(_unescape, text)
    text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").translate(_PLAIN_CHARACTERS)
    text = _EDITOR_LINK.sub(r"\1", _ANSI.sub("", text))
    text = _MAIL_SUBJECT.sub("", _QUOTE.sub("", text))
    text = _one_rank(_PROCESS.sub("", _TIMESTAMP.sub("", text)))
    text = _EATEN_DUNDER.sub(r"__\1__", text)
    return "\n".join(_unbox(text.split("\n"))) if "│" in text else text


def _unescape(entity: Match[str]) -> str:
    import html

    return html.unescape(entity[0].replace("amp;", "")) if entity[0].strip("&amp;") else "&"


def _unpack_json(text: str) -> str:
    """A JSON document, JSON lines, or a traceback that was printed as a string literal."""
    if (whole := _json_text(text)) is not None:
        return whole
    if "\\n" not in text and '{"' not in text:
        return text
    return "\n".join(_json_text(line) or _unescape_traceback(line) for line in text.split("\n"))


def _json_text(text: str) -> str | None:
    if not text.lstrip().startswith(("{", "[", '"')) or not text.rstrip().endswith(("}", "]", '"')):
        return None
    import json

    try:
        return "\n".join(string.removesuffix("\n") for string in _strings(json.loads(text))) or None
    except (ValueError, RecursionError):
        return None


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _strings(item)
    elif isinstance(value, dict):
        has_message = not _MESSAGE_KEYS.isdisjoint(value)
        for key, item in value.items():
            if not isinstance(item, str):
                yield from _strings(item)
            elif key in _MESSAGE_KEYS or " " in item.strip() or not (has_message or item.isalpha()):
                yield item
            elif "torch" in key.lower():
                yield f"{key}: {item}"


def _unescape_traceback(line: str) -> str:
    if "\\n  File " not in line and "\\nRuntimeError" not in line:
        return line
    return "\\".join(part.replace("\\n", "\n").replace('\\"', '"') for part in line.split("\\\\"))


def _one_rank(text: str) -> str:
    """Ranks print at the same time, so only the first one that reports the error is kept."""
    if not _RANK.search(text):
        return text
    lines = [(_RANK.match(line), line) for line in text.split("\n")]
    failing = next((rank[1] for rank, line in lines if rank and may_hold_error(line)), None)
    return "\n".join(
        line[rank.end() :] if rank else line for rank, line in lines if not rank or failing in (None, rank[1])
    )


def _unbox(lines: list[str]) -> Iterator[str]:
    """Rewrites the inside of Rich's traceback box as ordinary frames."""
    place = ""
    for line in lines:
        boxed = line.lstrip().startswith("│")
        inner = line.strip().removeprefix("│").removesuffix("│").strip() if boxed else ""
        code = _RICH_CODE.match(inner) if inner else None
        wrapped = bool(place) and not _RICH_PLACE.match(place)  # perhaps in the middle of the line number
        if inner and not inner.startswith(("│", "╭", "╰")) and (code is None or (wrapped and not code[1])):
            if _RICH_PLACE.match(place) and ("/" in inner or "\\" in inner):  # a frame that had no source to show
                yield _as_frame(place)
                place = ""
            place = (place + inner)[-1000:]
            continue
        if place:
            yield _as_frame(place)
            place = ""
        if not boxed:
            yield line
        elif code and code[1]:
            yield "    " + code[2]
    if place:
        yield _as_frame(place)


def _as_frame(place: str) -> str:
    found = _RICH_PLACE.match(place)
    return f'  File "{found[1]}", line {found[2]}, in {found[3]}' if found else place
