"""Runs the example programs on real torch, in this process, so that torch is imported once.

A program is a folder. `program.py` fails, and so may a second module beside it: each line at fault ends in
`# overwrites`. `reference.py` is what its author meant, and `reference_alt.py` another repair that is as right.
All leave a dict of tensors in `result`. Where the installed torch no longer fails, `recorded.txt` holds the stderr of
an older one.
"""

import ast
import contextlib
import importlib
import linecache
import os
import sys
import traceback
import warnings
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

ERROR = "has been modified by an inplace operation"
MARK = "# overwrites"
LOOPBACK = "lo0" if sys.platform == "darwin" else "lo"


@dataclass(frozen=True)
class Run:
    result: dict | None  # None when the script raised, or left no `result`
    stderr: str  # warnings, then the traceback as Python prints it
    failed: bool


@dataclass(frozen=True)
class Program:
    folder: Path

    @property
    def name(self):
        return self.folder.name

    @property
    def script(self):
        return self.folder / "program.py"

    @property
    def rule(self):
        return ast.get_docstring(ast.parse(self.script.read_bytes())).splitlines()[-1].removeprefix("rule: ")

    @property
    def references(self):
        return sorted(self.folder.glob("reference*.py"))

    @property
    def files(self):
        """The repository as its author would have it, without the references: {path: bytes}."""
        return {
            path.name: path.read_bytes() for path in sorted(self.folder.glob("*.py")) if path not in self.references
        }

    @property
    def culprits(self):
        return marked_lines(self.files)

    @property
    def recorded(self):
        return recorded_stderr(self.folder)

    def stderr(self):
        return self.recorded or run(self.script).stderr

    def copy_to(self, folder):
        """Writes `files` into `folder`, to be patched there, and returns the script's path."""
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in self.files.items():
            (folder / name).write_bytes(content)
        return folder / self.script.name


PROGRAMS = [Program(path.parent) for path in sorted(Path(__file__).parent.glob("*/program.py"))]


# Freeing a DDP wrapper waits for gloo's threads while it holds the GIL, and now and then never returns.
_NEVER_FREED = []


def marked_lines(files):
    """{(path, line)} of the lines at fault."""
    return {
        (path, number)
        for path, content in files.items()
        for number, line in enumerate(content.decode().splitlines(), start=1)
        if line.endswith(MARK)
    }


def recorded_stderr(folder):
    path = folder / "recorded.txt"
    return path.read_text(encoding="utf-8") if path.exists() else None


def run(script, arguments=()):
    """Runs a script as `python SCRIPT ARGUMENTS` would from its own folder."""
    script = Path(script).resolve()
    namespace = {"__name__": "__main__", "__file__": str(script)}
    failure = ""
    with _as_main(script, arguments), _torch_state_kept(), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("default", UserWarning)
        try:
            exec(compile(script.read_bytes(), str(script), "exec"), namespace)
        except Exception as error:
            failure = "".join(traceback.format_exception(type(error), error, error.__traceback__.tb_next))
    if b"init_process_group" in script.read_bytes():
        _NEVER_FREED.append(namespace)
    warned = "".join(warnings.formatwarning(w.message, w.category, w.filename, w.lineno) for w in caught)
    return Run(None if failure else namespace.get("result"), _without_our_frames(warned) + failure, bool(failure))


def difference(actual, expected):
    """None when two results agree in keys, dtypes, shapes and values; else what differs."""
    import torch

    if actual is None or actual.keys() != expected.keys():
        return f"expected the keys {sorted(expected)}, found {actual and sorted(actual)}"
    try:
        torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-6)
    except (AssertionError, TypeError) as error:
        return str(error)
    return None


def _without_our_frames(warned):
    """Anomaly mode prints the whole stack, which here starts in pytest."""
    head, header, stack = warned.partition("Traceback of forward call that caused the error:\n")
    ours = stack.rfind(f'  File "{__file__}"')
    return warned if ours < 0 else head + header + stack[stack.index('  File "', ours + 1) :]


@contextlib.contextmanager
def _as_main(script, arguments):
    before = sys.argv, sys.path, sys.dont_write_bytecode, set(sys.modules)
    sys.argv, sys.path, sys.dont_write_bytecode = [str(script), *arguments], [str(script.parent), *sys.path], True
    importlib.invalidate_caches()
    linecache.clearcache()
    try:
        with contextlib.chdir(script.parent), mock.patch.dict(os.environ, GLOO_SOCKET_IFNAME=LOOPBACK):
            yield
    finally:
        for name in sys.modules.keys() - before[3]:
            file = getattr(sys.modules[name], "__dict__", {}).get("__file__")
            if isinstance(file, str) and Path(file).is_relative_to(script.parent):
                del sys.modules[name]
        sys.argv, sys.path, sys.dont_write_bytecode = before[:3]


@contextlib.contextmanager
def _torch_state_kept():
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.random.fork_rng(devices=[]), torch.autograd.set_detect_anomaly(False), torch.enable_grad():
            yield
    finally:
        torch.set_num_threads(threads)
        if torch.distributed.is_initialized():
            torch.distributed.destroy_process_group()
