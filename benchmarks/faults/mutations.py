"""The edits that may put an in-place fault into a function. Real torch decides which of them do."""

import ast
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass

KINDS = ("augmented", "flag", "method", "shape", "slice", "scale", "step")
_OPERATORS = {ast.Add: "add_", ast.Sub: "sub_", ast.Mult: "mul_", ast.Div: "div_"}
_TAKE_A_FLAG = {
    "Dropout",
    "Dropout2d",
    "Dropout3d",
    "ReLU",
    "LeakyReLU",
    "SiLU",
    "dropout",
    "relu",
    "leaky_relu",
    "silu",
}
_VALUE_METHODS = {"masked_fill", "clamp", "sigmoid", "tanh", "exp", "sqrt", "rsqrt", "pow", "abs", "log", "mul", "div"}
_SHAPE_METHODS = {"unsqueeze", "squeeze", "transpose", "t"}
_SIMPLE = (ast.Assign, ast.AugAssign, ast.Expr, ast.Return)


@dataclass(frozen=True)
class Mutation:
    kind: str
    line: int  # of the faulty statement, in the edited file
    code: str
    edits: tuple[tuple[int, int, str], ...]  # `lines[start:stop] = text`, from the bottom of the file upwards

    def apply(self, source: str) -> str:
        lines = source.split("\n")
        for start, stop, text in self.edits:
            lines[start:stop] = [text] if text else []
        return "\n".join(lines)


def _called(node: ast.AST) -> str:
    return getattr(node.func, "attr", getattr(node.func, "id", "")) if isinstance(node, ast.Call) else ""


def _in_place_call(receiver: ast.expr, name: str, args: list, keywords: list) -> ast.Call:
    return ast.Call(ast.Attribute(receiver, name), args, keywords)


def _rewritten(node: ast.AST) -> tuple[str, ast.expr] | None:
    """The in-place form of one expression."""
    name = _called(node)
    if name in _TAKE_A_FLAG and ast.unparse(node.func).startswith(("nn.", "F.", "torch.nn.")):
        others = [keyword for keyword in node.keywords if keyword.arg != "inplace"]
        return "flag", ast.Call(node.func, node.args, [*others, ast.keyword("inplace", ast.Constant(True))])
    if name in _VALUE_METHODS | _SHAPE_METHODS and isinstance(node.func, ast.Attribute):
        is_function = ast.unparse(node.func.value) in ("torch", "th", "F") and node.args
        receiver, *args = node.args if is_function else [node.func.value, *node.args]
        kind = "shape" if name in _SHAPE_METHODS else "method"
        return kind, _in_place_call(receiver, f"{name}_", args, node.keywords)
    if isinstance(node, ast.BinOp) and type(node.op) in _OPERATORS and isinstance(node.left, ast.Name):
        return "method", _in_place_call(node.left, _OPERATORS[type(node.op)], [node.right], [])
    return None


def _augmented(statement: ast.stmt) -> str | None:
    if not isinstance(statement, ast.Assign) or not isinstance(value := statement.value, ast.BinOp):
        return None
    target = statement.targets[0]
    orders = [(value.left, value.right), *([(value.right, value.left)] * isinstance(value.op, ast.Add | ast.Mult))]
    for own, other in orders if type(value.op) in _OPERATORS else ():
        if ast.unparse(own) == ast.unparse(target):
            return ast.unparse(ast.AugAssign(target, value.op, other))
    return None


def _replacements(statement: ast.stmt) -> Iterator[tuple[str, str]]:
    if code := _augmented(statement):
        yield "augmented", code
    for position, node in enumerate(ast.walk(statement)):
        if (found := _rewritten(node)) and not (code and node is statement.value):
            edited = deepcopy(statement)
            twin = list(ast.walk(edited))[position]
            twin.__class__, twin.__dict__ = type(found[1]), vars(found[1])
            yield found[0], ast.unparse(edited)


def _insertions(statement: ast.stmt) -> Iterator[tuple[str, str]]:
    """A write to what a call has just returned or been given."""
    if isinstance(statement, ast.Assign) and isinstance(statement.value, ast.Call):
        named = (node for node in (statement.targets[0], *statement.value.args[:1]) if isinstance(node, ast.Name))
        for name in dict.fromkeys(node.id for node in named):
            yield "slice", f"{name}[:, 0] = 0"
            yield "scale", f"{name} *= 0.5"


def _moved_steps(statements: list[ast.stmt]) -> Iterator[Mutation]:
    calls = [(_called(statement.value), statement) for statement in statements if isinstance(statement, ast.Expr)]
    for step in (statement for name, statement in calls if name == "step"):
        for anchor in (statement for name, statement in calls if name in ("zero_grad", "backward")):
            code, at = ast.unparse(step), anchor.lineno - 1
            edits = sorted([(step.lineno - 1, step.end_lineno, ""), (at, at, " " * anchor.col_offset + code)])
            removed = step.end_lineno - step.lineno + 1 if step.lineno < anchor.lineno else 0
            yield Mutation("step", anchor.lineno - removed, code, tuple(reversed(edits)))


def mutations_of(source: str, executed: set[int]) -> Iterator[Mutation]:
    """For the statements inside functions that start on one of the executed lines."""
    lines = source.split("\n")
    for function in (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.FunctionDef)):
        statements = [
            node
            for node in ast.walk(function)
            if isinstance(node, _SIMPLE)
            and node.lineno in executed
            and not lines[node.lineno - 1][: node.col_offset].strip()
        ]
        yield from _moved_steps(statements)
        for statement in statements:
            indent, start, stop = " " * statement.col_offset, statement.lineno - 1, statement.end_lineno
            for kind, code in _replacements(statement):
                if kind == "flag" or function.name != "__init__":
                    yield Mutation(kind, start + 1, code, ((start, stop, indent + code),))
            for kind, code in _insertions(statement) if function.name != "__init__" else ():
                yield Mutation(kind, stop + 1, code, ((stop, stop, indent + code),))
