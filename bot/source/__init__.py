"""A read-only tree of a repository's source files, from a folder, a tarball or memory."""

from bot.source.selection import Limits, SourceError
from bot.source.tree import SourceTree

__all__ = ["Limits", "SourceError", "SourceTree"]
