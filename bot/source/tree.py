"""The files of one revision of a repository, decoded and parsed on demand."""

from __future__ import annotations

import ast
import os
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from bot.model.packages import INSTALLED, Package, import_name, is_installed, path_in_package
from bot.source.folder import list_folder, read_file
from bot.source.repair import Unparsable, parse_source
from bot.source.selection import Allowance, Exclusions, Limits
from bot.source.text import source_encoding, split_lines

if TYPE_CHECKING:
    from bot.source.archive import Readable

_DEFAULT_LIMITS = Limits()


class _File:
    """One file and its caches. Trees made by `with_files` share the objects of unchanged files."""

    def __init__(self, path: str, origin: bytes | str) -> None:
        self.path = path  # within `origin`
        self.origin = origin  # the content, or the folder to read it from
        self.problem: str | None = None
        self.repaired = False
        self.dropped: tuple[int, ...] = ()
        self.moved_lines: dict[int, int] = {}
        self.cells: dict[int, tuple[int, int]] = {}

    def __reduce__(self) -> tuple[type[_File], tuple[str, bytes | str]]:
        return _File, (self.path, self.origin)  # parsing again is quicker than unpickling a syntax tree

    @cached_property
    def data(self) -> bytes:
        if isinstance(self.origin, bytes):
            return self.origin
        try:
            return read_file(self.origin, self.path)
        except OSError as error:
            self.problem = str(error.strerror)
            return b""

    @cached_property
    def encoding(self) -> str:
        return source_encoding(self.data)

    @cached_property
    def text(self) -> str:
        text = self.data.decode(self.encoding, "surrogateescape")
        if not text or not self.path.endswith(".ipynb"):
            return text
        from bot.source.notebook import notebook_code

        if (code := notebook_code(text)) is None:
            self.problem = "not a Jupyter notebook"
            return ""
        self.moved_lines, self.cells = code.moved, code.cells
        return code.text

    @cached_property
    def lines(self) -> list[str]:
        return split_lines(self.text)

    @cached_property
    def module(self) -> ast.Module | None:
        text = self.text
        if self.problem is not None:
            return None
        try:
            module, self.repaired, self.dropped = parse_source(text)
        except Unparsable as error:
            self.problem = str(error)
            return None
        return module


def _unrecorded(path: str) -> Package:
    return Package(import_name(path))


class SourceTree:
    """Paths are relative, with forward slashes. A path outside the tree reads as an empty file that has no module.

    The files of installed packages are not among `paths`, so they are read only where an import or a frame leads.
    """

    def __init__(
        self,
        files: dict[str, _File],
        limits: tuple[str, ...],
        skipped: Mapping[str, str],
        package_of: Callable[[str], Package] | None = None,
    ) -> None:
        self._package_of = package_of
        self._files = files
        self._skipped = skipped
        self.limits = limits  # one sentence for each limit that made the tree partial
        self.installed_paths = tuple(filter(is_installed, files)) if package_of else ()
        self.paths = tuple(sorted(files.keys() - self.installed_paths))
        self.python_paths = tuple(path for path in self.paths if path.endswith((".py", ".ipynb")))

    @classmethod
    def from_folder(
        cls, path: str | os.PathLike[str], exclude: Iterable[str] = (), *, limits: Limits = _DEFAULT_LIMITS
    ) -> SourceTree:
        """Lists now and reads later. Raises SourceError if `path` is no readable folder."""
        root, allowance = os.path.realpath(path), Allowance(limits)
        paths, unreadable = list_folder(root, Exclusions(exclude), allowance)
        return cls({name: _File(name, root) for name in paths}, allowance.sentences, unreadable | allowance.oversized)

    @classmethod
    def from_tarball(
        cls, binary_stream: Readable, exclude: Iterable[str] = (), *, limits: Limits = _DEFAULT_LIMITS
    ) -> SourceTree:
        """Streams a plain or gzipped tar and strips its root folder. Raises SourceError if it is corrupt."""
        from bot.source.archive import read_archive

        allowance = Allowance(limits)
        files = read_archive(binary_stream, Exclusions(exclude), allowance)
        return cls({path: _File(path, data) for path, data in files.items()}, allowance.sentences, allowance.oversized)

    @classmethod
    def from_files(cls, files: Mapping[str, bytes]) -> SourceTree:
        """Holds exactly the given files, with no filter and no limit."""
        return cls({}, (), {}).with_files(files)

    def with_files(self, files: Mapping[str, bytes]) -> SourceTree:
        """A tree with these files replaced or added. This one is unchanged."""
        skipped = {path: reason for path, reason in self._skipped.items() if path not in files}
        added = {path: _File(path, data) for path, data in files.items()}
        return SourceTree(self._files | added, self.limits, skipped, self._package_of)

    def with_installed(
        self, files: Mapping[str, str], package_of: Callable[[str], Package], limits: tuple[str, ...] = ()
    ) -> SourceTree:
        """A tree that also has these files of packages, each given as "timm/layers/mlp.py" with its real location."""
        added = {INSTALLED + path: _File(*os.path.split(location)[::-1]) for path, location in files.items()}
        return SourceTree(self._files | added, (*self.limits, *limits), self._skipped, package_of)

    def package_of(self, path: str) -> Package:
        return (self._package_of or _unrecorded)(path.removeprefix(INSTALLED))

    def __contains__(self, path: object) -> bool:
        return path in self._files

    def read(self, path: str) -> bytes:
        return self._file(path).data

    def encoding(self, path: str) -> str:
        """`text(path).encode(encoding(path), "surrogateescape")` gives back the bytes of a .py file."""
        return self._file(path).encoding

    def text(self, path: str) -> str:
        """With line ends as they are and no BOM. For a notebook, the code of its cells."""
        return self._file(path).text

    def lines(self, path: str) -> list[str]:
        """Without line ends. The list is cached, so do not change it."""
        return self._file(path).lines

    def parse(self, path: str) -> ast.Module | None:
        """Cached and shared, so do not change it. Column offsets count UTF-8 bytes, as always in `ast`."""
        return self._file(path).module if path in self._files else None

    def was_repaired(self, path: str) -> bool:
        return self.parse(path) is not None and self._files[path].repaired

    def dropped_lines(self, path: str) -> tuple[int, ...]:
        """Where statements could not be parsed, and are left out."""
        return self._files[path].dropped if self.parse(path) else ()

    def file_line(self, path: str, line: int) -> int:
        """Where the file has this line of `text`: elsewhere only if a notebook packs several lines into one."""
        file = self._file(path)
        return file.moved_lines.get(line, line) if file.text else line

    def cell_at(self, path: str, line: int) -> tuple[int, int] | None:
        """In a notebook: the code cell that has this line of `text`, and the line's number in it."""
        file = self._file(path)
        return file.cells.get(line) if file.text else None

    @property
    def unreadable(self) -> tuple[tuple[str, str], ...]:
        """Path and reason, for the files met so far."""
        met = {path: file.problem for path, file in self._files.items() if file.problem is not None}
        for path, file in self._files.items():
            if lines := [str(file.moved_lines.get(line, line)) for line in file.dropped]:
                met[path] = f"syntax error, so left out: line {', '.join(lines[:5])}{' and more' * bool(lines[5:])}"
        return tuple(sorted({**self._skipped, **met}.items()))

    def match_frame(self, printed_path: str) -> list[str]:
        """The files that share the longest run of trailing path components with a path from a traceback."""
        if (installed := f"{INSTALLED}{path_in_package(printed_path)}") in self._files:
            return [installed]
        printed = [part for part in printed_path.replace("\\", "/").split("/") if part not in ("", ".")]
        candidates = self._by_name.get(printed[-1].casefold(), []) if printed else []
        if printed and not candidates:
            return self._match_mangled("/" + "/".join(printed))
        scores = {path: _shared_tail(path.split("/"), printed) for path in candidates}
        best = max(scores.values(), default=None)
        return [path for path in candidates if scores[path] == best]

    def _match_mangled(self, printed: str) -> list[str]:
        """Markdown shows `pkg/__init__.py` as `pkg/init.py`, and drops the backslash of `pkg\\_ops.py`."""

        def mangled(path: str) -> tuple[str, ...]:
            tail = "/" + "/".join(path.split("/")[-2:])
            return tuple(tail.replace("/__init__", init).replace("/_", "_") for init in ("/init", "_init", "_init_"))

        return [path for path in self.python_paths if "/_" in path and printed.endswith(mangled(path))]

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        index: dict[str, list[str]] = {}
        for path in self.paths:
            index.setdefault(path.rpartition("/")[2].casefold(), []).append(path)
        return index

    def _file(self, path: str) -> _File:
        return self._files.get(path) or _File(path, b"")


def _shared_tail(path: list[str], printed: list[str]) -> tuple[int, int]:
    """How many components agree, and how many of those in case too: Windows prints paths in any case."""
    shared = exact = 0
    for ours, theirs in zip(reversed(path), reversed(printed), strict=False):
        if ours.casefold() != theirs.casefold():
            break
        shared += 1
        exact += ours == theirs
    return shared, exact
