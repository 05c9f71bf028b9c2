"""Puts a fault into source that is never run, and writes the report that it would bring.

The fault is certain wherever the line runs with gradients on, so no label is needed. Sizes are not known,
and the report gives none, which makes it vaguer than a real one.
"""

import ast
from itertools import pairwise
from typing import NamedTuple

ERROR = "RuntimeError: one of the variables needed for gradient computation has been modified by an inplace operation"
NODES = {"relu": "Relu", "sigmoid": "Sigmoid", "tanh": "Tanh", "softmax": "Softmax", "exp": "Exp"}
WRITES = ("{} *= 0.5", "{} += 0.001", "{}[..., 0] = 0", "{}.clamp_(max=6)")


class Injected(NamedTuple):
    kind: str  # "named" and "unnamed" say whether the report names the class
    path: str
    line: int
    source: str
    report: str


def _with_lines(tree, path, statement, codes):
    lines = list(tree.lines(path))
    indent = lines[statement.lineno - 1].removesuffix(lines[statement.lineno - 1].lstrip())
    lines[statement.end_lineno : statement.end_lineno] = [indent + code for code in codes]
    return "\n".join(lines) + "\n"


def _activation(call, layers):
    """The op whose result the call gives: torch's function, or a layer that the constructor made."""
    name = ast.unparse(call.func) if isinstance(call, ast.Call) else ""
    owner, _, op = name.rpartition(".")
    return op if owner in ("F", "torch", "nn.functional", "torch.nn.functional") and op in NODES else layers.get(name)


def _layers(cls):
    calls = (one for one in ast.walk(cls) if isinstance(one, ast.Assign) and isinstance(one.value, ast.Call))
    made = ((ast.unparse(one.targets[0]), ast.unparse(one.value.func)) for one in calls)
    return {target: op for target, name in made if "nn." in name and (op := name.rpartition(".")[2].lower()) in NODES}


def after_activations(tree, path, rng):
    for cls in (one for one in tree.parse(path).body if isinstance(one, ast.ClassDef)):
        layers = _layers(cls)
        forwards = (one for one in cls.body if isinstance(one, ast.FunctionDef) and one.name == "forward")
        for statement in (part for one in forwards for part in ast.walk(one) if isinstance(part, ast.Assign)):
            target = statement.targets[0]
            if isinstance(target, ast.Name) and (op := _activation(statement.value, layers)):
                source = _with_lines(tree, path, statement, [rng.choice(WRITES).format(target.id)])
                message = f"{ERROR}, which is output 0 of {NODES[op]}Backward0.\n"
                for kind, prose in (("named", f"Training `{cls.name}` fails:"), ("unnamed", "Training fails:")):
                    yield Injected(kind, path, statement.end_lineno + 1, source, f"{prose}\n\n{message}")


def early_steps(tree, path):
    """`loss.backward(); optimizer.step()` becomes two passes with the step between them."""
    for block in (getattr(node, "body", None) for node in ast.walk(tree.parse(path))):
        for first, second in pairwise(block) if isinstance(block, list) else ():
            backward, step = ast.unparse(first), ast.unparse(second)
            if isinstance(first, ast.Expr) and backward.endswith(".backward()") and step.endswith(".step()"):
                if not isinstance(second, ast.Expr) or first.lineno != first.end_lineno:
                    continue
                lines = _with_lines(tree, path, second, [backward]).split("\n")
                lines[first.lineno - 1] = lines[first.lineno - 1].replace(".backward()", ".backward(retain_graph=True)")
                frame = f'Traceback (most recent call last):\n  File "{path}", line {second.end_lineno + 1}\n'
                yield Injected("step", path, second.lineno, "\n".join(lines), f"{frame}    {backward}\n{ERROR}\n")


def injections(tree, paths, rng, each_kind):
    paths = [path for path in paths if path.endswith(".py") and "torch" in tree.text(path) and tree.parse(path)]
    found = [one for path in paths for one in (*after_activations(tree, path, rng), *early_steps(tree, path))]
    rng.shuffle(found)
    return [one for kind in ("named", "unnamed", "step") for one in [f for f in found if f.kind == kind][:each_kind]]
