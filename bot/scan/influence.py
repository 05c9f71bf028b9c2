"""Which top-level statements may come to run a given one. It goes by the text, and errs towards too many."""

from __future__ import annotations

import posixpath
import re
import sys
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import chain
from typing import Final

from bot.autograd.simulator import LIBRARIES
from bot.scan.units import EVERY_NAME, Import, Unit, Units, imports_in, module_name

Symbol = tuple[str, str]  # a file, and a name in it

_SUMMARISED: Final = LIBRARIES - sys.stdlib_module_names  # no file of the project stands in for these
_TO_WORDS: Final = bytes(
    ord(chr(n).lower()) if n < 128 and chr(n).isalnum() else n if n > 127 or n == ord("_") else ord(" ")
    for n in range(256)
)
_READS_ITS_NAMESPACE: Final = ("globals()", "locals()", "vars()", " eval(", "(eval(", "=eval(", "[eval(", "[__name__]")
_IMPORTS_BY_NAME: Final = ("import_module", "__import__")
_LOADS_BY_PATH: Final = ("fromfile", "run_path", "load_source", "SourceFileLoader", "from_file_location")
_FINDS_BY_NAME: Final = ("mmcv", "mmengine", "mmdet", "mmseg", "hydra", "detectron2")  # any class, registered or not
_READS_CONFIGS: Final = ("yaml", "YAML", "json", "omegaconf", "hydra", "fromfile", "from_file", "add_config")
_READS_OPTIONS: Final = ("add_argument", "add_option", ".option(", "DEFINE_", "Fire(")
_ACTED_ON: Final = re.compile(r"\n[ \t]*+(?:setattr\(\s*)?([\w.]+)[\[(,]|\n[ \t]*+(\w+\.[\w.]+) *=")
_STORE: Final = re.compile(r"(\w+)(?:(?:\[.*\])+ *=(?!=)|\.(?:append|extend|update|setdefault)\()(.*)")
_GLOBAL: Final = re.compile(r"global ([\w, ]+)")
_SIGNATURE: Final = re.compile(r"def \w+\(([^)]*)")


@dataclass
class Seeds:
    units: list[Unit] = field(default_factory=list)
    symbols: list[Symbol] = field(default_factory=list)  # names that are gone, or are imported from elsewhere now
    configs: list[str] = field(default_factory=list)  # files that are not Python


class Influence:
    def __init__(self, units: Units) -> None:
        self._units, self._tree = units, units.tree
        self._imports = cache(self._find_imports)
        self._importers = cache(self._find_importers)
        self._module_users = cache(self._find_module_users)
        self._filled_by = cache(self._find_filled_by)
        self._matching = cache(self._find_matching)
        self._spellers = cache(self._find_spellers)
        self._words = cache(lambda path: frozenset(_encoded(self._tree.text(path)).split()))
        self._holders = cache(self._find_holders)

    def of(self, seeds: Seeds) -> list[Unit]:
        """The seeds, their users by rising distance, and then those that may find any of these at run time."""
        found, seen, files = dict.fromkeys(seeds.units), set[Symbol](), set[str]()
        readers = (_READS_OPTIONS if path.endswith(".sh") else _READS_CONFIGS for path in seeds.configs)
        users = [*self._users_of(seeds.symbols, seen), *(unit for sign in readers for unit in self._matching(sign))]
        wave = list(found := found | dict.fromkeys(users))
        while wave or not files.issuperset(path for path, _ in seen):
            for unit in wave:  # which grows
                for user in self._users_of([(unit.path, name) for name in sorted(unit.names)], seen):
                    # A registry's decorator looks into its table, but that does not make one entry use another.
                    if user not in found and not (files and user.is_decorated_by(unit)):
                        found[user] = None
                        wave.append(user)
            reached = sorted({path for path, _ in seen} - files)
            files.update(reached)
            finders = chain(
                *map(self._users_of_what_it_fills, wave),
                *map(self._users_by_string, wave),
                *map(self._dynamic_users, reached),
            )
            wave = [unit for unit in dict.fromkeys(finders) if unit not in found]
            found |= dict.fromkeys(wave)
        return list(found)

    def _users_of(self, symbols: Iterable[Symbol], seen: set[Symbol]) -> Iterator[Unit]:
        """Also under the names that imports give them."""
        pending = deque(symbols)
        while pending:
            path, name = symbol = pending.popleft()
            if symbol in seen:
                continue
            seen.add(symbol)
            is_any = name == EVERY_NAME
            if path in self._tree and (is_any or self._mentions(path, name)):
                yield from (unit for unit in self._units.of(path) if is_any or name in unit.roots)
            by_attribute = self._module_users(module_name(path))
            yield from chain(*by_attribute.values()) if is_any else by_attribute.get(name, ())
            by_name = self._importers(module_name(path))
            for importer, one in chain(*by_name.values()) if is_any else by_name.get(name, ()):
                pending.append((importer, one.alias))
            pending += ((importer, name) for importer, _ in by_name.get(EVERY_NAME, ()))

    def _users_by_string(self, unit: Unit) -> Iterator[Unit]:
        """Those that spell the name under which a registry may have it, or read a config that does."""
        head = re.split(r"\n(?:class|def) ", unit.code)[0]
        names = set(unit.defined) if any(map(self._holders, _FINDS_BY_NAME)) else set()
        if "regist" in head.lower():
            keys = re.findall(r"""["']([\w.-]+)["']""", "\n".join(unit.text.split("\n")[: head.count("\n")]))
            names |= {*unit.defined, *map(str.lower, unit.defined), *keys}
        for name in sorted(names):
            for path in self._holders(re.split(r"[.-]", name)[0]):
                yield from self._spellers(path).get(name, ())
        if any(_encoded(name) in self._config_words for name in names | unit.defined):
            yield from self._matching(_READS_CONFIGS)

    def _find_spellers(self, path: str) -> dict[str, list[Unit]]:
        found = defaultdict(list)
        for unit in self._units.of(path):
            for text in unit.strings:
                for name in {text, text.rpartition(".")[2]}:
                    found[name].append(unit)
        return found

    def _users_of_what_it_fills(self, unit: Unit) -> Iterator[Unit]:
        """On import, a decorator or a statement may add to a table or alter a class that is defined elsewhere."""
        if unit.is_definition:
            fillers = unit.decorators
        else:
            fillers = [] if unit.only_binds else [one or other for one, other in _ACTED_ON.findall(unit.code)]
        imported = {one.alias: one.name for one in self._imports(unit.path)} if fillers else {}
        for filler in dict.fromkeys(fillers):
            root, *attributes = filler.split(".")
            for name in (imported[root], *attributes[:-1]) if root in imported else (root,):
                yield from self._filled_by(filler, name, None if root in imported else unit.path)

    def _find_filled_by(self, filler: str, name: str, home: str | None) -> list[Unit]:
        holders = (one for path in ([home] if home else self._holders(name)) for one in self._binders(path, name))
        return [user for holder in holders for user in self._readers(holder, name, filler)]

    def _binders(self, path: str, name: str) -> Iterator[Unit]:
        if re.search(rf"\n[ \t]*+(?:class |def )?{re.escape(name)}\b", "\n" + self._tree.text(path)):
            yield from (unit for unit in self._units.of(path) if not unit.is_import and name in unit.names)

    def _readers(self, holder: Unit, name: str, filler: str) -> Iterator[Unit]:
        """Not those that only fill the same table."""
        is_function = holder.is_definition and f"class {name}" not in holder.code
        filled = _filled_with_arguments(holder.code) if is_function else [name]
        known = {one for unit in self._units.of(holder.path) for one in unit.names}
        for user in self._users_of([(holder.path, one) for one in filled if one in known], set()):
            uses = (one for one in user.chains if not set(one.split(".")).isdisjoint(filled))
            if user is not holder and user.names.isdisjoint(filled) and {*uses} != {filler}:
                yield user

    def _dynamic_users(self, path: str) -> Iterator[Unit]:
        """Those that may take any name from the file."""
        own = self._units.of(path) if _has(self._tree.text(path), _READS_ITS_NAMESPACE) else []
        yield from (unit for unit in own if _has(unit.code, _READS_ITS_NAMESPACE))
        name, folder = module_name(path), posixpath.dirname(path.removesuffix("/__init__.py"))
        package = posixpath.basename(folder)
        yield from self._module_users(name).get(EVERY_NAME, ())
        yield from self._module_users(package).get(EVERY_NAME, ())
        for unit in self._importers_by_name:
            is_relative = any(text[:1] == "." for text in unit.strings) or {"__name__", "__package__"} & unit.roots
            if {name, package} & unit.quoted_words or (is_relative and posixpath.dirname(unit.path) == folder):
                yield unit
        if re.search("(?i)conf|cfg", path):
            yield from self._matching(_LOADS_BY_PATH)
        # The file's name may also be handed to one of those.
        is_top = posixpath.join(folder, "__init__.py") not in self._tree
        ends = [f"{package}.{name}", f"{name}.py", *[name] * is_top]
        spelled = re.compile(rf"(?:{'|'.join(map(re.escape, ends))})(?:[.:]\w+)?$")
        for holder in self._holders(name):
            found = {
                unit
                for text, units in self._spellers(holder).items()
                if name in text and spelled.search(text)
                for unit in units
            }
            yield from sorted(found, key=lambda unit: unit.first)

    def _find_imports(self, path: str) -> list[Import]:
        found = imports_in(self._units.outline.code(path))
        return [one for one in found if (one.module or one.name).partition(".")[0] not in _SUMMARISED]

    def _find_importers(self, module: str) -> dict[str, list[tuple[str, Import]]]:
        """Each `from module import name` by that name, whichever file of the module's name it may mean."""
        inside = (path for path in self._tree.python_paths if not module or f"/{module}/" in f"/{path}")
        found = defaultdict(list)
        for path in dict.fromkeys((*self._importing(module), *inside)):
            for one in self._imports(path):
                if one.module and _last_name(path, one.module) == module:
                    found[one.name].append((path, one))
        return found

    def _find_module_users(self, module: str) -> dict[str, list[Unit]]:
        """By the attribute that they take from it."""
        found: dict[str, list[Unit]] = defaultdict(list)
        for path in self._importing(module):
            imported = {one.alias: one.name.rpartition(".")[2] for one in self._imports(path)}
            imported |= {one.alias: one.alias for one in self._imports(path) if one.name.startswith(f"{one.alias}.")}
            has_stars = EVERY_NAME in imported
            aliases = [module if has_stars else f".{module}", *(one for one in imported if imported[one] == module)]
            for unit in (one for one in self._units.of(path) if any(alias in one.code for alias in aliases)):
                for root, *rest in (one.split(".") for one in sorted(unit.chains)):
                    parts = [imported.get(root, root), *rest, EVERY_NAME]
                    if module in parts and (root in imported or (has_stars and root == module)):
                        attribute = parts[parts.index(module) + 1]
                        found[EVERY_NAME if attribute == "__dict__" else attribute].append(unit)
        return found

    def _importing(self, module: str) -> list[str]:
        return self._holders(module) if module else []

    def _mentions(self, path: str, name: str) -> bool:
        return _encoded(name) in self._words(path)

    def _find_holders(self, name: str) -> list[str]:
        word = _encoded(name)
        return [path for path in self._tree.python_paths if word in self._words(path)]

    def _find_matching(self, signs: tuple[str, ...]) -> list[Unit]:
        """With those that use a name which is imported from such a library."""
        found = []
        for path in (path for path in self._tree.python_paths if _has(self._tree.text(path), signs)):
            imports = imports_in(self._units.outline.code(path))
            aliases = {one.alias for one in imports if _has(f"{one.module}.{one.name}", signs)}
            units = (unit for unit in self._units.of(path) if not unit.is_import)
            found += [unit for unit in units if _has(unit.code, signs) or aliases & unit.roots]
        return found

    @cached_property
    def _importers_by_name(self) -> list[Unit]:
        paths = dict.fromkeys(path for sign in _IMPORTS_BY_NAME for path in self._holders(sign))
        units = (unit for path in paths for unit in self._units.of(path) if not unit.is_import)
        return [unit for unit in units if any(sign in unit.code for sign in _IMPORTS_BY_NAME)]

    @cached_property
    def _config_words(self) -> frozenset[bytes]:
        configs = set(self._tree.paths) - set(self._tree.python_paths)
        shipped = (path for path in configs if not path.startswith("."))
        return frozenset(word for path in shipped for word in _encoded(self._tree.text(path)).split())


def _filled_with_arguments(function: str) -> list[str]:
    """The tables in which it may keep what it is given, and the globals that it sets."""
    parameters = set(re.findall(r"\w+", " ".join(_SIGNATURE.findall(function))))
    tables = [table for table, value in _STORE.findall(function) if parameters & {*re.findall(r"[\w.]+", value)}]
    return [*tables, *re.findall(r"\w+", " ".join(_GLOBAL.findall(function)))]


def _has(text: str, signs: tuple[str, ...]) -> bool:
    return any(map(text.__contains__, signs))


def _encoded(text: str) -> bytes:
    """In lower case, with a space for all that is not part of a name."""
    return text.encode("utf-8", "replace").translate(_TO_WORDS)


def _last_name(importer: str, module: str) -> str:
    if module.strip("."):
        return module.rpartition(".")[2]
    folders = importer.split("/")[: -len(module)]
    return folders[-1] if folders else ""
