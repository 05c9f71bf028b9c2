"""Whether `a + b` could have a wider dtype than `a += b`, which keeps that of `a`."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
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
_CHANGES_EVERY_DTYPE: Final = re.compile(rb"autocast|set_default_(dtype|tensor_type)\(.*(64|[dD]ouble|16|[hH]alf)")


def _is_widened(write: Write) -> bool:
    target = write.tensor
    if target.dtype:
        return target.dtype != "int64" and {one.dtype for one in write.operands} != {target.dtype}
    # A scalar does not promote a tensor that has dimensions.
    floating = (one for one in write.operands if not one.dtype and (one.shape != () or target.shape == ()))
    return any(precision.may_widen(target.storage.precision, one.storage.precision) for one in floating)


def _untracked_code(revision: Revision, site: Site) -> Iterator[str]:
    """Of what sets the write's variables or their sources: what did not run, and the dtypes that layers are given."""
    editor = revision.editor(site)
    classes = (outer for outer in editor.outwards(site.node) if isinstance(outer, ast.ClassDef))
    scope = next(classes, editor.scope_of(site.node))
    statements = [part for part in ast.walk(scope) if isinstance(part, SIMPLE_STATEMENTS)]
    names, related = read_names(site.statement), [site.statement]
    for _ in range(_LEVELS):
        related = [one for one in statements if one is site.statement or not names.isdisjoint(_set_names(one))]
        names = names.union(*map(read_names, related))
    for statement in related:
        if statement not in revision.trace.record.statements:
            yield editor.text(statement)
        for part in ast.walk(statement):
            is_layer = isinstance(part, ast.Call) and "nn." in editor.text(part.func) and keyword_of(part, "dtype")
            if isinstance(part, ast.IfExp) or (isinstance(part, ast.Call) and is_layer):
                yield editor.text(part)


def _set_names(statement: ast.stmt) -> set[str | None]:
    """`self.register_buffer("table", ...)` sets `self.table`, and `self.layer.double()` changes `self.layer`."""
    call = statement.value if isinstance(statement, ast.Expr) else None
    if isinstance(call, ast.Call) and called_name(call).startswith("register_") and call.args:
        return {f"self.{getattr(call.args[0], 'value', '')}"}
    return {*bound_names(statement), dotted(receiver_of(call))}


def may_widen(revision: Revision, write: Write) -> bool:
    """The shape cannot grow: `+=` would have raised."""
    repeats = revision.repeats_of(write)
    if any(map(_is_widened, repeats)):
        return True
    mixing = [other for other in repeats if other.operands]
    paths = {site.path for other in mixing for site in other.site.stack()}
    is_switched = any(_CHANGES_EVERY_DTYPE.search(revision.tree.read(path)) for path in paths)
    if mixing and (revision.trace.uses_autocast or is_switched):
        return True
    return bool(mixing) and any(map(_OTHER_PRECISION.search, _untracked_code(revision, write.site)))
