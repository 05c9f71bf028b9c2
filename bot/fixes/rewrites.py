"""The out-of-place spelling of an in-place statement. Syntax only: the callers decide whether it is sound."""

from __future__ import annotations

import ast
from typing import Final

from bot.fixes.editor import ATOMS, Editor
from bot.fixes.edits import Edit, Unfit
from bot.fixes.syntax import called_name, can_assign, dotted, end_of, is_repeatable, keyword_of, receiver_of, start_of

OUT_OF_PLACE: Final = "Make the write out of place, so that the saved tensor keeps its values."
CLONE_FIRST: Final = "Clone the tensor before the write, so that the saved one keeps its values."
DROP_FLAG: Final = "Turn off the `inplace` flag at fault, so that the saved tensor keeps its values."

# Each operator's sign, and how tightly it binds.
_OPERATORS: Final[dict[type, tuple[str, int]]] = {
    ast.BitOr: ("|", 1),
    ast.BitXor: ("^", 2),
    ast.BitAnd: ("&", 3),
    ast.LShift: ("<<", 4),
    ast.RShift: (">>", 4),
    ast.Add: ("+", 5),
    ast.Sub: ("-", 5),
    ast.Mult: ("*", 6),
    ast.MatMult: ("@", 6),
    ast.Div: ("/", 6),
    ast.FloorDiv: ("//", 6),
    ast.Mod: ("%", 6),
    ast.Pow: ("**", 7),
}
# The in-place methods whose twin without the underscore takes the same arguments and returns the same values.
_TWINS: Final = """
    abs add addbmm addcdiv addcmul addmm baddbmm ceil clamp clamp_max clamp_min clip cos cumprod cumsum div erf exp
    expm1 floor fmod index_add index_copy index_fill index_put lerp log log10 log1p log2 masked_fill masked_scatter mul
    nan_to_num neg pow reciprocal relu remainder renorm round rsqrt scatter scatter_add sigmoid sign sin sqrt square
    squeeze sub t tanh transpose tril triu true_divide unsqueeze
"""
HAS_TWIN: Final = frozenset(f"{name}_" for name in _TWINS.split())
_FUNCTIONAL: Final = ("torch", "F", "functional", "nn.functional", "torch.nn.functional")


def _needs_brackets(operator: ast.operator, value: ast.expr) -> bool:
    if isinstance(value, ast.BinOp):
        return _OPERATORS[type(value.op)][1] <= _OPERATORS[type(operator)][1]
    if isinstance(value, ast.UnaryOp):
        return isinstance(value.op, ast.Not)
    return not isinstance(value, (*ATOMS, ast.Constant))


def spelled_out(editor: Editor, statement: ast.AugAssign, keeps_dtype: bool = False) -> list[Edit]:
    """`a *= b + c` becomes `a = a * (b + c)`."""
    target, value = statement.target, statement.value
    if not is_repeatable(target) or target.lineno != target.end_lineno:
        raise Unfit
    sign = _OPERATORS[type(statement.op)][0]
    line, column = editor.find(f"{sign}=", end_of(target), start_of(value))
    end = (line, column + len(sign) + 1)
    space = " " if editor.between(end, start_of(value))[:1].isspace() else ""
    edits = [Edit(editor.path, (line, column), end, space.join(("=", "(" * keeps_dtype + editor.text(target), sign)))]
    if end_of(value) == end_of(statement) and _needs_brackets(statement.op, value):
        edits += [editor.insert(start_of(value), "("), editor.insert(end_of(value), ")")]
    if keeps_dtype:
        edits.append(editor.insert(end_of(statement), f").to({editor.text(target)}.dtype)"))
    return edits


def is_in_place_call(node: ast.AST | None) -> bool:
    name = called_name(node)
    return receiver_of(node) is not None and name.endswith("_") and not name.endswith("__")


def is_functional(call: ast.Call) -> bool:
    return dotted(receiver_of(call)) in _FUNCTIONAL


def chain_of(editor: Editor, call: ast.Call) -> tuple[ast.expr, ast.Call]:
    """For a link of `x.mul_(a).add_(b)`: the tensor that the chain starts from, and its last call."""
    first: ast.expr = call
    while is_in_place_call(first) and (receiver := receiver_of(first)):
        first = receiver
    while isinstance(outer := editor.parent(editor.parent(call) or call), ast.Call):
        if receiver_of(outer) is not call or not is_in_place_call(outer):
            break
        call = outer
    return first, call


def without_underscore(editor: Editor, call: ast.Call) -> list[Edit]:
    """`x.add_(1)` becomes `x.add(1)`, and is assigned to `x` where its value was not used."""
    if called_name(call) not in HAS_TWIN:
        raise Unfit
    line, column = end_of(call.func)
    edits = [Edit(editor.path, (line, column - 1), (line, column), "")]
    first, last = chain_of(editor, call)
    statement = editor.parent(last)
    if isinstance(statement, ast.Expr):
        if is_functional(call) or not can_assign(editor.scope_of(call), first):
            raise Unfit
        edits.append(editor.insert(start_of(statement), f"{dotted(first)} = "))
    return edits


def cloned_first(editor: Editor, statement: ast.stmt, holder: ast.expr) -> Edit:
    if not can_assign(editor.scope_of(statement), holder) or getattr(holder, "attr", "") in ("data", "grad", "T"):
        raise Unfit
    return editor.before(statement, [f"{dotted(holder)} = {dotted(holder)}.clone()"])


def without_flag(editor: Editor, call: ast.Call, literal: ast.AST | None) -> Edit:
    """For a call of torch's own, where `inplace` is off by default."""
    keyword = keyword_of(call, "inplace")
    if keyword is not None:
        return editor.drop_argument(call, keyword) or editor.replace(keyword.value, "False")
    if not isinstance(literal, ast.expr) or literal not in call.args:
        raise Unfit
    return (literal is call.args[-1] and editor.drop_argument(call, literal)) or editor.replace(literal, "False")
