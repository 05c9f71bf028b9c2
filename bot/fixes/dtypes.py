"""Whether `a + b` could have a wider dtype than `a += b`, which keeps that of `a`."""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Final

from bot.autograd import precision
from bot.autograd.events import Write
from bot.engine.sites import Site
from bot.fixes.plan import Revision
from bot.fixes.syntax import SIMPLE_STATEMENTS, bound_names, called_name, dotted, keyword_of, read_names, receiver_of

_LEVELS: Final = 2
_OTHER_PRECISION: Final = re.compile(
    r"float(16|64)|\.(double|half)\b|(Double|Half)Tensor|(from_numpy|as_tensor|torch\.tensor)\((?!.*\.float\()"
)
_OTHER_DEFAULT: Final = re.compile(rb"set_default_(dtype|tensor_type)\(.*(64|[dD]ouble|16|[hH]alf)")


def _is_widened(write: Write) -> bool:
    target = write.tensor
    if target.dtype:
        return target.dtype != "int64" and {one.dtype for one in write.operands} != {target.dtype}
    # A scalar does not promote a tensor that has dimensions.
    floating = (one for one in write.operands if not one.dtype and (one.shape != () or target.shape == ()))
    return any(precision.may_widen(target.storage.precision, one.storage.precision) for one in floating)


def _untracked_code(revision: Revision, site: Site) -> Iterator[str]:
    """What sets the write's variables or their sources, if not all of it ran; and the dtypes that the run passes over.

    A dtype that is chosen at run time may be the widest.
    """
    editor = revision.editor(site)
    classes = (outer for outer in editor.outwards(site.node) if isinstance(outer, ast.ClassDef))
    scope = next(classes, editor.scope_of(site.node))
    statements = [part for part in ast.walk(scope) if isinstance(part, SIMPLE_STATEMENTS)]
    names, related = read_names(site.statement), [site.statement]
    for _ in range(_LEVELS):
        related = [one for one in statements if one is site.statement or not names.isdisjoint(_set_names(one))]
        names = names.union(*map(read_names, related))
    parts = [part for statement in related for part in ast.walk(statement)]
    if any(isinstance(part, ast.IfExp) for part in parts) or not revision.trace.record.statements.issuperset(related):
        yield from map(editor.text, related)
    for call in (part for part in parts if isinstance(part, ast.Call)):
        if keyword := keyword_of(call, "dtype"):
            given = dotted(keyword.value) or ""
            is_chosen = not (given.startswith(("torch.", "np.", "numpy.")) or given.endswith(".dtype"))
            yield "float64" if is_chosen else editor.text(keyword) * ("nn." in editor.text(call.func))


def _set_names(statement: ast.stmt) -> set[str | None]:
    """`self.register_buffer("table", ...)` sets `self.table`, and `self.layer.double()` changes `self.layer`."""
    call = statement.value if isinstance(statement, ast.Expr) else None
    if isinstance(call, ast.Call) and called_name(call).startswith("register_") and call.args:
        return {f"self.{getattr(call.args[0], 'value', '')}"}
    return {*bound_names(statement), dotted(receiver_of(call))}


def _mixes_dtypes(source: bytes) -> bool:
    """In ways that the run does not track. Under another default dtype, `.float()` is the odd one out."""
    return b"autocast" in source or (b".float()" in source and bool(_OTHER_DEFAULT.search(source)))


def may_widen(revision: Revision, write: Write) -> bool:
    """The shape cannot grow: `+=` would have raised."""
    repeats = revision.repeats_of(write)
    if any(map(_is_widened, repeats)):
        return True
    value = getattr(write.site.node, "value", None)
    if not any(other.operands for other in repeats) and (value is None or isinstance(value, ast.Constant)):
        return False
    if any(map(_OTHER_PRECISION.search, _untracked_code(revision, write.site))):
        return True
    # Any script that imports the code may run it under autocast.
    tree, sites = revision.tree, [site for other in repeats if other.operands for site in other.site.stack()]
    importers = re.compile(
        rb"(?m)^\s*(from|import) .*\b%s\b" % re.escape(os.fsencode(PurePosixPath(write.site.path).stem))
    )
    switching = {path for path in tree.python_paths if _mixes_dtypes(tree.read(path))} if sites else set()
    is_switched = any(site.path in switching for site in sites)
    is_switched |= any(importers.search(tree.read(path)) for path in switching)
    return is_switched or (bool(sites) and revision.trace.uses_autocast)
