"""Measures what an op saves, aliases and writes on the torch that is running.

`python -m bot.replay.probe` prints every measurement as JSON. It needs only torch and Python 3.8, so that it
can run beside old releases.
"""

from __future__ import annotations

import json
import sys
import warnings
from typing import TYPE_CHECKING, Any

import torch

from bot.replay.samples import SAMPLES, Sample

if TYPE_CHECKING:
    from collections.abc import Callable, Collection

    # For one run: each saved tensor's name, and the shape it was saved in if that was through a view.
    Saved = dict[str, tuple[int, ...] | None]
    Finder = Callable[[Sample, Collection[str]], Saved]

ERROR_TEXT = "modified by an inplace operation"


class Run:
    """One call of a sample, in which the named operands require grad."""

    def __init__(self, sample: Sample, needs_grad: Collection[str] = ()) -> None:
        self.leaves = {
            name: [tensor.requires_grad_(name in needs_grad) for tensor in tensors]
            for name, tensors in sample.tensors().items()
        }
        # Leaves cannot be written in place, so the op gets clones.
        self.tensors = {name: [leaf.clone() for leaf in leaves] for name, leaves in self.leaves.items()}
        self.first = next(iter(self.tensors.values()))[0]
        version, self.first_shape, node = self.first._version, self.first.shape, self.first.grad_fn
        returned = sample.call(self.tensors)
        self.count = 1 if isinstance(returned, torch.Tensor) else len(returned)
        self.result = sample.main_item(returned)
        # Backward starts from a copy: a write would give the result itself a new grad_fn, if it is a view.
        self._root = self.result.clone()
        self.wrote = self.first._version > version
        self.untracked = self.wrote and self.first.grad_fn is node  # as torch.nn.init writes
        self.aliases = not self.wrote and _storage(self.result) == _storage(self.first)
        # One tensor gets one name: a view's or a write's result is its first operand.
        self.targets = dict(self.tensors)
        if self.wrote:
            del self.targets[next(iter(self.tensors))]
        if not self.aliases:
            self.targets["result"] = [self.result]

    def backward(self) -> None:
        self._root.backward(torch.ones_like(self._root))  # type: ignore[no-untyped-call]


def _storage(tensor: torch.Tensor) -> int:
    if tensor.is_sparse:
        return id(tensor)
    return tensor.data_ptr() - int(tensor.storage_offset()) * tensor.element_size()


def overwrite(tensor: torch.Tensor) -> None:
    """Moves the version counter and leaves the values and the graph alone."""
    with torch.no_grad():
        tensor.copy_(tensor.clone())


def saved_by_hooks(sample: Sample, needs_grad: Collection[str]) -> Saved:
    """Records what autograd packs, then sees whose counter each packed tensor shares. Needs torch 1.10."""
    packed: list[torch.Tensor] = []

    def pack(tensor: torch.Tensor) -> torch.Tensor:
        packed.append(tensor)
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(pack, lambda tensor: tensor):
        run = Run(sample, needs_grad)
    saved: Saved = {}
    for name, tensors in run.targets.items():
        for tensor in tensors:
            versions = [candidate._version for candidate in packed]
            overwrite(tensor)
            sharing = [candidate for at, candidate in enumerate(packed) if candidate._version > versions[at]]
            if sharing and name not in saved:
                # Backward unpacks the latest save first, so that is the one an error describes.
                latest = sharing[-1]
                saved[name] = tuple(latest.shape) if latest._base is not None and latest is not tensor else None
    return saved


def saved_by_writing(sample: Sample, needs_grad: Collection[str]) -> Saved:
    """Writes each tensor in turn and runs backward, which works on every release."""
    saved: Saved = {}
    for name, tensors in Run(sample, needs_grad).targets.items():
        for position in range(len(tensors)):
            run = Run(sample, needs_grad)
            overwrite(run.targets[name][position])
            try:
                run.backward()
            except RuntimeError as error:
                if ERROR_TEXT in str(error):
                    saved[name] = _view_shape(str(error))
                    break
                # Naming a saved item of unbind() raises this before the version error can be worded.
                if "is a view and its base" in str(error):
                    saved[name] = ()
                    break
    return saved


def _view_shape(message: str) -> tuple[int, ...] | None:
    """A probe's operands are clones, so an error that names any other node describes a view of one."""
    if " which is output " not in message or " of Clone" in message:
        return None
    return tuple(json.loads("[" + message.split("[")[2].split("]")[0] + "]"))


def _passes_gradient(sample: Sample, operand: str) -> bool:
    try:
        run = Run(sample, [operand])
        if not run.result.requires_grad or run.untracked:
            return False
        run.backward()
    except RuntimeError as error:  # an integer operand, or one that has no derivative
        return ERROR_TEXT in str(error)
    return any(leaf.grad is not None for leaf in run.leaves[operand])


def _views_made(sample: Sample, differentiable: Collection[str], find_saved: Finder) -> dict[str, str]:
    views = {}
    for name, shape in find_saved(sample, differentiable).items():
        if shape is not None and name in differentiable:
            own = sample.operands[name].shapes
            # Attention's output projection is square, so its shape cannot show the transpose.
            turned = len(shape) == 2 and shape[::-1] in own and (shape not in own or name == "weight")
            views[name] = "transposed" if turned else "view"
    return views


def _result_kind(sample: Sample, run: Run) -> str:
    if run.wrote:
        return "inplace"
    if not run.aliases:
        return "fresh"
    return "view-or-copy" if sample.copying and not Run(sample.having(sample.copying)).aliases else "view"


def _node(sample: Sample, differentiable: Collection[str]) -> str | None:
    if not differentiable:
        return None
    run = Run(sample, differentiable)
    if run.result is run.first and sample.copying:
        run = Run(sample.having(sample.copying), differentiable)
    assert run.result.grad_fn is not None
    name = run.result.grad_fn.name()
    return name + "0" if name.endswith("Backward") else name


def _check_shape(sample: Sample, run: Run) -> None:
    shapes = [tensors[0].shape for tensors in run.leaves.values()]
    expected = {
        "same": run.first_shape,
        "broadcast": max(shapes, key=len),
        "reduce": run.first_shape[:1] if "dim" in sample.arguments else (),
    }.get(sample.shape, run.result.shape)
    if tuple(run.result.shape) != tuple(expected):
        raise ValueError(f"{sample.name} is declared {sample.shape!r} but returned {list(run.result.shape)}")


def measure(sample: Sample, find_saved: Finder) -> dict[str, Any]:
    """The sample's row of the table."""
    plain = Run(sample)
    _check_shape(sample, plain)
    differentiable = [name for name in sample.operands if _passes_gradient(sample, name)]
    saves: dict[str, list[str]] = {}
    for operand in differentiable:
        for name in find_saved(sample, [operand]):
            saves.setdefault(name, []).append(operand)
    saved_as = _views_made(sample, differentiable, find_saved) if saves else {}
    if sample.higher_rank:
        batched = sample.having(sample.higher_rank)
        for name in _views_made(batched, differentiable, find_saved):
            saved_as.setdefault(name, "flattened")
    fixed = plain.result.dtype in (torch.bool, torch.int64)
    fixed = fixed and (plain.first.is_floating_point() or sample.name in ("one_hot", "bincount"))
    return {
        "params": list(sample.params),
        "operands": list(sample.operands),
        "differentiable": differentiable,
        "saves": dict(sorted(saves.items())),
        "saved_as": dict(sorted(saved_as.items())),
        "node": _node(sample, differentiable),
        "result": _result_kind(sample, plain),
        "returns": 0 if sample.sequence else plain.count,
        "shape": sample.shape,
        "dtype": str(plain.result.dtype)[len("torch.") :] if fixed else None,
    }


def node_names() -> list[str]:
    """Every built-in node, as this release spells its class."""
    # Releases before 1.10 create these classes without exporting them.
    classes = (node for node in object.__subclasses__() if node.__module__ == "builtins")
    return sorted(node.__name__ for node in classes if "Backward" in node.__name__)


def main() -> None:
    warnings.simplefilter("ignore")
    rows, failed = {}, {}
    for name, sample in SAMPLES.items():
        try:
            rows[name] = measure(sample, saved_by_writing)
        except Exception as error:  # this release lacks the op or the overload
            failed[name] = str(error).partition("\n")[0]
    json.dump({"torch": str(torch.__version__), "ops": rows, "failed": failed, "nodes": node_names()}, sys.stdout)


if __name__ == "__main__":
    main()
