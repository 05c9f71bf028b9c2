"""Other spellings of `chunk`, `split`, `unbind` and iteration, whose pieces may be written."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from itertools import count
from typing import Final, NamedTuple

from bot.autograd import shapes
from bot.autograd.events import Tensor
from bot.faults.overwritten import views_to
from bot.faults.views import ViewWrite
from bot.fixes.editor import ATOMS, Editor
from bot.fixes.edits import Edit, Unfit
from bot.fixes.plan import Plan, Revision, is_tensor
from bot.fixes.syntax import called_name, dotted, end_of, is_repeatable, keyword_of, receiver_of, start_of
from bot.fixes.writes.diverting import root_of
from bot.model.kinds import Strategy

_SUMMARY: Final = "Take the pieces as ordinary views, which allow the write and still share the tensor's memory."
_UNEVEN: Final = "`tensor_split` cuts like `chunk` only if the length is a multiple of the number of pieces."
_SIZE_KEYWORDS: Final = ("chunks", "split_size", "split_size_or_sections", "split_sizes")
_ITERATORS: Final = ("zip", "enumerate", "reversed", "list", "tuple")
_HAS_TENSOR_SPLIT: Final = (1, 8)


class Split(NamedTuple):
    call: ast.Call
    whole: ast.expr
    size: ast.expr | None
    dim: ast.expr | None


def split_at(call: ast.AST) -> Split:
    name, receiver = called_name(call), receiver_of(call)
    if not isinstance(call, ast.Call) or name not in ("chunk", "split", "split_with_sizes", "unbind") or not receiver:
        raise Unfit
    arguments = [*call.args] if dotted(receiver) in ("torch", "th") else [receiver, *call.args]
    if not arguments or keyword_of(call, None) or any(isinstance(one, ast.Starred) for one in arguments):
        raise Unfit
    named = {keyword.arg: keyword.value for keyword in call.keywords}
    whole, *rest = arguments
    size = None
    if name != "unbind":
        size = rest.pop(0) if rest else next((named[key] for key in _SIZE_KEYWORDS if key in named), None)
    return Split(call, whole, size, rest[0] if rest else named.get("dim", named.get("axis")))


def _unused(editor: Editor, node: ast.AST, name: str) -> str:
    """Python 2 lets a comprehension's variable leak."""
    taken = {part.id for part in ast.walk(editor.scope_of(node)) if isinstance(part, ast.Name)}
    return next(one for number in count(1) if (one := f"{name}{number if number > 1 else ''}") not in taken)


def _is_unpacked(editor: Editor, node: ast.expr) -> bool:
    parent = editor.parent(node)
    targets = parent.targets if isinstance(parent, ast.Assign) else []
    return isinstance(parent, ast.For) or (len(targets) == 1 and isinstance(targets[0], ast.Tuple | ast.List))


def cloned(editor: Editor, call: ast.Call) -> list[Edit]:
    parent = editor.parent(call)
    if isinstance(parent, ast.Subscript) and parent.value is call and isinstance(parent.slice, ast.Constant):
        return editor.call_on(parent, "clone")
    name = _unused(editor, call, "piece")
    start, end = ("[", "]") if _is_unpacked(editor, call) else ("tuple(", ")")
    return [editor.insert(start_of(call), f"{start}{name}.clone() for {name} in "), editor.insert(end_of(call), end)]


def _operand(editor: Editor, node: ast.expr) -> str:
    """Its text, for use more than once."""
    if not is_repeatable(node) or node.lineno != node.end_lineno:
        raise Unfit
    return editor.text(node) if isinstance(node, (*ATOMS, ast.Constant, ast.UnaryOp)) else f"({editor.text(node)})"


def _iterated(node: ast.AST) -> Iterator[ast.expr]:
    if isinstance(node, ast.For):
        yield from _iterated(node.iter)
    elif isinstance(node, ast.Assign):
        yield from _iterated(node.value)
    elif isinstance(node, ast.Call) and dotted(node.func) in _ITERATORS:
        yield from (one for argument in node.args for one in _iterated(argument))
    elif isinstance(node, ast.Name | ast.Attribute | ast.Subscript):
        yield node


def _by_position(revision: Revision, fault: ViewWrite) -> list[Edit]:
    site = fault.restriction.site
    editor, edits = revision.editor(site), []
    tensors = {load.node for load in revision.loads_of(fault.view.storage) if is_tensor(load.value)}
    for rows in (one for one in _iterated(site.statement) if root_of(one) in tensors):
        whole, index = _operand(editor, rows), _unused(editor, rows, "index")
        if revision.trace.indexed.get(rows, {"view"}) != {"view"}:
            raise Unfit
        edits.append(editor.replace(rows, f"[{whole}[{index}] for {index} in range(len({whole}))]"))
    if not edits:
        raise Unfit
    return edits


def _length(tensor: Tensor | None, dim: ast.expr | None) -> int | None:
    text = ast.unparse(dim) if dim else "0"
    return shapes.dimension(tensor.shape, int(text)) if tensor and text.removeprefix("-").isdigit() else None


def _respelled(revision: Revision, editor: Editor, split: Split, piece: Tensor) -> tuple[str, tuple[str, ...]]:
    whole, dim = _operand(editor, split.whole), _operand(editor, split.dim) if split.dim else "0"
    if split.size is None:
        index = _unused(editor, split.call, "index")
        items = f"{whole}.select({dim}, {index}) for {index} in range({whole}.size({dim}))"
        return f"[{items}]" if _is_unpacked(editor, split.call) else f"tuple({items})", ()
    if isinstance(split.size, ast.List | ast.Tuple) and split.size.elts[1:]:
        if any(isinstance(one, ast.Starred) for one in split.size.elts):
            raise Unfit
        sizes = [_operand(editor, one) for one in split.size.elts]
        parts = (f"{whole}.narrow({dim}, {' + '.join(sizes[:at]) or 0}, {size})" for at, size in enumerate(sizes))
        return f"({', '.join(parts)})", ()
    size, number = _operand(editor, split.size), getattr(split.size, "value", None)
    if revision.torch < _HAS_TENSOR_SPLIT:
        raise Unfit
    if called_name(split.call) == "chunk":
        length = _length(piece.base, split.dim)
        is_even = number == 2 or (isinstance(number, int) and length is not None and length % number == 0)
        return f"{whole}.tensor_split({size}, {dim})", () if is_even else (_UNEVEN,)
    is_listed = any(load.node is split.size for load in revision.trace.loads)
    if not isinstance(number, int) and (is_listed or _length(piece, split.dim) is None):
        raise Unfit  # it may be a list of sizes
    return f"{whole}.tensor_split(list(range({size}, {whole}.size({dim}), {size})), {dim})", ()


def ordinary(revision: Revision, fault: ViewWrite) -> Plan:
    site = fault.restriction.site
    if called_name(site.node) in ("", *_ITERATORS):
        return Plan(Strategy.ORDINARY_VIEW, _by_position(revision, fault), _SUMMARY)
    editor, split = revision.editor(site), split_at(site.node)
    piece = next((one for one in views_to(fault.view) if one.restriction is fault.restriction), fault.view)
    text, caveats = _respelled(revision, editor, split, piece)
    return Plan(Strategy.ORDINARY_VIEW, [editor.replace(split.call, text)], _SUMMARY, caveats, bool(caveats))
