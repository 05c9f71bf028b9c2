"""Which files a tree keeps, and the limits on how many."""

from __future__ import annotations

import fnmatch
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

KIB = 1024
MIB = 1024 * KIB

# "env" and "venv" are missing on purpose: reinforcement-learning projects keep real code there.
SKIPPED_FOLDERS = frozenset(
    {
        *(".git", ".hg", ".svn", ".venv", ".tox", ".nox", ".eggs", ".mypy_cache", ".ipynb_checkpoints"),
        *("__pycache__", "__MACOSX", "node_modules", "site-packages", "dist-packages"),
    }
)
# A folder that holds one of these is an installed environment, whatever its name.
ENVIRONMENT_MARKERS = frozenset({"pyvenv.cfg", "conda-meta"})

PYTHON, NOTEBOOK, CONFIG, JSON = "Python files", "notebooks", "configs and scripts", "JSON files"
_KINDS = {"py": PYTHON, "ipynb": NOTEBOOK, "yaml": CONFIG, "yml": CONFIG, "sh": CONFIG, "json": JSON}
_KINDS |= {"conf": CONFIG, "ini": CONFIG}


class SourceError(Exception):
    """The repository cannot be read at all. The message names the cause."""


@dataclass(frozen=True)
class Limits:
    archive_bytes: int = 4096 * MIB  # unpacked, the skipped data included
    members: int = 500_000
    depth: int = 40
    python_file_bytes: int = 2 * MIB
    notebook_bytes: int = 25 * MIB
    config_bytes: int = 256 * KIB
    # Each kind has its own allowance, so that data cannot crowd out code.
    files_per_kind: int = 50_000
    python_total_bytes: int = 128 * MIB
    notebook_total_bytes: int = 96 * MIB
    config_total_bytes: int = 16 * MIB

    def file_bytes(self, kind: str) -> int:
        return {PYTHON: self.python_file_bytes, NOTEBOOK: self.notebook_bytes}.get(kind, self.config_bytes)

    def total_bytes(self, kind: str) -> int:
        return {PYTHON: self.python_total_bytes, NOTEBOOK: self.notebook_total_bytes}.get(kind, self.config_total_bytes)


def kind_of(name: str) -> str | None:
    """The kind of a file by its base name, or None if the analysis has no use for it."""
    stem, _, suffix = name.rpartition(".")
    if not stem or name.startswith("._"):  # macOS writes a binary "._x.py" beside x.py
        return None
    return CONFIG if suffix == "txt" and stem.startswith("requirements") else _KINDS.get(suffix)


def describe_size(size: int) -> str:
    for unit, name in ((1024 * MIB, "GiB"), (MIB, "MiB"), (KIB, "KiB")):
        if size >= unit:
            return f"{size / unit:.3g} {name}"
    return f"{size} bytes"


class Exclusions:
    """Glob patterns. One without an inner slash matches at any depth, and a folder takes its contents along."""

    def __init__(self, patterns: Iterable[str]) -> None:
        globs = [glob for pattern in patterns for glob in self._expand(pattern)]
        self._pattern = re.compile("|".join(map(fnmatch.translate, globs))) if globs else None

    @staticmethod
    def _expand(pattern: str) -> list[str]:
        pattern = pattern.strip().replace("\\", "/").rstrip("/")
        anywhere = "/" not in pattern or pattern.startswith("**/")
        pattern = pattern.removeprefix("**/").removeprefix("./").lstrip("/")
        if not pattern:
            return []
        stems = {pattern, pattern.replace("/**/", "/")}
        starts = ("", "*/") if anywhere else ("",)
        return [start + stem + end for stem in stems for start in starts for end in ("", "/*")]

    def __contains__(self, path: str) -> bool:
        return self._pattern is not None and self._pattern.match(path) is not None


class Allowance:
    """Decides file by file what still fits, and remembers what did not."""

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.oversized: dict[str, str] = {}
        self._bytes: Counter[str] = Counter()
        self._files: Counter[str] = Counter()
        self._sentences: dict[str, None] = {}

    @property
    def sentences(self) -> tuple[str, ...]:
        return tuple(self._sentences)

    def note(self, sentence: str) -> None:
        self._sentences[sentence] = None

    def admits_depth(self, depth: int) -> bool:
        if depth > self.limits.depth:
            self.note(f"Folders nested more than {self.limits.depth} deep were not read.")
        return depth <= self.limits.depth

    def admits_member(self, count: int) -> bool:
        if count > self.limits.members:
            self.note(f"The repository has more than {self.limits.members:,} entries; the rest were not read.")
        return count <= self.limits.members

    def admits_file(self, path: str, kind: str, size: int) -> bool:
        if size > self.limits.file_bytes(kind):
            if kind in (PYTHON, NOTEBOOK):  # a large YAML or JSON file is data, and nothing is lost with it
                limit = describe_size(self.limits.file_bytes(kind))
                self.oversized[path] = f"larger than {limit}"
                self.note(f"Some {kind} are larger than {limit} and were not read.")
            return False
        if self._files[kind] >= self.limits.files_per_kind:
            self.note(f"Only the first {self.limits.files_per_kind:,} {kind} were read.")
            return False
        if self._bytes[kind] + size > self.limits.total_bytes(kind):
            self.note(f"Only the first {describe_size(self.limits.total_bytes(kind))} of {kind} were read.")
            return False
        self._files[kind] += 1
        self._bytes[kind] += size
        return True
