"""Runs each subject with one edit at a time, and keeps the edits that real torch rejects.

The installed library is never written to: an edited file's code is swapped into the running process and out again.
"""

import gc
import linecache
import random
import re
import sys
import traceback
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from types import CodeType, FunctionType

from .mutations import Mutation, mutations_of
from .subjects import Subject

_SCRIPT = "/home/user/project/run_training.py"
_ERROR = "modified by an inplace operation"
_TRIES_PER_KIND = 14


@dataclass(frozen=True)
class Fault:
    library: str
    model: str
    path: str  # from the folder that holds the library
    mutation: Mutation
    traceback: str

    @property
    def name(self) -> str:
        return f"{self.library}/{self.model}/{self.mutation.kind}/{Path(self.path).stem}:{self.mutation.line}"


def folder_of(library: str) -> Path:
    return Path(find_spec(library).origin).parent


def _show_in_tracebacks(path: str, source: str) -> None:
    linecache.cache[path] = (len(source), None, source.splitlines(keepends=True), path)


def _run(subject: Subject) -> None:
    import torch

    torch.manual_seed(0)
    torch.set_num_threads(1)
    _show_in_tracebacks(_SCRIPT, subject.script)
    with warnings.catch_warnings(action="ignore"):
        exec(compile(subject.script, _SCRIPT, "exec"), {"__name__": "__main__"})


def _executed_lines(subject: Subject) -> dict[str, set[int]]:
    """The lines of the library's functions that use torch, in a healthy run."""
    _run(subject)  # imports are not of interest, and are slow to trace
    folder, executed = str(folder_of(subject.library)), defaultdict(set)

    def trace(frame, event, _):
        if not frame.f_code.co_filename.startswith(folder):
            return None
        if any(type(value).__name__ == "Tensor" for value in frame.f_locals.values()) or "nn" in frame.f_code.co_names:
            executed[frame.f_code.co_filename].add(frame.f_lineno)
        return trace

    sys.settrace(trace)
    try:
        _run(subject)
    finally:
        sys.settrace(None)
    return executed


def _functions_in(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from _functions_in(constant)


@contextmanager
def _edited(path: str, source: str, mutation: Mutation, live: list[FunctionType]) -> Iterator[None]:
    edited = mutation.apply(source)
    before, after = (_functions_in(compile(text, path, "exec")) for text in (source, edited))
    twins = {(old.co_qualname, old.co_firstlineno): new for old, new in zip(before, after, strict=True)}
    originals = [(function, function.__code__) for function in live]
    try:
        for function, code in originals:
            function.__code__ = twins.get((code.co_qualname, code.co_firstlineno), code)
        _show_in_tracebacks(path, edited)
        yield
    finally:
        for function, code in originals:
            function.__code__ = code
        linecache.cache.pop(path, None)


def _failure(subject: Subject) -> str | None:
    """The traceback as the user's terminal would show it, if it ends in our error."""
    try:
        _run(subject)
    except Exception as error:
        if _ERROR in str(error):
            from_the_script = error.__traceback__.tb_next.tb_next
            text = "".join(traceback.format_exception(type(error), error, from_the_script))
            return re.sub(r'File ".*/site-packages/', 'File "/home/user/venv/lib/python3/site-packages/', text)
    return None


def faults_of(subject: Subject, seed: int, tried: set[tuple[str, Mutation]]) -> Iterator[Fault]:
    """`tried` holds the edits of earlier subjects, so that no shared block gives the same fault twice."""
    executed = _executed_lines(subject)
    sources = {path: Path(path).read_text(encoding="utf-8") for path in sorted(executed)}
    live = [one for one in gc.get_objects() if type(one) is FunctionType and one.__code__.co_filename in sources]
    candidates = [(path, edit) for path, source in sources.items() for edit in mutations_of(source, executed[path])]
    random.Random(f"{seed} {subject.name}").shuffle(candidates)
    tries, kept = Counter(), Counter()
    for path, mutation in candidates:
        kind = mutation.kind
        if (
            (path, mutation) in tried
            or kept[kind] == subject.per_kind
            or tries[kind] == _TRIES_PER_KIND * subject.per_kind
        ):
            continue
        tried.add((path, mutation))
        tries[kind] += 1
        with _edited(path, sources[path], mutation, [one for one in live if one.__code__.co_filename == path]):
            failure = _failure(subject)
        if failure is not None:
            kept[kind] += 1
            relative = Path(path).relative_to(folder_of(subject.library).parent).as_posix()
            yield Fault(subject.library, subject.name, relative, mutation, failure)
