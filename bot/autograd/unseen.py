"""Values and callees that could not be resolved. They never stop the analysis: they keep the graph connected."""

from __future__ import annotations

import ast
import re
import sys
from collections.abc import Hashable
from typing import Final

from bot.autograd import (
    graph,
    guesses,
    indexing,
    modules,
    observers,
    optimizers,
    precision,
    restrictions,
    shapes,
    tensors,
)
from bot.autograd.events import Tensor
from bot.autograd.libraries import callbacks
from bot.autograd.recorder import Recorder
from bot.engine import containers, costs, imports, unknowns
from bot.engine.guards import ALWAYS
from bot.engine.values import (
    NONE,
    Args,
    Bound,
    Choice,
    Class,
    Const,
    Dict,
    External,
    Function,
    Keywords,
    Seq,
    Slice,
    Unknown,
    Value,
    constant,
    number,
)
from bot.model.report import PASTED

RETURNS_SELF: Final = frozenset(
    ["to", "cuda", "train", "eval", "requires_grad_", "share_memory", "apply", "double", "half", "float", "cpu"]
)
_WITHOUT_TENSORS: Final = frozenset(
    [
        "numpy",
        "scipy",
        "sklearn",
        "matplotlib",
        "cv2",
        "PIL",
        "gym",
        "gymnasium",
        "pandas",
        "tensorboardX",
        "wandb",
        "visdom",
        "tqdm",
        "h5py",
        "skimage",
        "imageio",
        "networkx",
        "nltk",
        "seaborn",
        "termcolor",
        "loguru",
        "rdkit",
    ]
).union(sys.stdlib_module_names - {"operator"})
_CUTS_THE_GRAPH: Final = frozenset(
    [
        "step",
        "sample",
        "reset",
        "get",
        "log",
        "info",
        "debug",
        "warning",
        "write",
        "format",
        "append",
        "add_scalar",
        "add_image",
        "update",
        "item",
        "items",
        "keys",
        "values",
        "save",
        "load",
        "push",
        "put",
        "store",
        "pop",
        "join",
        "close",
        "state_dict",
        "load_state_dict",
    ]
)
_MAY_WRITE: Final = frozenset({"step", "load_state_dict", "flatten_parameters"})
_WRAPS_A_MODEL: Final = re.compile(r"(?i)parallel|convert|wrap|ddp|fsdp|norm$|peft_model")
_LAYER_NAMES: Final = frozenset(
    [
        "embedding",
        "linear",
        "dropout",
        "lstm",
        "gru",
        "rnn",
        "pad",
        "normalize",
        "interpolate",
        "upsample",
        "layer_norm",
        "batch_norm",
        "conv1d",
        "conv2d",
    ]
)


def set_member(vm: Recorder, unknown: Unknown, key: Hashable, value: Value) -> None:
    if key == "requires_grad" and not unknown.plain:
        tensors.set_attribute(vm, vm.weights.get(unknown) or graph.as_tensor(vm, unknown), key, value)
    unknowns.set_member(unknown, key, value)


def attribute(vm: Recorder, unknown: Unknown, name: str) -> Value:
    if not unknown.plain and (name == "shape" or (name in ("data", "T", "ndim") and unknown.is_foreign)):
        return vm.get_attribute(graph.as_tensor(vm, unknown), name)
    if name == "data" and unknown.source is not None:
        return Unknown()
    member = unknowns.child(unknown, name)
    return (vm.narrow(member) or Unknown()) if isinstance(member, Choice) else member


def _indexes_a_tensor(unknown: Unknown, key: Value) -> bool:
    if unknown.plain or isinstance(constant(key), str):
        return False
    is_tuple = isinstance(key, Seq) and any(isinstance(part, Slice | Const | Tensor) for part in key.items)
    return unknown.is_foreign or is_tuple or isinstance(key, Tensor)


def get_item(vm: Recorder, unknown: Unknown, key: Value) -> Value:
    if unknown.describes is not None:
        return number() if isinstance(key, Slice) else tensors.size(vm, unknown.describes, key)
    if _indexes_a_tensor(unknown, key):
        unknown.is_foreign = True
        return indexing.get_item(vm, graph.as_tensor(vm, unknown), key)
    return unknowns.another(unknown) if isinstance(key, Slice) else unknowns.child(unknown, containers.as_key(key))


def set_item(vm: Recorder, unknown: Unknown, key: Value, value: Value) -> Value:
    if _indexes_a_tensor(unknown, key):
        unknown.is_foreign = True
        return indexing.set_item(vm, graph.as_tensor(vm, unknown), key, value)
    set_member(vm, unknown, containers.as_key(key), value)
    return unknown


def elements(vm: Recorder, unknown: Unknown) -> Seq:
    if unknown.is_foreign:
        return indexing.rows(vm, graph.as_tensor(vm, unknown))
    if unknown.source is None:  # a data loader gives new batches in every epoch
        return unknowns.sequence(unknown.plain, is_given=unknown.is_given)
    return Seq([unknowns.child(unknown, 0), unknowns.child(unknown, 1)], exact=False)


def unpack(vm: Recorder, unknown: Unknown, count: int) -> list[Value]:
    if (tensor := unknown.describes) is not None:
        tensor.shape = shapes.with_rank(tensor.shape, count)  # `b, c, h, w = x.shape` tells the rank
        return [tensors.size(vm, tensor, Const(dim)) for dim in range(count)]
    return [unknowns.child(unknown, position) for position in range(count)]


def some_activation(vm: Recorder, namespace: External) -> Value:
    """`getattr(F, name)` and `getattr(nn, name)` with an unknown name mostly choose an activation."""
    name = {"torch.nn.functional": "relu", "torch": "relu", "torch.nn": "ReLU"}.get(namespace.name)
    if name is None:
        return Unknown()
    is_relu = vm.assume(costs.GUESS, costs.UNRESOLVED)
    relu = imports.external(vm, f"{namespace.name}.{name}")
    return Choice([(is_relu, relu), (vm.guards.negate(is_relu), Unknown())])


def _is_tensor_method(vm: Recorder, receiver: Unknown, name: str, args: Args) -> bool:
    if receiver.plain or receiver in vm.weights or not tensors.is_method(vm, name):
        return False
    if receiver.is_foreign:
        return True
    if name in _LAYER_NAMES or any(isinstance(constant(arg), str) for arg in args):
        return False
    op = graph.op_named(vm, name)
    return not (op and len(op.operands) == 1 and args and isinstance(args[0], Tensor))


def _call_method(vm: Recorder, receiver: Unknown, name: str, args: Args, keywords: Keywords) -> Value | None:
    if name in RETURNS_SELF and not receiver.is_foreign:
        return receiver
    if _is_tensor_method(vm, receiver, name, args):
        receiver.is_foreign = True
        return vm.call_method(graph.as_tensor(vm, receiver), name, args, keywords)
    if name in ("parameters", "named_parameters"):
        weight = graph.weight_of(vm, receiver)
        return Seq([weight if name == "parameters" else Seq([number(), weight], "tuple")], exact=False)
    if name in ("step", "zero_grad") and optimizers.act_unseen(vm, receiver, name, args):
        return NONE
    if name == "backward" and args:  # Accelerate, DeepSpeed and their like
        return vm.call_method(args[0], "backward", [], keywords)
    if name in ("scale", "unscale_") and len(args) == 1:  # a GradScaler that was passed in
        vm.stand_ins[receiver, "scales"] = NONE
        return args[0]
    if name == "update" and args and isinstance(args[0], Dict):
        for key, value in containers.entries(vm, args[0]):
            set_member(vm, receiver, key, value)
        return NONE
    if name in ("get", "pop") and args and isinstance(key := constant(args[0]), str):
        return unknowns.child(receiver, key)
    if name in ("values", "items", "get", "pop") and receiver.source is not None:
        return Unknown(source=receiver.source)
    if name in _CUTS_THE_GRAPH or receiver.plain:
        vm.observe(args)
        return _array(vm, [*args, *keywords.values()]) if receiver.plain else Unknown()
    return None


def call_unseen(vm: Recorder, callee: Value, args: Args, keywords: Keywords) -> Value:
    given = [*args, *keywords.values()]
    _note_possible_write(vm, callee, keywords)
    if given and modules.is_module(vm.likeliest(given[0])) and _wraps(vm, callee):
        return given[0]
    if vm.frame.module.path == PASTED and (meant := _class_behind_an_alias(vm, callee)):
        return vm.call(meant, args, keywords)
    if any(type(value) is Function or type(value) is Bound for value in given):
        callbacks.launch(vm, getattr(callee, "name", ""), args, keywords)
    if isinstance(callee, Unknown) and callee.parent is not None:
        result = _call_method(vm, callee.parent, callee.name, args, keywords)
        if result is not None:
            return result
    operand = [found for value in given for found in graph.carried_by(vm, value)]
    for _, tensor in operand:
        observers.observe(vm, tensor)
    if isinstance(callee, External) and callee.name.partition(".")[0] in _WITHOUT_TENSORS:
        return _array(vm, given)
    vm.trace.unseen_calls.update([vm.site().node] if operand else ())
    parents = graph.edges(vm, operand)
    weights: list[Tensor] = []
    if isinstance(callee, Unknown) and callee.source is not None:
        parents.append((ALWAYS, callee.source))
    elif isinstance(callee, Unknown) and not callee.plain and (operand or (_is_training(vm) and _batches(given))):
        weights = _weights(vm, callee)
        parents += graph.edges(vm, [(ALWAYS, weight) for weight in weights])
    node = graph.add_node(vm, "?", parents)
    if node is None:
        return restrictions.unknown_result(vm, getattr(callee, "name", "").rpartition(".")[2])
    for weight in weights:
        graph.save(vm, node, "unseen", "weight", weight)
    result = Unknown(source=node)
    guess = vm.conditions.setdefault("unseen saves", vm.assume(costs.OPAQUE, guesses.UNSEEN_CODE))
    for guard, tensor in operand[:4]:
        graph.save(vm, node, "unseen", "input", tensor, vm.guards.both(guard, guess))
    for value in _batches(given):
        if value.source is None and not value.is_foreign:
            vm.consumers[value] = graph.save(vm, node, "unseen", "input", graph.as_tensor(vm, value), guess)
    node.maybe_saved = vm.guards.both(guess, vm.path)
    return result


def _array(vm: Recorder, given: Args) -> Value:
    """A number or an array, which has the dtype that the call names, as in `astype(np.float32)`."""
    result = number()
    for value in given:
        # To NumPy, "float" is float64.
        name = value.name.rpartition(".")[2] if isinstance(value, External) else constant(value)
        if isinstance(name, str) and name in precision.ANY:
            vm.stand_ins[result, "dtype"] = External(name)
    return result


def _note_possible_write(vm: Recorder, callee: Value, keywords: Keywords) -> None:
    """A call that looks like a write, and that we cannot follow, must not pass for a harmless one."""
    node = vm.frame.fixed_site.node if vm.frame.fixed_site else vm.frame.node
    name = getattr(getattr(node, "func", None), "attr", "")
    if name.endswith("_") or name in _MAY_WRITE or "inplace" in keywords or "out" in keywords:
        library = callee.name.partition(".")[0] if isinstance(callee, External) else ""
        is_plain = getattr(callee, "plain", False) or library in _WITHOUT_TENSORS
        vm.trace.targets.setdefault(node, set()).add("plain" if is_plain else "unmodelled")


def _wraps(vm: Recorder, callee: Value) -> bool:
    """A library's parallel wrapper, or any call of the form `model = f(model)`."""
    call, targets = vm.frame.node, getattr(vm.frame.statement, "targets", ())
    if isinstance(call, ast.Call) and call.args and ast.unparse(call.args[0]) in map(ast.unparse, targets):
        return True
    return isinstance(callee, External) and bool(_WRAPS_A_MODEL.search(callee.name))


def _class_behind_an_alias(vm: Recorder, callee: Value) -> Value | None:
    """Pasted code leaves out its `import package as pk`, and goes on to use `pk.layers.Block`."""
    if not isinstance(callee, Unknown) or callee.parent is None or not callee.name[:1].isupper():
        return None
    found = imports.defined_as(vm, callee.name)
    return found if isinstance(found, Class) else None


def _is_training(vm: Recorder) -> bool:
    """Outside loops and in constructors, unknown arguments are settings and the unknown callee is a factory."""
    is_snippet = vm.frame.module.path == PASTED  # people paste a loop's body without the loop
    return (is_snippet or bool(vm.loops)) and not vm.frame.call.function.endswith("__init__")


def _batches(values: Args) -> list[Unknown]:
    """The arguments, or the items of a dict among them, that may be data for a model."""
    items = (item for value in values for item in (value.items.values() if isinstance(value, Dict) else [value]))
    return [item for item in items if isinstance(item, Unknown) and not item.plain][:8]


def _weights(vm: Recorder, callee: Unknown) -> list[Tensor]:
    """`model.encoder(x)` uses what `model.parameters()` gave the optimizer."""
    weights, owner = [graph.weight_of(vm, callee)], callee.parent
    while owner is not None:
        weights += [vm.weights[owner]] if owner in vm.weights else []
        owner = owner.parent
    return weights
