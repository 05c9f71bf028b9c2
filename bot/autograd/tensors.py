"""Tensor attributes, conversions and constructors: what the op table does not cover."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from functools import partial
from typing import Final

from bot.autograd import backward, functions, graph, guesses, observers, precision, restrictions, shapes, writes
from bot.autograd.events import Tensor, Use
from bot.autograd.recorder import Recorder, native
from bot.autograd.shapes import Shape
from bot.engine import containers, costs, operators, types
from bot.engine.guards import NEVER
from bot.engine.natives import Implementation, argument
from bot.engine.values import (
    FALSE,
    TRUE,
    Args,
    Bound,
    Const,
    External,
    Keywords,
    Native,
    Seq,
    Unknown,
    Value,
    constant,
    integer,
    number,
)

_INTEGRAL: Final = {"long": "int64", "int64": "int64", "int": "int32", "int32": "int32", "bool": "bool"}
_INTEGRAL.update(byte="uint8", uint8="uint8", short="int16", int16="int16", char="int8", int8="int8")
_FLOATING: Final = frozenset({"float", "float32", "float16", "half", "double", "float64", "bfloat16"})
_PLAIN_RESULTS: Final = frozenset(
    [
        "item",
        "tolist",
        "numpy",
        "numel",
        "nelement",
        "data_ptr",
        "get_device",
        "element_size",
        "stride",
        "is_contiguous",
        "is_floating_point",
    ]
)
_FROM_SIZES: Final = frozenset(
    ["zeros", "ones", "empty", "rand", "randn", "full", "new_zeros", "new_ones", "new_empty", "new_full", "new"]
)
_FROM_DATA: Final = frozenset(
    ["tensor", "from_numpy", "eye", "randint", "linspace", "logspace", "arange", "randperm", "new_tensor"]
)
_NAMESPACES: Final = ("nn.functional.", "special.", "functional.", "F.", "Tensor.", "_C._nn.", "_VF.")
METHODS: Final[dict[str, Native]] = {}
_Method = Callable[[Recorder, Tensor, Args, Keywords], Value]


def _register(name: str, method: _Method) -> None:
    def run(vm: Recorder, args: Args, keywords: Keywords) -> Value:
        assert isinstance(args[0], Tensor)
        return method(vm, args[0], args[1:], keywords)

    METHODS[name] = Native(run, name)


def _method(names: str) -> Callable[[_Method], _Method]:
    def register(method: _Method) -> _Method:
        for name in names.split():
            _register(name, method)
        return method

    return register


def is_method(vm: Recorder, name: str) -> bool:
    return name in METHODS or name in _FROM_SIZES or name == "new_tensor" or graph.op_named(vm, name) is not None


def attribute(vm: Recorder, tensor: Tensor, name: str) -> Value | None:
    if name in METHODS:
        return Bound(METHODS[name], [tensor])
    if name == "shape":
        return size(vm, tensor, None)
    if name == "data":
        observers.observe(vm, tensor)
        data = graph.fresh(vm, tensor.shape, dtype=tensor.dtype, role="data")
        data.storage.is_uncounted, data.storage.inference = True, tensor.storage.inference
        data.storage.data_of = tensor
        return graph.with_precision(vm, data, tensor.storage.precision)
    if name in ("T", "mT"):
        return functions.call_op(vm, "transpose", [tensor, Const(-2), Const(-1)], {})
    if name == "requires_grad":
        return vm.boolean(tensor.requires_grad if tensor.storage.is_state else int(bool(graph.node_of(vm, tensor))))
    if name == "ndim":
        return _rank(vm, tensor, [], {})
    if name in ("device", "dtype", "is_cuda", "is_sparse", "is_leaf", "grad_fn", "layout"):
        return vm.stand_ins.setdefault(("tensor", name), number())
    if name.startswith("new") and (made := creator(name)):
        return Native(lambda vm, args, keywords: _like(vm, made.run(vm, args, keywords), tensor, keywords))
    if graph.op_named(vm, name):
        return Bound(functions.op_function(name), [tensor])
    if name == "grad":
        return None
    # Another library's tensor subclass or wrapper: the result still depends on this tensor.
    return vm.stand_ins.setdefault((tensor, name), Unknown(name, source=graph.node_of(vm, tensor)))


def _like(vm: Recorder, made: Value, model: Tensor, keywords: Keywords) -> Value:
    if isinstance(made, Tensor):
        made.dtype = made.dtype or model.dtype
        if "dtype" not in keywords:
            graph.with_precision(vm, made, model.storage.precision)
    return made


def set_attribute(vm: Recorder, tensor: Tensor, name: Hashable, value: Value) -> None:
    if name != "requires_grad":
        vm.stand_ins[tensor, name] = value
        return
    guards, wanted = vm.guards, operators.truth(vm, value)
    before = tensor.requires_grad
    vm.record.changes += 1
    if wanted:
        graph.make_leaf(tensor)
        if tensor.storage.inference is not None and vm.region is None and not tensor.detached:
            vm.trace.uses.append(Use("require_grad", tensor, vm.site(), guards.both(vm.path, wanted), vm.tick()))
    tensor.requires_grad = vm.simple(guards.either(guards.both(vm.path, wanted), guards.without(before, vm.path)))


def size(vm: Recorder, tensor: Tensor, dim: Value | None) -> Value:
    def of(position: Hashable, length: int | None) -> Value:
        return (
            Const(int(length), costs.OVERRIDE)
            if length is not None
            else vm.stand_ins.setdefault((tensor, position), number())
        )

    if dim is not None:
        return of(containers.as_key(dim), shapes.dimension(tensor.shape, integer(dim)))
    if shapes.rank(tensor.shape) is None:
        return Unknown(plain=True, describes=tensor)
    return Seq([of(position, length) for position, length in enumerate(tensor.shape)], "tuple")


@_method("size")
def _size(vm: Recorder, tensor: Tensor, args: Args, keywords: Keywords) -> Value:
    return size(vm, tensor, args[0] if args else keywords.get("dim"))


@_method("dim ndimension")
def _rank(vm: Recorder, tensor: Tensor, args: Args, keywords: Keywords) -> Value:
    rank = shapes.rank(tensor.shape)
    return vm.stand_ins.setdefault((tensor, "rank"), number()) if rank is None else Const(rank)


@_method(" ".join(_PLAIN_RESULTS))
def _plain(vm: Recorder, tensor: Tensor, args: Args, keywords: Keywords) -> Value:
    observers.observe(vm, tensor)
    return number()


@_method("backward")
def _backward(vm: Recorder, tensor: Tensor, args: Args, keywords: Keywords) -> Value:
    return backward.backward(vm, [tensor, *args], keywords)


@_method("requires_grad_")
def _require_grad(vm: Recorder, tensor: Tensor, args: Args, keywords: Keywords) -> Value:
    set_attribute(vm, tensor, "requires_grad", argument(args, keywords, 0, "requires_grad", TRUE))
    return tensor


@_method("detach_")
def _detach_in_place(vm: Recorder, tensor: Tensor, args: Args, keywords: Keywords) -> Value:
    tensor.node, tensor.requires_grad, tensor.order = None, NEVER, vm.tick()
    return tensor


@_method("cuda npu")
def _to_accelerator(vm: Recorder, tensor: Tensor, args: Args, keywords: Keywords) -> Value:
    restrictions.note_move(vm, tensor, copies=True)
    return tensor


@_method("pin_memory share_memory_ retain_grad register_hook coalesce as_subclass")
def _unchanged(vm: Recorder, tensor: Tensor, args: Args, keywords: Keywords) -> Value:
    return tensor


@_method("cpu")
def _cpu(vm: Recorder, tensor: Tensor, args: Args, keywords: Keywords) -> Value:
    return tensor if vm.context.device in (None, "cpu") else graph.copy(vm, tensor, "ToCopyBackward0")


def dtype_name(value: Value | None) -> str | None:
    """ "long" for `torch.long` and `torch.cuda.LongTensor`."""
    name = value.name.rpartition(".")[2] if isinstance(value, External | Native) else ""
    name = name.removesuffix("Tensor").lower()
    return name if name in _INTEGRAL or name in _FLOATING else None


def precision_in(vm: Recorder, value: Value | None) -> precision.Precision | None:
    """The floating dtypes that an argument such as `torch.half`, or another tensor, may stand for."""
    found = [
        (None if one.dtype else one.storage.precision) if isinstance(one, Tensor) else precision.named(dtype_name(one))
        for _, one in (vm.options(value) if value else ())
    ]
    return frozenset().union(*filter(None, found)) or None


def _chosen_precision(vm: Recorder, dtype: Value) -> precision.Precision | None:
    """For a `dtype=` argument, where an unknown can only be a dtype. That of another tensor is most likely ours too."""
    is_open = isinstance(dtype, Unknown) and dtype is not vm.stand_ins.get(("tensor", "dtype"))
    return precision.ANY if is_open else precision_in(vm, dtype)


def _precision_of_data(vm: Recorder, data: Value) -> precision.Precision:
    """Python's own floats become float32. Any other number may be one of NumPy's."""
    if isinstance(data, Const):
        return precision.DEFAULT
    if isinstance(data, Seq):
        return precision.promoted(_precision_of_data(vm, one) for one in data.items if not isinstance(one, Seq))
    return precision_in(vm, data) or precision_in(vm, vm.stand_ins.get((data, "dtype"))) or precision.OF_ARRAYS


def _cast(name: str, vm: Recorder, tensor: Tensor, args: Args, keywords: Keywords) -> Value:
    return _converted(vm, tensor, name, precision.named(name) or precision.DEFAULT)


def _converted(vm: Recorder, tensor: Tensor, name: str, floating: precision.Precision) -> Value:
    wanted = _INTEGRAL.get(name)
    if wanted == tensor.dtype and (wanted or (floating == tensor.storage.precision and len(floating) == 1)):
        return tensor

    def copied() -> Value:
        result = graph.copy(vm, tensor, None if wanted else "ToCopyBackward0")
        result.dtype = wanted
        return graph.with_precision(vm, result, floating)

    if tensor.storage.precision == precision.OF_ARRAYS and not graph.node_of(vm, tensor):
        return copied()
    if tensor.dtype or name in ("double", "float64") or (wanted and graph.node_of(vm, tensor)):
        return copied()
    return vm.branch(vm.assume(costs.GUESS, guesses.SHARED_MEMORY), lambda: tensor, copied)


for _name in ("float", "half", "double", "bfloat16", "long", "int", "bool", "byte", "short", "char"):
    _register(_name, partial(_cast, _name))


@_method("to type type_as")
def _to(vm: Recorder, tensor: Tensor, args: Args, keywords: Keywords) -> Value:
    if any(constant(value) != "cpu" and not dtype_name(value) for value in (*args, *keywords.values())):
        restrictions.note_move(vm, tensor, copies=False)
    for value in (*args, keywords.get("dtype")):
        name = (value.dtype or "float") if isinstance(value, Tensor) else dtype_name(value)
        if name is None and tensor.dtype and value is not None and value is vm.stand_ins.get(("tensor", "dtype")):
            name = "float"  # a mask or index is cast to another tensor's dtype in order to compute with it
        floating = precision_in(vm, value)
        if name is not None or floating is not None:
            return _converted(vm, tensor, name or "", floating or precision.DEFAULT)
    if "dtype" in keywords and (floating := _chosen_precision(vm, keywords["dtype"])):
        graph.with_precision(vm, tensor, tensor.storage.precision | floating)
    return tensor


def _sizes(vm: Recorder, args: Args, keywords: Keywords, only_first: bool) -> Shape:
    first = args[0] if args else keywords.get("size")
    if isinstance(first, Unknown) and first.describes is not None:
        described: Tensor = first.describes
        return described.shape
    if first is None or "*" in keywords:
        return shapes.ANY
    if isinstance(first, Seq) or only_first or (len(args) == 1 and not isinstance(first, Const)):
        return shapes.literal(functions.plain(vm, first))
    return shapes.literal(functions.plain(vm, Seq(args)))


def _create(name: str, vm: Recorder, args: Args, keywords: Keywords) -> Value:
    if name in ("Tensor", "FloatTensor") and len(args) == 1 and isinstance(given := vm.likeliest(args[0]), Tensor):
        return graph.view(vm, given, "view_as", "AliasBackward0", given.shape, True)
    vm.observe(args[:1] if name in _FROM_DATA else [])
    shape, dtype = shapes.ANY, _INTEGRAL.get(name.removesuffix("Tensor").lower())
    floating = precision.named(name.removesuffix("Tensor").lower())
    if args and (name in ("tensor", "from_numpy") or name.endswith("_like")):
        floating = precision_in(vm, args[0]) if name.endswith("_like") else _precision_of_data(vm, args[0])
    if name.endswith("_like"):
        model = graph.tensors_in(vm, argument(args, keywords, 0, "input"))
        shape, dtype = functions.shape_of(vm, model), model[0][1].dtype if model else None
    elif name in _FROM_SIZES or (name.endswith("Tensor") and (len(args) > 1 or (args and isinstance(args[0], Const)))):
        shape = _sizes(vm, args, keywords, name.endswith("full"))
    elif name in ("arange", "randperm", "linspace", "logspace"):
        shape, dtype = (None,), "int64" if name in ("arange", "randperm") else None
    elif name == "randint":
        shape, dtype = _sizes(vm, args[-1:] if "size" not in keywords else [], keywords, True), "int64"
    elif name == "eye":
        shape = shapes.literal(functions.plain(vm, Seq([*args[:2], *args[:1]][:2])))
    elif args and isinstance(args[0], Const):
        shape = ()
    if "dtype" in keywords:
        dtype = _INTEGRAL.get(dtype_name(keywords["dtype"]) or "")
        floating = _chosen_precision(vm, keywords["dtype"])
    tensor = graph.with_precision(vm, graph.fresh(vm, shape, dtype=dtype), floating or precision.DEFAULT)
    if vm.guards.both(operators.truth(vm, keywords.get("requires_grad", FALSE)), vm.path):
        graph.make_leaf(tensor)
    return tensor


def creator(dotted: str) -> Native | None:
    name = dotted.removeprefix("cuda.")
    is_typed = name == "Tensor" or (name.endswith("Tensor") and dtype_name(External(name)) is not None)
    if is_typed or name in _FROM_SIZES or name in _FROM_DATA or name.endswith("_like"):
        return Native(partial(_create, name), name)
    return None


def _on_each(run: Callable[[Recorder, Tensor, Args, Keywords], Value], name: str) -> Implementation:
    def call(vm: Recorder, args: Args, keywords: Keywords) -> Value:
        def on(value: Value) -> Value:
            found = graph.tensors_in(vm, value) if isinstance(value, Tensor | Unknown) else []
            tensor = found[0][1] if found else graph.fresh(vm, shapes.ANY)
            if run is _to and not found:
                graph.with_precision(vm, tensor, _precision_of_data(vm, value))
            return run(vm, tensor, args[1:], keywords)

        return vm.spread(argument(args, keywords, 0, name), on)

    return call


def _variable(vm: Recorder, tensor: Tensor, args: Args, keywords: Keywords) -> Value:
    result = graph.view(vm, tensor, "detach", None, tensor.shape, True)
    set_attribute(vm, result, "requires_grad", argument(args, keywords, 0, "requires_grad", FALSE))
    return result


def _parameter(vm: Recorder, tensor: Tensor, args: Args, keywords: Keywords) -> Value:
    result = graph.with_precision(vm, graph.leaf(vm, tensor.shape), tensor.storage.precision)
    if not operators.truth(vm, argument(args, keywords, 0, "requires_grad", TRUE)):
        result.requires_grad = NEVER
    return result


native("torch.autograd.Variable torch.autograd.variable.Variable")(_on_each(_variable, "data"))
native("torch.as_tensor")(_on_each(_to, "data"))
native("torch.nn.Parameter torch.nn.parameter.Parameter")(_on_each(_parameter, "data"))


@native("intrinsic.parameter")
def _new_parameter(vm: Recorder, args: Args, keywords: Keywords) -> Value:
    if not args:
        return graph.leaf(vm, shapes.ANY)
    lengths = zip(args, shapes.literal(functions.plain(vm, Seq(args))), strict=False)
    return graph.leaf(vm, tuple(shapes.Fixed(n) if n and getattr(arg, "doubt", 1) == 0 else n for arg, n in lengths))


@native("intrinsic.buffer")
def _as_buffer(vm: Recorder, args: Args, keywords: Keywords) -> Value:
    for _, tensor in graph.tensors_in(vm, args[0]):
        tensor.storage.role = "buffer"
    return args[0]


@native("intrinsic.shaped")
def _shaped(vm: Recorder, args: Args, keywords: Keywords) -> Value:
    """Tell a result's shape; `...` first stands for any leading dimensions."""
    is_open = isinstance(args[1], Const) and args[1].value is ...
    dims = shapes.literal(functions.plain(vm, Seq(args[1 + is_open :])))
    for _, tensor in graph.tensors_in(vm, args[0]):
        tensor.shape = (*shapes.ANY, *dims) if is_open else dims
    return args[0]


def _initialise(vm: Recorder, args: Args, keywords: Keywords) -> Value:
    """`torch.nn.init.*`"""
    target = argument(args, keywords, 0, "tensor")
    for guard, option in vm.options(target):
        writes.note_target(vm, option)
        if isinstance(option, Tensor) and (option.storage.saves or not option.storage.is_state):
            writes.note_attempt(vm, writes.bump(vm, option, "fill_", "method", guard), False, False, [], option)
    return target


@native("intrinsic.unseen")
def _unseen(vm: Recorder, args: Args, keywords: Keywords) -> Value:
    return vm.call_unseen(External("torch.unseen"), args, keywords)


@native("intrinsic.each")
def _each(vm: Recorder, args: Args, keywords: Keywords) -> Value:
    """A size for each of so many dimensions, from one size or several."""
    given = vm.likeliest(args[0])
    return given if isinstance(given, Seq) and given.exact else Seq([args[0]] * (integer(args[1]) or 1), "tuple")


@native("torch.is_tensor")
def _is_tensor(vm: Recorder, args: Args, keywords: Keywords) -> Value:
    return vm.boolean(types.is_instance(vm, argument(args, keywords, 0), External("torch.Tensor")))


def torch_function(vm: Recorder, dotted: str) -> Value | None:
    """What `torch.<dotted>` is, if it is an op."""
    if dotted.startswith("nn.init.") and not dotted.endswith(("gain", "fan_out", "fan")):
        return Native(_initialise)
    for namespace in _NAMESPACES:
        dotted = dotted.removeprefix(namespace)
    if graph.op_named(vm, dotted):
        return functions.op_function(dotted)
    if dotted.startswith("_foreach_") and graph.op_named(vm, each := dotted.removeprefix("_foreach_")):
        return Native(partial(functions.call_on_each, each), dotted)
    return creator(dotted)
