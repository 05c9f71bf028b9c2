"""Applies the ops of the op table, whether they are called as functions, methods or operators."""

from __future__ import annotations

import ast
from functools import partial
from typing import Any, Final

from bot.autograd import graph, guesses, precision, shapes, writes
from bot.autograd.events import Form, Tensor
from bot.autograd.graph import Operand, Operands
from bot.autograd.ops import Op
from bot.autograd.recorder import Recorder
from bot.autograd.shapes import Shape
from bot.engine import containers, costs, operators
from bot.engine.guards import ALWAYS
from bot.engine.natives import argument
from bot.engine.sites import Site
from bot.engine.values import TRUE, Args, Choice, Const, Keywords, Native, Seq, Unknown, Value, constant, integer

_TAKE_SIZES: Final = frozenset({"view", "reshape", "permute", "repeat", "expand"})
_KEEP_STRIDES: Final = frozenset(
    {"view", "view_as", "reshape", "reshape_as", "flatten", "unflatten", "squeeze", "unsqueeze", "detach", "ravel"}
)
_MAY_BE_NUMBERS: Final = frozenset({"other", "exponent", "min", "max", "value", "values", "src", "weight"})
_REDUCES_TO_SCALAR: Final = ("_loss", "cross_entropy", "cross_entropy_with_logits", "kl_div")


def op_function(name: str) -> Native:
    return Native(partial(_call_named, name), name)


def _call_named(name: str, vm: Recorder, args: Args, keywords: Keywords) -> Value:
    return call_op(vm, name, args, keywords)


def is_op_function(value: Value) -> bool:
    return isinstance(value, Native) and getattr(value.run, "func", None) is _call_named


def call_on_each(name: str, vm: Recorder, args: Args, keywords: Keywords) -> Value:
    columns = [containers.present(vm, arg) if isinstance(arg, Seq) else None for arg in args]
    rows = (
        [column[min(at, len(column) - 1)] if column else arg for arg, column in zip(args, columns, strict=True)]
        for at in range(len(columns[0] or ()))
    )
    return Seq([call_op(vm, name, row, dict(keywords)) for row in rows])


def _is_number(value: Value) -> bool:
    return isinstance(value, Const) or (isinstance(value, Unknown) and value.plain)


def _variant(vm: Recorder, name: str, args: Args, keywords: Keywords) -> Op | None:
    second = args[1] if len(args) > 1 else keywords.get("other") or keywords.get("exponent")
    suffix = ""
    if name in ("max", "min", "median"):
        is_other = second is not None and not _is_number(vm.likeliest(second))
        suffix = ".other" if is_other else ".dim" if second or "dim" in keywords or "axis" in keywords else ""
    elif name in ("pad", "interpolate", "upsample"):
        suffix = f".{constant(vm.likeliest(argument(args, keywords, 2 if name == 'pad' else 3, 'mode')))}"
        return graph.op_named(vm, name.replace("upsample", "interpolate") + suffix) or graph.op_named(vm, name)
    elif name == "ctc_loss" and not constant(argument(args, keywords, 6, "zero_infinity", Const(False)), True):
        suffix = f".{constant(vm.likeliest(argument(args, keywords, 5, 'reduction')))}"
    elif name.startswith("adaptive_avg_pool"):
        size = plain(vm, argument(args, keywords, 1, "output_size"))
        suffix = ".global" if size in (1, (1,), (1, 1), (1, 1, 1)) else ""
    elif second is not None and args and _is_number(args[0]):
        suffix = ".rscalar"
    elif second is not None and (_is_number(second) or (name == "pow" and not operators.is_foreign(vm, second))):
        suffix = ".scalar"
    return (suffix and graph.op_named(vm, name + suffix)) or graph.op_named(vm, name)


def call_op(
    vm: Recorder, name: str, args: Args, keywords: Keywords, form: Form = "method", is_operator: bool = False
) -> Value:
    op = _variant(vm, name, args, keywords)
    if op is None:
        return vm.call_unseen(Unknown(), args, keywords)
    if (name in _TAKE_SIZES or name == "einsum") and len(args) > 1:
        is_packed = len(args) == 2 and not _is_number(args[1]) and name != "einsum"
        is_packed |= len(args) == 2 and isinstance(args[1], Seq)
        is_packed |= isinstance(args[1], Unknown) and args[1].describes is not None
        args = [args[0], args[1] if is_packed else Seq(args[1:], "tuple", "*" not in keywords)]
    given = dict(zip(op.params, args, strict=False)) | keywords
    if "dropout" in name and "p" in op.params:
        is_random = operators.truth(vm, given.get("training") or given.get("train") or Const("alpha" not in name))
        has_rate = operators.compare(vm, ast.Gt(), given.get("p", TRUE), Const(0))
        run = partial(_by_flag, vm, op, given, args, form, is_operator)
        return vm.branch(vm.guards.both(is_random, has_rate), run, lambda: given.get("input") or Unknown())
    return _by_flag(vm, op, given, args, form, is_operator)


def _by_flag(vm: Recorder, op: Op, given: Keywords, args: Args, form: Form, is_operator: bool) -> Value:
    flag = given.get("inplace")
    in_place = graph.op_named(vm, op.name + "_") if flag else None
    if flag is None or in_place is None:
        return _apply(vm, op, given, args, form, is_operator)

    def run(option: Value) -> Value:
        is_on = vm.presumed(option, False, costs.GUESS) if isinstance(option, Unknown) else operators.truth(vm, option)
        literal = option.site if isinstance(option, Const) else None
        return vm.branch(
            is_on,
            lambda: _apply(vm, in_place, given, args, "flag", False, literal),
            lambda: _apply(vm, op, given, args, form, False),
        )

    return vm.spread(flag, run)


def _apply(
    vm: Recorder, op: Op, given: Keywords, args: Args, form: Form, is_operator: bool, flag: Site | None = None
) -> Value:
    operands: Operands = {}
    for name in op.operands:
        value = given.get(name)
        if value is not None and type(value) is not Const:
            operands[name] = graph.tensors_in(vm, value, not is_operator and name not in _MAY_BE_NUMBERS)
    first = operands.get(op.operands[0]) if op.operands else None
    if op.result == "fresh":
        recording, vm.recording = vm.recording, vm.recording and not isinstance(given.get("out"), Tensor | Unknown)
        result = _compute(vm, op, operands, given, args)  # autograd records nothing that has `out=`
        vm.recording = recording
        if "out" in given:
            writes.note_target(vm, vm.likeliest(given["out"]))
        return _write_out(vm, given["out"], result) if isinstance(given.get("out"), Tensor) else result
    if not first:
        return Unknown()

    def on(tensor: Value) -> Value:
        assert isinstance(tensor, Tensor)
        shape = _shape(vm, op, operands | {op.operands[0]: [(ALWAYS, tensor)]}, given, args)
        if op.result == "inplace":
            changed = shape if op.shape == "other" and op.name[:-1] in shapes.RULES else None
            return writes.write_in_place(vm, op, tensor, operands, form, flag, changed)
        return _alias(vm, op, tensor, shape, given)

    return on(first[0][1]) if len(first) == 1 else vm.spread(Choice([*first]), on)


def _write_out(vm: Recorder, out: Value, result: Value) -> Value:
    return call_op(vm, "copy_", [out, result], {})


def _compute(vm: Recorder, op: Op, operands: Operands, given: Keywords, args: Args) -> Value:
    node, needs_grad = graph.record(vm, op, operands)
    shape = _shape(vm, op, operands, given, args)
    result = graph.fresh(vm, shape, node, op.dtype or _dtype(op, operands, node is not None))
    if vm.trace.has_other_precision:
        result.storage.precision = _precision(op, operands)
    if node is not None:
        graph.save_operands(vm, node, op, {"result": [(ALWAYS, result)]}, needs_grad)
    if op.returns <= 1:
        return result
    is_index = op.name.partition(".")[0] in ("max", "min", "median", "sort", "topk", "kthvalue", "mode", "cummax")
    rest = [graph.fresh(vm, shape, None, "int64") if is_index else Unknown(source=node) for _ in range(op.returns - 1)]
    if is_index and node is not None and isinstance(rest[0], Tensor):
        graph.save(vm, node, op.name, "indices", rest[0])
    return Seq([result, *rest], "tuple", fields=("values", "indices") if is_index else ())


def _dtype(op: Op, operands: Operands, is_differentiable: bool) -> str | None:
    """A floating tensor has None here, and a `precision`."""
    if is_differentiable or op.name.startswith(("div", "true_div")):
        return None
    dtypes = {tensor.dtype for name in operands if name in op.differentiable for _, tensor in operands[name]}
    return dtypes.pop() if len(dtypes) == 1 else None


def _precision(op: Op, operands: Operands) -> precision.Precision:
    """A scalar does not promote a tensor that has dimensions, and a layer computes in the dtype of its weights."""
    groups = [[tensor for _, tensor in found if tensor.dtype is None] for found in operands.values()]
    # What may as well be a number says nothing.
    groups = [group for group in groups if any(one.storage.role not in ("data", "argument") for one in group)]
    weights = [group for group in groups if op.shape != "broadcast" and group[0].storage.role == "parameter"]
    deciding = weights or [group for group in groups if any(one.shape != () for one in group)] or groups
    return precision.promoted(frozenset().union(*(one.storage.precision for one in group)) for group in deciding)


def _alias(vm: Recorder, op: Op, base: Tensor, shape: Shape, given: Keywords) -> Value:
    if op.returns == 0:
        return _pieces(vm, op, base, given)
    if op.result == "view" or base.contiguous:
        if op.name == "contiguous" or (op.name == "flatten" and shape == base.shape and shapes.rank(shape)):
            return base
        return graph.view(vm, base, op.name, op.node, shape, op.name in _KEEP_STRIDES)

    def copied() -> Value:
        result = graph.copy(vm, base, op.node)
        result.shape = shape
        return result

    def shared() -> Value:
        result = graph.view(vm, base, op.name, op.node, shape, True)
        result.contiguous = True
        return result

    # Strides happen to allow it when a dimension is 1, or when a slice is only regrouped.
    return vm.branch(vm.assume(costs.GUESS, guesses.SHARED_MEMORY), shared, copied)


def _pieces(vm: Recorder, op: Op, base: Tensor, given: Keywords) -> Value:
    dim = plain(vm, given.get("dim", Const(0)))
    length = shapes.dimension(base.shape, dim)
    amount = given.get(op.params[1]) if len(op.params) > 1 else None
    count = integer(amount)
    sizes: list[int | None] | None = None
    if op.name == "unbind":
        sizes = [None] * length if length and length <= 16 else None
    elif isinstance(amount, Seq) and amount.exact and op.name.startswith("split"):
        sizes = [integer(item) for item in amount.items]
    elif count and 0 < count <= 64 and not op.name.startswith("split"):
        sizes = [length // count if length and length % count == 0 else None] * count
    elif count and count > 0 and length and length % count == 0 and length // count <= 16:
        sizes = [count] * (length // count)
    views: list[Value] = []
    for size in sizes or [None, None]:
        shape = (
            shapes.reduced(base.shape, dim, False) if op.name == "unbind" else shapes.replaced(base.shape, dim, size)
        )
        views.append(graph.view(vm, base, op.name, op.node, shape, dim == 0))
    return Seq(views, "tuple", sizes is not None, vm.path)


def plain(vm: Recorder, value: Value) -> Any:
    """A Python value for the shape rules."""
    if type(value) is Const:
        return value.value
    if isinstance(value, Choice):
        priced = sorted(vm.guards.cost(vm.guards.both(guard, vm.path)) for guard, _ in value.options)
        if len(priced) > 1 and priced[1] - priced[0] < 0.1:
            return shapes.UNSET
        value = vm.likeliest(value)
    if isinstance(value, Const):
        return value.value
    if isinstance(value, Seq) and value.exact:
        return tuple(
            shapes.UNSET if isinstance(item, Seq) else plain(vm, item) for item in containers.present(vm, value)
        )
    return shapes.UNSET


def shape_of(vm: Recorder, operand: Operand) -> Shape:
    """The shape under the likeliest assumptions."""
    if len(operand) <= 1:
        return operand[0][1].shape if operand else shapes.ANY
    priced = [(vm.guards.cost(vm.guards.both(guard, vm.path)), tensor.shape) for guard, tensor in operand]
    cheapest = min(cost for cost, _ in priced)
    return shapes.common([shape for cost, shape in priced if cost < cheapest + 0.1])


def _shape(vm: Recorder, op: Op, operands: Operands, given: Keywords, args: Args) -> Shape:
    if op.shape == "same":
        return shape_of(vm, operands.get(op.operands[0], [])) if op.operands else shapes.ANY
    if op.shape == "broadcast":
        # An operand that is only perhaps a tensor is more likely a number.
        known = [found for found in operands.values() if any(t.shape != shapes.ANY or t.node for _, t in found)]
        return shapes.broadcast([shape_of(vm, found) for found in known] or [shapes.ANY])
    parts = [shape_of(vm, operands.get(name, [])) for name in op.operands if name in operands or name == op.operands[0]]
    arguments = {name: plain(vm, value) for name, value in given.items() if name not in operands}
    if op.shape == "reduce":
        dim = arguments.get("dim", arguments.get("axis"))
        return shapes.reduced(parts[0], dim, arguments.get("keepdim", arguments.get("keepdims")))
    rule = shapes.RULES.get(op.name.removesuffix("_")) or shapes.RULES.get(op.name.partition(".")[0])
    if rule is None:
        is_scalar = op.name.endswith(_REDUCES_TO_SCALAR) and arguments.get("reduction", "mean") in ("mean", "sum")
        return () if is_scalar and "reduce" not in arguments else shapes.ANY
    arguments |= {str(at): plain(vm, value) for at, value in enumerate(args[:3]) if type(value) is Const}
    if op.name in _TAKE_SIZES and len(op.params) > 1:
        arguments["*"] = arguments.get(op.params[1])
    if isinstance(group := given.get(op.operands[0]), Seq):
        items = containers.present(vm, group)
        parts = [shape_of(vm, graph.tensors_in(vm, item)) for item in items] or [shapes.ANY]
        arguments["#"] = len(items) if group.exact else None
    elif op.name.endswith("_as") and len(args) > 1:
        parts = [parts[0], shape_of(vm, graph.tensors_in(vm, args[1]))]
    return rule(parts[0], arguments, parts[1:])
