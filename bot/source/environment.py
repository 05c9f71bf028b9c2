"""The packages of a Python environment, as files. Nothing in it is run or imported."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Final

from bot.model.packages import Package, import_name
from bot.source.folder import list_folder
from bot.source.selection import Allowance, Exclusions, SourceError

if TYPE_CHECKING:
    from importlib.metadata import Distribution

_ACTIVE: Final = ("VIRTUAL_ENV", "CONDA_PREFIX")  # a venv that is entered from within conda comes first
_LAYOUTS: Final = ("local/lib/python*/*-packages", "lib*/python*/*-packages", "Lib/site-packages")
_RECORDS: Final = ("*.dist-info", "*.egg-info", "EGG-INFO")


class Environment:
    def __init__(self, folders: Sequence[Path]) -> None:
        """The folders that packages are imported from, in the order of the search."""
        self._folders = list(dict.fromkeys(Path(os.path.realpath(folder)) for folder in folders))

    @classmethod
    def at(cls, place: Path) -> Environment:
        """From a venv or conda folder, its Python, or a folder of packages. Raises SourceError for anything else."""
        try:
            return cls([found for folder in _site_folders(place) for found in (folder, *_added_folders(folder))])
        except OSError as error:
            raise SourceError(f"{place} cannot be read: {error.strerror}.") from error

    @staticmethod
    def active(variables: Mapping[str, str]) -> Path | None:
        return next((Path(variables[name]) for name in _ACTIVE if variables.get(name)), None)

    def places_of(self, name: str) -> list[Path]:
        """What `import name` reads: a file, a package's folder, or the folders of a namespace package."""
        places = [folder / name for folder in self._folders] if name.isidentifier() else []
        for place in places:
            if os.path.isfile(place / "__init__.py"):
                return [place]
            if os.path.isfile(module := place.with_suffix(".py")):
                return [module]
        return [place for place in places if os.path.isdir(place)]

    def files_of(self, name: str, allowance: Allowance) -> dict[str, str]:
        """Where each Python file of a top-level package lies, by a path such as "timm/layers/mlp.py"."""
        files: dict[str, str] = {}
        for place in reversed(self.places_of(name)):
            real = os.path.realpath(place)
            if place.suffix == ".py":
                files[place.name] = real
            else:
                paths, _ = list_folder(real, Exclusions(()), allowance)
                files |= {f"{name}/{path}": os.path.join(real, path) for path in paths if path.endswith(".py")}
        return files

    def path_of(self, file: Path) -> str | None:
        """The reverse of `files_of`."""
        real = Path(os.path.realpath(file))
        paths = (real.relative_to(folder).as_posix() for folder in self._folders if real.is_relative_to(folder))
        return min(paths, key=len, default=None)

    def package_of(self, path: str) -> Package:
        """The distribution that installed a file. Several can share one top-level name."""
        name = import_name(path)
        roots = {place.parent for place in self.places_of(name)}

        def lists(one: Distribution, record: str) -> list[str]:
            return [row.partition(",")[0] for row in (one.read_text(record) or "").splitlines()]

        def links(one: Distribution) -> bool:
            files = (Path(str(one.locate_file(row))) for row in lists(one, "RECORD") if row.endswith(".pth"))
            return any(Path(os.path.realpath(folder)) in roots for file in files for folder in _folders_in(file))

        tests = (lambda one: path in lists(one, "RECORD"), lambda one: name in lists(one, "top_level.txt"), links)
        owner = next((one for test in tests for one in self._distributions if test(one)), None)
        return Package(owner.name, owner.version) if owner and owner.name else Package(name)

    @cached_property
    def _distributions(self) -> list[Distribution]:
        from importlib.metadata import PathDistribution

        records = (found for folder in self._folders for pattern in _RECORDS for found in sorted(folder.glob(pattern)))
        return list(map(PathDistribution, records))


def _site_folders(place: Path) -> list[Path]:
    if not place.exists() and (command := shutil.which(place)):
        place = Path(command)
    if not place.exists():
        raise SourceError(f"{place} does not exist.")
    if place.is_dir():
        if folders := _folders_under(place):
            return folders
        if place.name in ("site-packages", "dist-packages") or any(any(place.glob(one)) for one in _RECORDS):
            return [place]
    elif place.name.startswith(("python", "pypy")):
        # Not resolved: a venv's Python is a link to the one that made it.
        for prefix in Path(os.path.abspath(place)).parents[:2]:
            if folders := _folders_under(prefix):
                return [folder for folder in folders if folder.parent.name == place.name] or folders
    raise SourceError(f"{place} is not a virtual or conda environment, its Python, or a site-packages folder.")


def _folders_under(prefix: Path) -> list[Path]:
    prefixes = [prefix]
    if (file := prefix / "pyvenv.cfg").is_file():
        rows = (line.partition("=") for line in os.fsdecode(file.read_bytes()).splitlines())
        settings = {key.strip(): value.strip() for key, _, value in rows}
        if settings.get("include-system-site-packages", "").lower() == "true" and settings.get("home"):
            prefixes += [Path(settings["home"]), Path(settings["home"]).parent]
    return [found for one in prefixes for layout in _LAYOUTS for found in sorted(one.glob(layout), reverse=True)]


def _added_folders(folder: Path) -> Iterator[Path]:
    """Eggs, and checkouts that are installed in place."""
    for file in sorted(folder.glob("*.pth")):
        yield from _folders_in(file)


def _folders_in(file: Path) -> list[Path]:
    """Those that a .pth file lists. Python would run its `import` lines; they name no folder, and so drop out."""
    lines = os.fsdecode(file.read_bytes()).splitlines() if os.path.isfile(file) else []
    return [file.parent / line.strip() for line in lines if line.strip() and os.path.isdir(file.parent / line.strip())]
