"""Finds modules and definitions in a source tree by their text, without parsing more than is needed."""

from __future__ import annotations

import posixpath
import re
import sys
from functools import cached_property
from typing import TYPE_CHECKING, Final

if TYPE_CHECKING:
    from bot.source import SourceTree

_CLASS: Final = re.compile(r"\nclass\s+(\w+)")
_REGISTERS: Final = re.compile(r"\n(?:@[\w.]*|[\w.]+\.|)(?i:regist)\w*")
_REGISTRATION: Final = re.compile(_REGISTERS.pattern + r".*\n.*")


class Codebase:
    def __init__(self, tree: SourceTree, libraries: frozenset[str] = frozenset()) -> None:
        """A file or folder that is named like one of the `libraries` does not hide it."""
        self.tree = tree
        self._libraries = libraries | sys.stdlib_module_names
        self._resolved: dict[tuple[str, str, str], str | None] = {}

    @cached_property
    def _by_last_name(self) -> dict[str, list[str]]:
        """Module files and package folders, without ".py", by their last component."""
        stems: dict[str, None] = {}
        for path in (*self.tree.python_paths, *self.tree.installed_paths):
            stem = path.removesuffix(".py").removesuffix("/__init__")
            while stem and stem not in stems:
                stems[stem] = None
                stem = posixpath.dirname(stem)
        index: dict[str, list[str]] = {}
        for stem in stems:
            index.setdefault(posixpath.basename(stem), []).append(stem)
        return index

    def module_at(self, stem: str) -> str | None:
        """The file that a path without its suffix is imported from, or the folder of a namespace package."""
        for path in (posixpath.join(stem, "__init__.py"), f"{stem}.py"):
            if path in self.tree:
                return path
        return stem if not stem or stem in self._by_last_name.get(posixpath.basename(stem), ()) else None

    def resolve(self, dotted: str, importer: str, script: str) -> str | None:
        """Where an absolute import leads. Scripts extend `sys.path` freely, so any folder may be a root."""
        key = (dotted, posixpath.dirname(importer), script)
        if key not in self._resolved:
            self._resolved[key] = self._resolve(dotted, importer, script)
        return self._resolved[key]

    def _resolve(self, dotted: str, importer: str, script: str) -> str | None:
        relative = dotted.replace(".", "/")
        top = dotted.partition(".")[0]
        found: list[tuple[tuple[bool, bool, bool, bool, int, int], str]] = []
        for stem in self._by_last_name.get(dotted.rpartition(".")[2], ()):
            path = self.module_at(stem)
            if path is None or path == importer or not f"/{stem}".endswith(f"/{relative}"):
                continue
            root = stem.removesuffix(relative)
            beside_script = root.rstrip("/") == posixpath.dirname(script or importer)
            is_package = f"{root}__init__.py" in self.tree
            encloses = importer.startswith(root) or script.startswith(root)
            if top in self._libraries and (
                top not in sys.stdlib_module_names or is_package or not encloses or "." not in dotted
            ):
                continue
            if is_package and not encloses and "." not in dotted:
                continue
            if not encloses and root.rstrip("/").rpartition("/")[2] == dotted and not path.endswith("__init__.py"):
                continue  # util/util.py is not what `import util` means from outside that folder
            near = shared_folders(stem, script or importer)
            found.append(((path.endswith(".py"), beside_script, not is_package, encloses, near, -len(stem)), path))
        if not found and "." in dotted and "__init__.py" in self.tree and top not in self._libraries:
            return self.module_at(relative.partition("/")[2])  # the checkout is itself the package
        return max(found)[1] if found else None

    def siblings(self, folder: str) -> list[str]:
        """The names of the modules and packages in a folder."""
        prefix = f"{folder}/" if folder else ""
        inside = (path[len(prefix) :] for path in self.tree.python_paths if path.startswith(prefix))
        names = dict.fromkeys(rest.partition("/")[0].removesuffix(".py") for rest in inside)
        return [name for name in names if name != "__init__"]

    @cached_property
    def _classes(self) -> dict[str, list[str]]:
        index: dict[str, list[str]] = {}
        for path in self.tree.python_paths:
            for name in set(_CLASS.findall("\n" + self.tree.text(path))):
                index.setdefault(name, []).append(path)
        return index

    def defining_class(self, name: str, near: str) -> list[str]:
        return sorted(self._classes.get(name, ()), key=lambda path: -shared_folders(path, near))

    def defining_function(self, name: str) -> list[str]:
        """Those that a package exports come first."""
        paths = [path for path in self.tree.python_paths if f"\ndef {name}(" in "\n" + self.tree.text(path)]
        return sorted(paths, key=lambda path: name not in self.tree.text(f"{posixpath.dirname(path)}/__init__.py"))

    def classes_named(self, words: frozenset[str]) -> list[tuple[str, str]]:
        """Path and name of the classes that go by one of these lower-case words."""
        return [(path, name) for name, paths in self._classes.items() if name.lower() in words for path in paths]

    @cached_property
    def registering(self) -> list[str]:
        """The files that register something when they are imported."""
        texts = ((path, self.tree.text(path)) for path in self.tree.python_paths)
        return [path for path, text in texts if ("egist" in text or "EGIST" in text) and _REGISTERS.search("\n" + text)]

    @cached_property
    def _registrations(self) -> dict[str, list[str]]:
        index: dict[str, list[str]] = {}
        for path in self.registering:
            lines = " ".join(_REGISTRATION.findall("\n" + self.tree.text(path)))
            for word in set(re.findall(r"\w+", lines.lower())):
                index.setdefault(word, []).append(path)
        return index

    def registering_with(self, name: str) -> list[str]:
        """The files that register something under this name, or in a registry of this name."""
        words = re.findall(r"\w+", name.lower())
        return self._registrations.get(max(words, key=len), []) if words else []


def shared_folders(a: str, b: str) -> int:
    count = 0
    for ours, theirs in zip(a.split("/")[:-1], b.split("/")[:-1], strict=False):
        if ours != theirs:
            break
        count += 1
    return count
