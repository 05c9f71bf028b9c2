"""Bytes to text and text to lines, the way Python reads a source file."""

from __future__ import annotations

import codecs
import re

_COOKIE = re.compile(rb"(?:[ \t\f]*(?:#[^\r\n]*)?(?:\r\n?|\n))??[ \t\f]*#[^\r\n]*?coding[:=][ \t]*([-\w.]+)")
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_ASCII_SAMPLE = b"# coding\\n+-\n"


def source_encoding(data: bytes) -> str:
    """The codec of PEP 263. `tokenize.detect_encoding` would refuse a file with one stray byte at its top."""
    if data.startswith(codecs.BOM_UTF8):
        return "utf-8-sig"
    if cookie := _COOKIE.match(data, 0, 1024):
        name = cookie[1].decode()
        try:
            if _ASCII_SAMPLE.decode(name) == _ASCII_SAMPLE.decode():
                data.decode(name, "surrogateescape")
                # Without a mark in the file, "utf-8-sig" would add one on the way back.
                return codecs.lookup(name).name.removesuffix("-sig")
        except (LookupError, ValueError):
            pass
    return "utf-8"


def split_lines(text: str, keepends: bool = False) -> list[str]:
    """Unlike `str.splitlines`, does not split at form feeds or Unicode separators."""
    if keepends:
        return _LINE.findall(text)
    lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    return lines if lines[-1] else lines[:-1]
