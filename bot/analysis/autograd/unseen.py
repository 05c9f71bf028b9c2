"""Values and callees that could not be resolved. They never stop the analysis: they keep the graph connected."""

from __future__ import annotations

import re
import sys
from collections.abc import Hashable
from typing import Final

from bot.analysis import costs, shapes
from bot.analysis.autograd import graph, indexing, modules, observers, optimizers, tensors
from bot.analysis.guards import ALWAYS, NEVER, Guard
from bot.analysis.libraries import callbacks
from bot.analysis.machine import Machine
from bot.analysis.python import calls, containers, imports, objects
from bot.analysis.values import (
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
    Tensor,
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
_MAX_NAME_GUESSES: Final = 3
_WRAPS_A_MODEL: Final = re.compile(r"(?i)parallel|convert|wrap|ddp|fsdp|norm$|peft_model")
_NO_MODEL: Final = re.compile(r"(?i)tokenizer|vocab|logger|writer|meter|loader|dataset|scheduler|^env|visuali[sz]er")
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


def child(unknown: Unknown, key: Hashable) -> Value:
    if unknown.members is None:
        unknown.members = {}
    member = unknown.members.get(key)
    if member is None:
        name = key if isinstance(key, str) else unknown.name
        member = unknown.members[key] = Unknown(name, unknown.plain, isinstance(key, str), unknown.node, unknown)
    return member


def set_member(vm: Machine, unknown: Unknown, key: Hashable, value: Value) -> None:
    if key == "requires_grad" and not unknown.plain:
        tensors.set_attribute(vm, unknown.weight or graph.as_tensor(vm, unknown), key, value)
    unknown.members = unknown.members or {}
    unknown.members[key] = value


def another(vm: Machine, sample: Value | None) -> Value:
    """One more item of a sequence that we know by samples."""
    if isinstance(sample, Unknown):
        return Unknown(sample.name, sample.plain, node=sample.node)
    return sample or Unknown()


def attribute(vm: Machine, unknown: Unknown, name: str) -> Value:
    if not unknown.plain and (name == "shape" or (name in ("data", "T", "ndim") and unknown.surely_tensor)):
        return objects.get_attribute(vm, graph.as_tensor(vm, unknown), name)
    if name == "data" and unknown.node is not None:
        return Unknown()
    member = child(unknown, name)
    return (vm.narrow(member) or Unknown()) if isinstance(member, Choice) else member


def _indexes_a_tensor(unknown: Unknown, key: Value) -> bool:
    if unknown.plain or isinstance(constant(key), str):
        return False
    is_tuple = isinstance(key, Seq) and any(isinstance(part, Slice | Const | Tensor) for part in key.items)
    return unknown.surely_tensor or is_tuple or isinstance(key, Tensor)


def get_item(vm: Machine, unknown: Unknown, key: Value) -> Value:
    if unknown.shape_of is not None:
        return number() if isinstance(key, Slice) else tensors.size(vm, unknown.shape_of, key)
    if _indexes_a_tensor(unknown, key):
        unknown.surely_tensor = True
        return indexing.get_item(vm, graph.as_tensor(vm, unknown), key)
    return another(vm, unknown) if isinstance(key, Slice) else child(unknown, containers.as_key(key))


def set_item(vm: Machine, unknown: Unknown, key: Value, value: Value) -> Value:
    if _indexes_a_tensor(unknown, key):
        unknown.surely_tensor = True
        return indexing.set_item(vm, graph.as_tensor(vm, unknown), key, value)
    set_member(vm, unknown, containers.as_key(key), value)
    return unknown


def elements(vm: Machine, unknown: Unknown) -> Seq:
    if unknown.surely_tensor:
        return indexing.rows(vm, graph.as_tensor(vm, unknown))
    if unknown.node is None:  # a data loader gives new batches in every epoch
        return containers.unknown_sequence(unknown.plain)
    return Seq([child(unknown, 0), child(unknown, 1)], exact=False)


def unpack(vm: Machine, unknown: Unknown, count: int) -> list[Value]:
    if (tensor := unknown.shape_of) is not None:
        tensor.shape = shapes.with_rank(tensor.shape, count)  # `b, c, h, w = x.shape` tells the rank
        return [tensors.size(vm, tensor, Const(dim)) for dim in range(count)]
    return [child(unknown, position) for position in range(count)]


def equals(vm: Machine, unknown: Unknown, other: Const) -> Guard | None:
    if other.value is None and unknown.surely_tensor and unknown.node:
        return NEVER
    if not isinstance(other.value, str):
        return None
    key = (unknown, "==", other.value)
    if key not in vm.conditions:
        is_named = vm.is_mentioned(other.value)
        unknown.guesses += not is_named
        if not is_named and unknown.guesses > _MAX_NAME_GUESSES and vm.tolerance < costs.SHIPPED:
            vm.trace.pruned = True  # a long `elif` chain would build every model that the repository has
            return NEVER
        vm.conditions[key] = vm.guards.fresh(0.0 if is_named else costs.DATA, costs.SHIPPED if is_named else costs.DATA)
    return vm.conditions[key]


def some_activation(vm: Machine, namespace: External) -> Value:
    """`getattr(F, name)` and `getattr(nn, name)` with an unknown name mostly choose an activation."""
    name = {"torch.nn.functional": "relu", "torch": "relu", "torch.nn": "ReLU"}.get(namespace.name)
    if name is None:
        return Unknown()
    is_relu = vm.assume(costs.GUESS, costs.UNRESOLVED)
    relu = imports.external(vm, f"{namespace.name}.{name}")
    return Choice([(is_relu, relu), (vm.guards.negate(is_relu), Unknown())])


def weight_of(vm: Machine, unknown: Unknown) -> Tensor:
    if unknown.weight is None:
        unknown.weight = graph.leaf(vm, shapes.ANY)
        unknown.weight.storage.owner = unknown.name
    return unknown.weight


def _is_tensor_method(vm: Machine, receiver: Unknown, name: str, args: Args) -> bool:
    if receiver.plain or receiver.weight is not None or not tensors.is_method(vm, name):
        return False
    if receiver.surely_tensor:
        return True
    if name in _LAYER_NAMES or any(isinstance(constant(arg), str) for arg in args):
        return False
    op = graph.op_named(vm, name)
    return not (op and len(op.operands) == 1 and args and isinstance(args[0], Tensor))


def _call_method(vm: Machine, receiver: Unknown, name: str, args: Args, keywords: Keywords) -> Value | None:
    if name in RETURNS_SELF and not receiver.surely_tensor:
        return receiver
    if _is_tensor_method(vm, receiver, name, args):
        receiver.surely_tensor = True
        return calls.call_method(vm, graph.as_tensor(vm, receiver), name, args, keywords)
    if name in ("parameters", "named_parameters"):
        weight = weight_of(vm, receiver)
        return Seq([weight if name == "parameters" else Seq([number(), weight], "tuple")], exact=False)
    if name in ("step", "zero_grad") and optimizers.act_unseen(vm, receiver, name, args):
        return NONE
    if name == "backward" and args:  # Accelerate, DeepSpeed and their like
        return calls.call_method(vm, args[0], "backward", [], keywords)
    if name in ("scale", "unscale_") and len(args) == 1:  # a GradScaler that was passed in
        return args[0]
    if name == "update" and args and isinstance(args[0], Dict):
        for key, value in containers.entries(vm, args[0]):
            set_member(vm, receiver, key, value)
        return NONE
    if name in ("get", "pop") and args and isinstance(key := constant(args[0]), str):
        return child(receiver, key)
    if name in ("values", "items", "get", "pop") and receiver.node is not None:
        return Unknown(node=receiver.node)
    if name in _CUTS_THE_GRAPH or receiver.plain or (receiver.node is None and _NO_MODEL.search(receiver.name)):
        observers.observe_all(vm, args)
        return Unknown(plain=receiver.plain)
    return None


def call_unseen(vm: Machine, callee: Value, args: Args, keywords: Keywords) -> Value:
    given = [*args, *keywords.values()]
    if given and _WRAPS_A_MODEL.search(getattr(callee, "name", "")) and modules.is_module(vm.likeliest(given[0])):
        return given[0]
    if vm.frame.module.path == PASTED and (meant := _class_behind_an_alias(vm, callee)):
        return calls.call(vm, meant, args, keywords)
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
        return number()
    parents = graph.edges(vm, operand)
    weights: list[Tensor] = []
    if isinstance(callee, Unknown) and callee.node is not None:
        parents.append((ALWAYS, callee.node))
    elif isinstance(callee, Unknown) and not callee.plain and (operand or (_is_training(vm) and _batches(given))):
        weights = _weights(vm, callee)
        parents += graph.edges(vm, [(ALWAYS, weight) for weight in weights])
    node = graph.add_node(vm, "?", parents)
    if node is None:
        return Unknown(getattr(callee, "name", "").rpartition(".")[2])
    for weight in weights:
        graph.save(vm, node, "unseen", "weight", weight)
    result = Unknown(node=node)
    guess = vm.conditions.setdefault("unseen saves", vm.assume(costs.OPAQUE, costs.UNSEEN_CODE))
    for guard, tensor in operand[:4]:
        graph.save(vm, node, "unseen", "input", tensor, vm.guards.both(guard, guess))
    for value in _batches(given):
        if value.node is None and not value.surely_tensor:
            value.consumer = graph.save(vm, node, "unseen", "input", graph.as_tensor(vm, value), guess)
    graph.save(vm, node, "unseen", "result", graph.as_tensor(vm, result), guess)
    graph.as_tensor(vm, result).storage.role = "result"
    return result


def _class_behind_an_alias(vm: Machine, callee: Value) -> Value | None:
    """Pasted code leaves out its `import package as pk`, and goes on to use `pk.layers.Block`."""
    if not isinstance(callee, Unknown) or callee.parent is None or not callee.name[:1].isupper():
        return None
    found = imports.class_named(vm, callee.name)
    return found if isinstance(found, Class) else None


def _is_training(vm: Machine) -> bool:
    """Outside loops and in constructors, unknown arguments are settings and the unknown callee is a factory."""
    is_snippet = vm.frame.module.path == PASTED  # people paste a loop's body without the loop
    return (is_snippet or bool(vm.loops)) and not vm.frame.call.function.endswith("__init__")


def _batches(values: Args) -> list[Unknown]:
    """The arguments, or the items of a dict among them, that may be data for a model."""
    items = (item for value in values for item in (value.items.values() if isinstance(value, Dict) else [value]))
    return [item for item in items if isinstance(item, Unknown) and not item.plain][:8]


def _weights(vm: Machine, callee: Unknown) -> list[Tensor]:
    """`model.encoder(x)` uses what `model.parameters()` gave the optimizer."""
    weights, owner = [weight_of(vm, callee)], callee.parent
    while owner is not None:
        weights += [owner.weight] if owner.weight else []
        owner = owner.parent
    return weights
