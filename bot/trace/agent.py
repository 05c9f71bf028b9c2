"""Names the lines behind PyTorch's "modified by an inplace operation" error, as your program runs.

It does the same for a second backward, a write to a leaf, a restricted view or overlapping memory, and an inference
tensor.

This file stands alone, under any name. It needs Python 3.6 or later, and torch.

    python agent.py train.py ARGS...
    python agent.py -m package.train ARGS...
    python agent.py -- torchrun --nproc_per_node=2 train.py

In a notebook:

    import agent
    with agent.trace():
        train()

It only watches. Each write is noted with the storage it hit, and each autograd node with the call that made it.
Torch's own check stays in place, and the notes are read only after it has raised.
"""

import sys

if __name__ == "__main__" and not (sys.flags.isolated or getattr(sys.flags, "safe_path", False)):
    del sys.path[0]  # neither this file's name nor its neighbours may shadow the modules below

import ast
import contextlib
import functools
import gc
import glob
import importlib
import itertools
import json
import linecache
import os
import re
import signal
import subprocess
import tempfile
import threading
import traceback
from collections import deque
from types import FrameType, FunctionType
from typing import Any, Callable, Dict, Iterable, Iterator, List, NamedTuple, Optional, Sequence, Set, Tuple
from urllib import parse

__all__ = ["trace"]

HEADER = "inplace-doctor trace v1"
FOOTER = "end of trace"
MECHANISMS = ("auto", "calls", "lines")

_MECHANISM_VARIABLE = "INPLACE_DOCTOR_MECHANISM"
_TAG = "inplace_doctor_call"
_MAX_FAULTS = 10
_MAX_STACK = 200
_MAX_SITES_PER_STORAGE = 256
_BLOCK_FRAMES = 8
_BLOCK_WRITES = 10
_MAX_RIVALS = 3  # lines listed where the notes cannot tell which it was
_MAX_PARAMETERS = 8192
_WALKED_PASSES = 8  # of each call of backward; walking the graph at every step would slow it
_FREED_BY = "inplace_doctor_freed_by"
_SEEN = "_inplace_doctor_seen"

_ERROR = "modified by an inplace operation"
OVERWRITTEN_SAVE = "overwritten-save"
SECOND_BACKWARD = "second-backward"
# For each of the other errors: torch's words for it, and ours.
_NEIGHBOURS = {
    SECOND_BACKWARD: (
        "backward through the graph (a )?second time",
        "backward() needed a graph that an earlier backward pass had freed.",
    ),
    "leaf-write": (
        "leaf Variable that requires grad (is being|has been) used in an in-place|leaf variable has been moved",
        "a leaf that requires grad was written in place.",
    ),
    "view-write": (
        "(is a view|view was created in .* mode) and (is being|its base .* has been) modified inplace",
        "a view that autograd restricts, or its base, was written in place.",
    ),
    "inference-tensor": (
        "inference tensor outside InferenceMode|Inference tensors (cannot be saved|do not track)",
        "a tensor from inference mode was used outside that mode.",
    ),
    "overlapping-write": (
        "written-to tensor refers? to a single memory location",
        "a write went to memory that overlaps.",
    ),
}
_SPLITS = {"chunk", "split", "split_with_sizes", "unbind", "tensor_split", "hsplit", "vsplit", "dsplit"}
_EXPANDS = {"expand", "expand_as", "broadcast_to", "broadcast_tensors", "meshgrid", "as_strided"}
_MAKE_LEAVES = {"requires_grad_", "__set__"}
_MAKERS = _SPLITS | _EXPANDS | _MAKE_LEAVES
_DETAILS = re.compile(r"\[\S+ \[([\d, ]*)\]\](?:, which is output \d+ of (\S+),)? is at version (\d+); \D+(\d+)")
_LIBRARY = re.compile(r".*/(?:site|dist)-packages/")
_IMPORTS_TORCH = re.compile(r"\s*(?:import|from)\s+torch\b")
_CELL = re.compile(r"^<ipython-|ipykernel_\d+")
_STDLIB = os.path.dirname(os.__file__) + os.sep
_THIS_FILE = sys._getframe().f_code.co_filename

torch: Any = None  # bound late: programs set variables such as OMP_NUM_THREADS before they import it

Frame = Tuple[str, int, str]  # file, line, function
Stack = Tuple[Frame, ...]


class Package(NamedTuple):
    name: str  # of the distribution
    version: str
    folder: str  # the one that it is imported from, such as site-packages


class Site(NamedTuple):
    op: str
    stack: Stack  # outermost first, without the frames of torch, of the standard library and of runners
    package: Optional[Package] = None  # the installed one that the innermost frame is in


class Fault(NamedTuple):
    message: str
    torch: str
    backward: Stack  # of the failing call, which for some errors is no backward
    saved: Optional[Site]
    writes: Tuple[Site, ...]
    notes: Tuple[str, ...]
    error: str = OVERWRITTEN_SAVE
    marks: Tuple[Tuple[str, Site], ...] = ()  # for the other errors, in place of `saved` and `writes`: verb and place


# ---- Recording ----


_tick = functools.partial(next, itertools.count(1))


class _Call(NamedTuple):
    time: int
    op: str
    stack: Stack  # innermost first, every frame
    first_node: int  # the sequence number of the first autograd node that it can have made


class _Write(NamedTuple):
    call: _Call
    version: int  # after the write
    shape: Tuple[int, ...]


class _History:
    """The last write to one storage from each place. Those that passed a saved version overwrote what was saved."""

    __slots__ = ("reference", "shape", "unseen_until", "version", "writes")

    def __init__(self, reference: Any, shape: Tuple[int, ...]) -> None:
        self.shape = shape  # of the whole tensor, even if a view was written
        self.reference = reference  # weak: frees the data, yet keeps the address from being used again
        self.writes: Dict[Stack, _Write] = {}
        self.version = 0
        self.unseen_until = 0


def _stack(frame: Optional[FrameType], line: int = 0) -> Stack:
    frames: List[Frame] = []
    while frame is not None and len(frames) < _MAX_STACK:
        code = frame.f_code
        frames.append((code.co_filename, line or frame.f_lineno or 0, code.co_name))
        frame, line = frame.f_back, 0
    return tuple(frames)


def _storage(tensor: Any) -> Any:
    return tensor.untyped_storage() if hasattr(tensor, "untyped_storage") else tensor.storage()


def _versions(tensors: Iterable[Any]) -> List[Tuple[Any, int]]:
    versions = []
    for tensor in tensors:
        try:
            versions.append((tensor, tensor._version))
        except RuntimeError:  # inference tensors have no counter
            continue
    return versions


def _untagged_nodes(tensors: Iterable[Any]) -> List[Any]:
    nodes = []
    for tensor in tensors:
        # Asking a view for its grad_fn can rebuild the node, which reorders backward. Views save nothing anyway.
        base = tensor._base
        node = (tensor if base is None else base).grad_fn
        if node is not None and _TAG not in node.metadata:
            nodes.append(node)
    return nodes


class _Log:
    """Calls live in their nodes' metadata and writes as long as their storage, so memory does not grow with time."""

    def __init__(self) -> None:
        self.histories: Dict[int, _History] = {}
        self._prune_at = 0
        self._weak_reference = importlib.import_module("torch.multiprocessing.reductions").StorageWeakRef

    def note(self, call: _Call, nodes: List[Any], written: List[Tuple[Any, int]], since: Optional[int] = None) -> None:
        """Notes what a call made and overwrote. With `since`, not what a callee has noted after that time."""
        for node in nodes:
            node.metadata[_TAG] = call
        for tensor, before in written:
            self._wrote(tensor, before, call, since)

    def _wrote(self, tensor: Any, before: int, call: _Call, since: Optional[int]) -> None:
        try:
            storage = _storage(tensor)
        except RuntimeError:  # sparse tensors and functorch's wrappers
            return
        history = self.histories.get(storage._cdata)
        if history is None:
            self._prune()
            whole = tensor if tensor._base is None else tensor._base
            history = self.histories[storage._cdata] = _History(self._weak_reference(storage), whole.shape)
        version, writes = tensor._version, history.writes
        if since is not None and any(w.call.time > since and w.version >= version for w in list(writes.values())):
            return
        if before > history.version:
            history.unseen_until = before
        history.version = max(history.version, version)
        writes.pop(call.stack, None)
        writes[call.stack] = _Write(call, version, tensor.shape)
        if len(writes) > _MAX_SITES_PER_STORAGE:
            history.unseen_until = max(history.unseen_until, writes.pop(next(iter(writes))).version)

    def _prune(self) -> None:
        if len(self.histories) >= self._prune_at:
            for address, history in list(self.histories.items()):
                if history.reference.expired():
                    self.histories.pop(address, None)
            self._prune_at = 2 * len(self.histories) + 64


class _Origins:
    """Where the tensors were made that torch may refuse to write or save. Holds none, not even weakly."""

    def __init__(self) -> None:
        # By storage: a weak reference, and for each error and place the last call, with its results' ids.
        self.storages: Dict[int, Tuple[Any, Dict[Tuple[str, Stack], Tuple[_Call, Set[int]]]]] = {}
        self.parameters: Dict[int, _Call] = {}  # by id, since a move to a device replaces their storage
        self._prune_at = 0
        self._weak_reference = importlib.import_module("torch.multiprocessing.reductions").StorageWeakRef

    def note_parameter(self, parameter: Any, call: _Call) -> None:
        self.parameters.pop(id(parameter), None)
        if len(self.parameters) < _MAX_PARAMETERS:
            self.parameters[id(parameter)] = call

    def note(self, error: str, tensors: List[Any], call: _Call, since: int = sys.maxsize) -> None:
        """With `since`, not what a callee has noted after that time."""
        groups: Dict[int, List[Any]] = {}
        for tensor in tensors[:_ALL]:
            groups.setdefault(id(tensor if tensor._base is None else tensor._base), []).append(tensor)
        for group in groups.values():
            try:
                storage = _storage(group[0])
            except RuntimeError:  # sparse tensors and functorch's wrappers
                continue
            if storage._cdata not in self.storages:
                self._prune()
                self.storages[storage._cdata] = self._weak_reference(storage), {}
            made, ids = self.storages[storage._cdata][1], set(map(id, group))
            for (kind, _), (earlier, known) in list(made.items()):
                if kind == error and (error == "inference-tensor" or earlier.time > since):
                    ids = set() if error == "inference-tensor" else ids - known
            if ids:
                made.pop((error, call.stack), None)
                made[error, call.stack] = call, ids
                if len(made) > _FEW:
                    del made[next(iter(made))]

    def _prune(self) -> None:
        if len(self.storages) >= self._prune_at:
            for address, (reference, _) in list(self.storages.items()):
                if reference.expired():
                    self.storages.pop(address, None)
            self._prune_at = 2 * len(self.storages) + 64

    def of(self, error: str, tensor: Any) -> List[_Call]:
        """The call that made it, or else those that made such tensors on its storage."""
        if error == "leaf-write":
            tensor = tensor if tensor._base is None or not tensor._base.requires_grad else tensor._base
            if isinstance(tensor, torch.nn.Parameter):
                return [self.parameters[id(tensor)]] if id(tensor) in self.parameters else []
        made = self.storages.get(_storage(tensor)._cdata, (None, {}))[1]
        fitting = [value for (kind, _), value in reversed(list(made.items())) if kind == error]
        return [call for call, ids in fitting if id(tensor) in ids][:1] or [call for call, _ in fitting]


def _may_raise(tensor: Any, splits: bool) -> Optional[str]:
    """The error that a tensor is open to, as it comes out of a call."""
    if getattr(tensor, "is_inference", bool)():
        return "inference-tensor"
    base = tensor._base
    if base is None or not base.requires_grad:
        if base is not None and _repeats_elements(tensor):
            return "overlapping-write"
        is_leaf = tensor.requires_grad and (base is not None or tensor.is_leaf)
        return "leaf-write" if is_leaf and not isinstance(tensor, torch.nn.Parameter) else None
    if _repeats_elements(tensor):
        return "overlapping-write"
    return "view-write" if splits or not torch.is_grad_enabled() else None


def _repeats_elements(tensor: Any) -> bool:
    if tensor.layout != torch.strided or getattr(tensor, "is_nested", False):
        return False
    strides = tensor.stride()
    return 0 in strides and any(size > 1 and not strides[index] for index, size in enumerate(tensor.shape))


class _Passes:
    """The backward passes from one place."""

    def __init__(self) -> None:
        self.count = 0
        self.last = 0  # the time of the latest
        self.unwalked: Optional[_Call] = None  # the latest that freed a graph without marking it
        self.reached: Set[int] = set()  # the hashes of the stacks that made the marked nodes


def _nodes_behind(roots: Sequence[Any]) -> Dict[Any, Any]:
    """Each node, with the one through which a shortest way from the roots comes."""
    starts = [root.grad_fn if isinstance(root, torch.Tensor) else getattr(root, "node", None) for root in roots]
    through: Dict[Any, Any] = {node: None for node in starts if node is not None}
    pending = list(through)
    for node in pending:  # grows as it is read
        for child, _ in node.next_functions:
            if child is not None and child not in through:
                through[child] = node
                pending.append(child)
    return through


def _own_call(node: Any) -> Optional[_Call]:
    call: Optional[_Call] = getattr(node, _TAG, None) or node.metadata.get(_TAG)
    return call


class _Patches:
    def __init__(self) -> None:
        self._undo: List[Callable[[], None]] = []

    def set(self, owner: Any, name: str, value: Any) -> None:
        if name in vars(owner):
            self._undo.append(functools.partial(setattr, owner, name, vars(owner)[name]))
        else:
            self._undo.append(functools.partial(delattr, owner, name))
        setattr(owner, name, value)

    def undo(self) -> None:
        while self._undo:
            self._undo.pop()()


class _Watcher:
    """What the two mechanisms share."""

    def __init__(self) -> None:
        self.log = _Log()
        self.active = True
        self.failure: Optional[str] = None
        self.origins = _Origins()
        self.passes: Dict[Stack, _Passes] = {}
        # Takes an error, the call that raised it, and that call's tensors.
        self.on_error: Callable[[BaseException, _Call, List[Any]], None] = lambda *_: None

    def note_origins(self, tensors: List[Any], splits: bool, call: Callable[[], _Call], since: int) -> None:
        found: Dict[str, List[Any]] = {}
        for tensor in tensors:
            error = _may_raise(tensor, splits)
            if error:
                found.setdefault(error, []).append(tensor)
        for error, group in found.items():
            self.origins.note(error, group, call(), since)

    def note_pass(self, call: _Call, roots: Sequence[Any], frees: bool, is_partial: bool) -> None:
        """After a backward pass that has ended well. A partial one, with `inputs`, may have left some nodes out."""
        passes = self.passes[call.stack] = self.passes.pop(call.stack, _Passes())
        if len(self.passes) > _MAX_SITES_PER_STORAGE:
            del self.passes[next(iter(self.passes))]
        passes.last, passes.count = call.time, passes.count + frees
        if frees and passes.count > _WALKED_PASSES:
            passes.unwalked = call
        elif frees:
            for node in _nodes_behind(roots):
                if node.next_functions:  # a leaf's node frees nothing, and outlives the graph
                    earlier = node.metadata.get(_FREED_BY, ()) if is_partial else ()
                    node.metadata[_FREED_BY] = (*earlier, call)[:_MAX_RIVALS]
                    own = _own_call(node)
                    passes.reached.update([hash(own.stack)] if own else ())

    def absorb(self, error: Exception) -> None:
        """Keeps an error of ours from the program. One that its signal handler raised in our frames is not ours."""
        frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
        handlers = {getattr(signal.getsignal(number), "__code__", None) for number in signal.Signals}
        if any(frame.f_code in handlers or not _is_machinery(frame.f_code.co_filename) for frame in frames):
            raise error
        self.failure = type(error).__name__

    def patch(self, patches: _Patches) -> None:
        """Covers what the mechanism would otherwise miss or disturb."""

    def enter_thread(self) -> Callable[[], None]:
        """Starts to watch the calling thread, and returns the function that stops."""
        raise NotImplementedError

    def enter_backward(self, roots: Sequence[Any]) -> Callable[[], None]:
        raise NotImplementedError

    def made(self, node: Any, call: _Call) -> bool:
        """Whether `call` can have made this node, which leads to one of its results."""
        return True

    def blind_spots(self) -> str:
        raise NotImplementedError


# ---- Mechanism "calls": a TorchFunctionMode, for recent torch ----


def _tensors_among(values: Iterable[Any]) -> List[Any]:
    tensor_type = torch.Tensor
    found = []
    for value in values:
        kind = type(value)
        if issubclass(kind, tensor_type):
            found.append(value)
        elif kind is list or kind is tuple:
            found += _tensors_among(value) if value and issubclass(type(value[0]), tensor_type) else ()
    return found


@functools.lru_cache(maxsize=None)
def _function_of(code: Any) -> Any:
    functions = [f for f in gc.get_referrers(code) if type(f) is FunctionType and f.__code__ is code]
    return functions[0] if len(functions) == 1 else None


def _unwrapped(func: Any, caller: FrameType) -> Any:
    """Torch hands a mode its function by name. If the program has wrapped that name, the wrapper has run already."""
    dispatcher = caller.f_back if caller.f_code is torch.overrides.handle_torch_function.__code__ else None
    if dispatcher is not None:
        code = dispatcher.f_code
        return (code.co_filename.startswith(_torch_folder()) and _function_of(code)) or func
    names = [name for name, method in vars(torch.Tensor).items() if method is func]
    return getattr(torch.Tensor.__base__, names[0], func) if len(names) == 1 else func


def _modes_see_every_write() -> bool:
    """Old versions have no modes, and some later ones hide `a[i] = b` from them."""
    if not hasattr(getattr(torch._C, "_autograd", None), "_get_sequence_nr"):
        return False
    seen = []

    def handle(mode: Any, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        seen.append(func.__name__)
        return func(*args, **(kwargs or {}))

    target, value = torch.zeros(1, device="cpu"), torch.ones(1, device="cpu")
    with _mode_class(handle)():
        target[:] = value
    return "__setitem__" in seen


def _mode_class(handler: Callable[..., Any]) -> Any:
    return type("Tracer", (torch.overrides.TorchFunctionMode,), {"__torch_function__": handler})


class _CallWatcher(_Watcher):
    def __init__(self) -> None:
        super().__init__()
        self._unobserved = torch._C.DisableTorchFunction  # tensor subclasses and other modes must not see our reads
        self._next_node = torch._C._autograd._get_sequence_nr
        self._is_compiling = is_compiling = getattr(torch.compiler, "is_compiling", None) or torch._utils.is_compiling
        observe, torch_folder = self._observe, _torch_folder()

        def __torch_function__(mode: Any, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            if is_compiling():
                return func(*args, **(kwargs or {}))
            name = getattr(func, "__name__", "a call")
            if type(func) is FunctionType and not func.__code__.co_filename.startswith(torch_folder):
                func = _unwrapped(func, sys._getframe(1))
            if name == "__get__" or name == "backward" or not self.active:
                return func(*args, **(kwargs or {}))
            return observe(func, name, args, kwargs or {})

        self._mode = _mode_class(__torch_function__)

    def _observe(self, func: Any, name: str, args: Any, kwargs: Any) -> Any:
        with self._unobserved():
            watched = _versions(_tensors_among((*args, *kwargs.values()) if kwargs else args))
        first_node = self._next_node()
        try:
            result = func(*args, **kwargs)
        except RuntimeError as error:
            given = (kwargs["out"], *args) if kwargs.get("out") is not None else (*args, *kwargs.values())
            self.on_error(error, _Call(_tick(), name, _stack(sys._getframe(2)), first_node), _tensors_among(given))
            raise
        try:
            with self._unobserved():
                if name in _MAKERS or "requires_grad" in kwargs or not torch.is_grad_enabled():
                    self._note_made(func, name, args, result, sys._getframe(2))
                written = [pair for pair in watched if pair[0]._version != pair[1]]
                nodes = []
                if self._next_node() != first_node:
                    results = _tensors_among(result if isinstance(result, (tuple, list)) else (result,))
                    nodes = _untagged_nodes(results + [tensor for tensor, _ in written])
                if written or nodes:
                    self.log.note(_Call(_tick(), name, _stack(sys._getframe(2)), first_node), nodes, written)
        except Exception as error:
            self.absorb(error)
        return result

    def _note_made(self, func: Any, name: str, args: Any, result: Any, frame: FrameType) -> None:
        if name == "__set__":
            name = getattr(getattr(func, "__self__", None), "__name__", name)
            result = args[0] if name == "requires_grad" else None
        elif name not in _MAKE_LEAVES and (result is None or (args and result is args[0])):
            return
        if (
            type(result) is torch.Tensor
            and result._base is None
            and not (result.requires_grad or result.is_inference())
        ):
            return  # nearly all of an optimizer's step, or of an evaluation
        made = _tensors_among(result if isinstance(result, (tuple, list)) else (result,))
        if made:
            self.note_origins(made, name in _SPLITS, lambda: _Call(_tick(), name, _stack(frame), 0), sys.maxsize)

    def patch(self, patches: _Patches) -> None:
        for layer in (torch.nn.MultiheadAttention, torch.nn.TransformerEncoderLayer, torch.nn.TransformerEncoder):
            patches.set(layer, "__call__", self._keeping_fast_path(layer))
        broadcast = getattr(torch.distributed, "_broadcast_coalesced", None)
        if broadcast is not None and torch.__version__ < (2, 12):
            # DDP overwrites buffers through this function, which no mode sees.
            def watched_broadcast(*args: Any, **kwargs: Any) -> Any:
                return self._observe(broadcast, "DDP's buffer broadcast", args, kwargs)

            patches.set(torch.distributed, "_broadcast_coalesced", watched_broadcast)

    def _keeping_fast_path(self, layer: Any) -> Callable[..., Any]:
        """Under any mode these layers avoid their inference kernels, whose results differ. So step aside."""

        def __call__(module: Any, *args: Any, **kwargs: Any) -> Any:
            call = super(layer, module).__call__  # type: ignore[misc]
            if module.training or self._is_compiling():
                return call(*args, **kwargs)
            inputs = itertools.chain(_tensors_among((*args, *kwargs.values())), module.parameters())
            if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in inputs):
                return call(*args, **kwargs)
            if not isinstance(torch.overrides._get_current_function_mode(), self._mode):
                return call(*args, **kwargs)
            with torch.overrides._pop_mode_temporarily():
                return call(*args, **kwargs)

        return __call__

    def enter_thread(self) -> Callable[[], None]:
        mode = self._mode()
        torch.overrides._push_mode(mode)

        def leave() -> None:
            # The program may have put a mode of its own above ours, and left it there.
            modes = [torch.overrides._pop_mode() for _ in range(torch._C._len_torch_function_stack())]
            for other in reversed(modes):
                if other is not mode:
                    torch.overrides._push_mode(other)

        return leave

    def enter_backward(self, roots: Sequence[Any]) -> Callable[[], None]:
        # Torch lifts a mode while it handles a call, and backward() runs hooks and checkpointed code.
        if any(isinstance(mode, self._mode) for mode in torch.overrides._get_current_function_mode_stack()):
            return lambda: None
        return self.enter_thread()

    def made(self, node: Any, call: _Call) -> bool:
        return not hasattr(node, "_sequence_nr") or node._sequence_nr() >= call.first_node

    def blind_spots(self) -> str:
        return "TorchScript, compiled code, a C++ extension, backward() adding to .grad, or an older thread"


# ---- Mechanism "lines": sys.settrace, for any torch ----


class _Statement(NamedTuple):
    names: Tuple[str, ...]  # its variables and attributes
    write: Optional[str]  # the in-place operation that its text shows
    first_line: int = 0


_OPERATORS = {"Add": "+=", "Sub": "-=", "Mult": "*=", "Div": "/=", "Pow": "**="}
# Torch's functions that take or write the program's tensors, as "file:function".
_WATCHED_IN_TORCH = re.compile(
    r"nn/.*:(forward|compute_weight|_distributed_broadcast_coalesced)$|optim/.*:step$|nn/(functional|init)\.py:[a-z]"
)
_FEW, _ALL = 16, 4096  # how many items of a container to look at


def _describe(statement: Any) -> Tuple[_Statement, Set[int]]:
    """What a statement mentions and the lines it takes, without the statements nested in it."""
    names, lines, write = set(), set(), None
    pending = [statement]
    while pending:
        node = pending.pop()
        pending += [child for child in ast.iter_child_nodes(node) if not isinstance(child, ast.stmt)]
        lines.add(getattr(node, "lineno", statement.lineno))
        if isinstance(node, (ast.Name, ast.Attribute)):
            name = node.id if isinstance(node, ast.Name) else node.attr
            names.add(name)
            if name.endswith("_") and not name.endswith("__") and isinstance(node, ast.Attribute):
                write = write or name
        elif isinstance(node, ast.AugAssign):
            write = _OPERATORS.get(type(node.op).__name__, "augmented assignment")
        elif isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store):
            write = write or "item assignment"
        elif isinstance(node, ast.keyword) and node.arg == "out":
            write = write or "out="
    return _Statement(tuple(names), write, statement.lineno), lines


def _statements(source: str) -> Dict[int, _Statement]:
    by_line: Dict[int, _Statement] = {}
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):
        return by_line
    for node in ast.walk(tree):
        if isinstance(node, ast.stmt):
            statement, lines = _describe(node)
            for line in lines:
                other = by_line.get(line, _Statement((), None))
                names = tuple({*statement.names, *other.names})
                by_line[line] = statement._replace(names=names, write=other.write or statement.write)
    return by_line


def _reachable(values: Iterable[Any], names: Sequence[str], width: int) -> List[Any]:
    """The tensors behind `values`, through containers and the attributes in `names`. Runs none of their code."""
    found, seen = [], set()
    pending = list(values)
    for value in itertools.islice(pending, 64 + 4 * width):  # grows as it is read
        kind = type(value)
        if kind in _OPAQUE or id(value) in seen:
            continue
        seen.add(id(value))
        if issubclass(kind, torch.Tensor):
            found.append(value)
            if "grad" in names and value._base is None and value.is_leaf:
                pending.append(value.grad)
        elif issubclass(kind, dict):
            pending.extend(itertools.islice(dict.values(value), width))
        elif issubclass(kind, (list, tuple, deque)):
            plain: Any = list if issubclass(kind, list) else tuple if issubclass(kind, tuple) else deque
            size = plain.__len__(value)
            ends = itertools.chain(range(min(size, width // 2)), range(max(width // 2, size - width // 2), size))
            pending.extend([plain.__getitem__(value, index) for index in ends])
        elif names and kind.__dictoffset__:
            attributes = object.__getattribute__(value, "__dict__")
            tables = [attributes]
            if issubclass(kind, torch.nn.Module):
                tables += [attributes.get(table) for table in ("_parameters", "_buffers", "_modules")]
                tables = [table for table in tables if isinstance(table, dict)]
                if issubclass(kind, _module_containers()):
                    pending.extend(tables[1:])
            pending.extend([table[name] for table in tables for name in names if name in table])
    return found


_OPAQUE = {int, float, bool, str, bytes, type(None), type, type(os), FunctionType}


@functools.lru_cache(maxsize=None)
def _module_containers() -> Tuple[type, ...]:
    nn = torch.nn
    return (nn.Sequential, nn.ModuleList, nn.ModuleDict, nn.ParameterList, nn.ParameterDict)


class _FrameTracer:
    """Compares the versions of the tensors that a line can reach, before and after it."""

    def __init__(self, watcher: "_LineWatcher", frame: FrameType, statements: Dict[int, _Statement]) -> None:
        self._watcher = watcher
        self._statements = statements
        code = frame.f_code
        self._without_source = _Statement(code.co_names + code.co_varnames + code.co_freevars, None)
        self._statement = _Statement((), None)
        self._line = self._since = 0
        self._known: Set[int] = set()  # the ids of the tensors that the line began with
        self.watched: List[Tuple[Any, int]] = []

    def __call__(self, frame: FrameType, event: str, value: Any) -> Any:
        watcher = self._watcher
        if not watcher.active:
            return None
        try:
            with watcher.unobserved():
                if event == "line":
                    self.close_line(frame)
                    self.open_line(frame)
                elif event == "return":
                    returned = _reachable([value], (), _FEW)
                    self.close_line(frame, returned)
                    _hand_to_caller(frame, returned)
                elif event == "exception" and _neighbour_in(value[1]):
                    call = _Call(_tick(), self._statement.write or "a call", _stack(frame), 0)
                    watcher.on_error(value[1], call, _last_tensors(value[2].tb_next) or self._mentioned(frame))
        except Exception as error:
            watcher.absorb(error)
        # Python copies this snapshot back into the frame. A fresh one keeps what other threads did to shared cells.
        _ = frame.f_locals
        return self

    def _mentioned(self, frame: FrameType) -> List[Any]:
        names, write, _ = self._statement
        local, shared = frame.f_locals, frame.f_globals
        roots = [local[name] if name in local else shared.get(name) for name in names]
        return _reachable(roots, names, _ALL if write else _FEW)

    def open_line(self, frame: FrameType) -> None:
        self._line, self._since = frame.f_lineno, _tick()
        self._statement = self._statements.get(self._line, self._without_source)
        mentioned = self._mentioned(frame)
        self.watched, self._known = _versions(mentioned), set(map(id, mentioned))

    def close_line(self, frame: FrameType, returned: Sequence[Any] = ()) -> None:
        watched, self.watched = self.watched, []
        line, self._line = self._line, 0
        if not line:
            return
        tensors = self._mentioned(frame) + list(returned)
        written = [pair for pair in watched if pair[0]._version != pair[1]]
        if self._statement.write:
            # In `y = x.exp().add_(1)` the tensor is born and overwritten within the line.
            known = {id(tensor) for tensor, _ in watched}
            new = [t for t in tensors if id(t) not in known and t._base is None and _untagged_nodes([t])]
            written += [(tensor, 0) for tensor in new if tensor._version]
        nodes = _untagged_nodes(tensors + [tensor for tensor, _ in written])
        if sys.version_info < (3, 8):  # these count a long statement's work to its last line
            line = self._statement.first_line or line
        names = self._statement.names
        made = tensors if "requires_grad_" in names else [t for t in tensors if id(t) not in self._known]
        if made:  # which views are pieces does not show from outside the call
            self._watcher.note_origins(
                made, True, lambda: _Call(_tick(), "a call", _stack(frame, line), 0), self._since
            )
        if written or nodes:
            call = _Call(_tick(), self._statement.write or "a call", _stack(frame, line), 0)
            self._watcher.log.note(call, nodes, written, self._since)

    def watch_if_writing(self, tensors: List[Any]) -> None:
        if self._statement.write:
            self.watched += _versions(tensors)


def _hand_to_caller(frame: FrameType, returned: List[Any]) -> None:
    """In `f(x).add_(1)` the caller writes to a tensor that it has no name for."""
    caller = frame.f_back if returned else None
    while caller is not None and caller.f_trace is None:
        caller = caller.f_back
    if caller is not None and isinstance(caller.f_trace, _FrameTracer):
        caller.f_trace.watch_if_writing(returned)


class _TorchCallTracer:
    """Takes a call into torch as one step, since its lines are of no use to the reader."""

    def __init__(self, watcher: "_LineWatcher", frame: FrameType, arguments: List[Any]) -> None:
        self._watcher, self._since = watcher, _tick()
        owner: Any = frame.f_locals.get("module", frame.f_locals.get("self"))
        self._op = frame.f_code.co_name
        if issubclass(type(owner), torch.nn.Module):
            self._op = type(owner).__name__
            state = itertools.chain(owner._parameters.values(), owner._buffers.values())
            arguments = arguments + [tensor for tensor in state if tensor is not None]
        elif issubclass(type(owner), torch.optim.Optimizer):
            arguments = [parameter for group in vars(owner).get("param_groups", ()) for parameter in group["params"]]
        self._watched = _versions(arguments)
        if sys.version_info >= (3, 7):
            frame.f_trace_lines = False

    def __call__(self, frame: FrameType, event: str, value: Any) -> Any:
        watcher = self._watcher
        if event == "return" and watcher.active:
            try:
                with watcher.unobserved():
                    returned = _reachable([value], (), _FEW)
                    written = [pair for pair in self._watched if pair[0]._version != pair[1]]
                    nodes = _untagged_nodes(returned)
                    if written or nodes:
                        watcher.log.note(_Call(_tick(), self._op, _stack(frame), 0), nodes, written, self._since)
                    _hand_to_caller(frame, returned)
            except Exception as error:
                watcher.absorb(error)
        return self


@functools.lru_cache(maxsize=None)
def _is_watched_in_torch(path: str, function: str) -> bool:
    return bool(_WATCHED_IN_TORCH.match(path[len(_torch_folder()) :].replace(os.sep, "/") + ":" + function))


class _LineWatcher(_Watcher):
    def __init__(self) -> None:
        super().__init__()
        self.unobserved = getattr(torch._C, "DisableTorchFunction", contextlib.ExitStack)
        self._torch_folder = _torch_folder()
        self._layers = os.path.join(self._torch_folder, "nn", "modules")
        self._files: Dict[str, Optional[Dict[int, _Statement]]] = {}

    def _read(self, path: str) -> Optional[Dict[int, _Statement]]:
        """The statements of a file, or None if it is not worth tracing."""
        if _is_machinery(path):
            return None
        source = "".join(linecache.getlines(path))
        if _LIBRARY.match(path.replace(os.sep, "/")) and "torch" not in source:
            return None
        return _statements(source)

    def _tracer_for(self, frame: FrameType) -> Optional[_FrameTracer]:
        path = frame.f_code.co_filename
        if path not in self._files:
            self._files[path] = self._read(path)
        statements = self._files[path]
        return None if statements is None else _FrameTracer(self, frame, statements)

    def _on_call(self, frame: FrameType, event: str, value: Any) -> Any:
        code, caller = frame.f_code, frame.f_back
        in_torch = code.co_filename.startswith(self._torch_folder)
        if in_torch:
            if not _is_watched_in_torch(code.co_filename, code.co_name):
                return None
            if code.co_name != "forward" and caller and caller.f_code.co_filename.startswith(self._layers):
                return None  # the layer's own call covers it
        elif self._files.get(code.co_filename, self) is None:
            return None
        try:
            tracer = None if in_torch else self._tracer_for(frame)
            if not (self.active and (in_torch or tracer)):
                return None
            with self.unobserved():
                arguments = _reachable(frame.f_locals.values(), (), _ALL if in_torch else _FEW)
                self._tag_arguments(arguments, caller)
                return tracer or _TorchCallTracer(self, frame, arguments)
        except Exception as error:
            self.absorb(error)
            return None

    def _tag_arguments(self, arguments: List[Any], caller: Optional[FrameType]) -> None:
        """In `f(x.exp())` the caller's line made the node."""
        nodes = _untagged_nodes(arguments)
        if nodes:
            self.log.note(_Call(_tick(), "a call", _stack(caller), 0), nodes, [])

    def enter_thread(self) -> Callable[[], None]:
        previous = sys.gettrace()
        running = []
        frame: Optional[FrameType] = sys._getframe()
        while frame is not None:
            tracer = self._tracer_for(frame)
            if tracer is not None:
                running.append((frame, frame.f_trace))
                frame.f_trace = tracer
            frame = frame.f_back
        sys.settrace(self._on_call)

        def leave() -> None:
            sys.settrace(previous)
            for frame, earlier in running:
                frame.f_trace = earlier

        return leave

    def enter_backward(self, roots: Sequence[Any]) -> Callable[[], None]:
        with self.unobserved():
            self._tag_arguments(_reachable(roots, (), _FEW), sys._getframe())
        return lambda: None

    def blind_spots(self) -> str:
        if sys.gettrace() != self._on_call:
            return "code that ran after a debugger, a coverage tool or an interrupt had ended line tracing"
        return "TorchScript, a C++ extension, an older thread, or a line that has the tensor under no name"


# ---- After torch has raised ----


def _torch_folder() -> str:
    return str(os.path.dirname(torch.__file__)) + os.sep


def _unobserved() -> Any:
    """Tensor subclasses and modes must not see our reads."""
    return getattr(torch._C, "DisableTorchFunction", contextlib.ExitStack)()


def _is_machinery(path: str) -> bool:
    if path == _THIS_FILE or path.startswith(("<frozen ", _torch_folder())):
        return True
    return path.startswith(_STDLIB) and not _LIBRARY.match(path.replace(os.sep, "/"))


def _absolute(path: str) -> str:
    return path if path.startswith("<") else os.path.normpath(os.path.join(_START_FOLDER, path))


def _is_inside(path: str, folder: str) -> bool:
    return path.startswith(os.path.join(folder, ""))


def _imports_torch(path: str) -> bool:
    return any(map(_IMPORTS_TORCH.match, linecache.getlines(path)))


def _is_own(path: str, calls_own: bool) -> bool:
    """Whether a file is the program's. Editors keep their runners outside any environment, and far from torch."""
    is_launcher = _is_inside(path, os.path.dirname(sys.executable or _STDLIB)) and not _imports_torch(path)
    if path == "<string>" or is_launcher or _is_machinery(path) or _LIBRARY.match(path.replace(os.sep, "/")):
        return False
    is_typed_in = path.startswith("<") or bool(_CELL.search(path))
    return calls_own or is_typed_in or _is_inside(path, _START_FOLDER) or _imports_torch(path)


def _library_of(path: str) -> str:
    """The top-level package that an installed file is in. Any other file stands for itself."""
    path = path.replace(os.sep, "/")
    library = _LIBRARY.match(path)
    return path[library.end() :].partition("/")[0] if library else path


def _users_frames(stack: Stack) -> Stack:
    """The program's own frames, and those of the libraries in which it has the tensor work done.

    A runner is known by its place: it starts the main module, or calls back into the program, or leads into another
    library without knowing torch.
    """
    frames = [(_absolute(path), line, function) for path, line, function in stack]
    main = _absolute(getattr(sys.modules.get("__main__"), "__file__", None) or "<none>")
    cells = [index for index, frame in enumerate(frames) if _CELL.search(frame[0])]
    starts = cells or [index for index, (path, _, name) in enumerate(frames) if (path, name) == (main, "<module>")]
    kept: List[Frame] = []
    is_own = has_own = False
    for frame in frames[: starts[-1] + 1] if starts else frames:
        path = frame[0]
        is_own = _is_own(path, calls_own=is_own)
        has_own = has_own or is_own
        if is_own:
            kept.append(frame)
        elif not has_own and not _is_machinery(path):
            does_the_work = not kept or _library_of(path) == _library_of(kept[0][0]) or _imports_torch(path)
            kept += [frame] if does_the_work else []
    return tuple(reversed(kept))


def _metadata(folder: str, *names: str) -> str:
    """The first of these files that a distribution has."""
    for path in (os.path.join(folder, name) for name in names):
        if os.path.isfile(path) and os.access(path, os.R_OK):
            with open(path, encoding="utf-8", errors="replace") as file:
                return file.read()
    return ""


def _distributions(folder: str) -> List[str]:
    patterns = ("*.dist-info", "*.egg-info", "EGG-INFO")
    return [found for pattern in patterns for found in sorted(glob.glob(os.path.join(glob.escape(folder), pattern)))]


def _import_folder(path: str) -> str:
    """The folder that the file's module was imported from."""
    for name, module in list(sys.modules.items()):
        names = object.__getattribute__(module, "__dict__") if issubclass(type(module), type(sys)) else {}
        if isinstance(names.get("__file__"), str) and _absolute(names["__file__"]) == path:
            parts = (getattr(names.get("__spec__"), "name", None) or name).split(".")
            return path.rsplit(os.sep, len(parts) + (os.path.basename(path) == "__init__.py"))[0]
    library = _LIBRARY.match(path.replace(os.sep, "/"))
    return path[: library.end() - 1] if library else os.path.dirname(path)


def _is_editable_at(distribution: str, folder: str) -> bool:
    origin = _metadata(distribution, "direct_url.json")
    url = re.search(r'"url": *"file://([^"]*)"', origin) if re.search(r'"editable": *true', origin) else None
    return url is not None and _is_inside(folder + os.sep, os.path.normpath(parse.unquote(url.group(1))))


def _package_of(path: str) -> Optional[Package]:
    """The distribution that installed a file, by the installer's records. `importlib.metadata` needs Python 3.8."""
    is_installed = _LIBRARY.match(path.replace(os.sep, "/"))
    if not is_installed and (_is_inside(path, _START_FOLDER) or not os.path.isfile(path)):
        return None
    folder = _import_folder(path)
    relative = path[len(folder) + 1 :].replace(os.sep, "/")
    top = os.path.splitext(relative.partition("/")[0])[0]
    beside = _distributions(folder)
    elsewhere = [] if is_installed else [one for entry in sys.path for one in _distributions(str(entry))]
    owners = itertools.chain(
        (one for one in beside if "\n" + relative + "," in "\n" + _metadata(one, "RECORD")),
        (one for one in beside if top in _metadata(one, "top_level.txt").split()),
        (one for one in elsewhere if _is_editable_at(one, folder) and _imported_as_library(path)),
    )
    for owner in owners:
        text = _metadata(owner, "METADATA", "PKG-INFO")
        name, version = (re.search("^" + field + r": *(\S+)", text, re.MULTILINE) for field in ("Name", "Version"))
        if name and version:
            return Package(name.group(1), version.group(1), folder)
    return Package(top, "", folder) if is_installed else None


def _imported_as_library(path: str) -> bool:
    """A checkout that is installed in place also holds scripts."""
    return os.path.isfile(os.path.join(os.path.dirname(path), "__init__.py"))


def _is_optimizer_step(stack: Stack) -> bool:
    """Torch's own step, or that of a package's optimizer, which torch wraps."""
    libraries = set()
    for path, _, function in stack:
        if _is_inside(path, _torch_folder() + "optim") and function in ("step", "wrapper"):
            return True
        if not _is_machinery(path):
            libraries.add(_library_of(path))
        # A step also runs its closure, whose writes are not the optimizer's.
        if len(libraries) > 1 or path in libraries or _is_inside(path, _torch_folder() + "nn"):
            break
    return False


def _site(call: _Call, op: str) -> Site:
    op = "optimizer step" if _is_optimizer_step(call.stack) else "item assignment" if op == "__setitem__" else op
    stack = _users_frames(call.stack)
    return Site(op, stack, _package_of(stack[-1][0]) if stack else None)


def _graph(roots: Sequence[Any], watcher: _Watcher) -> List[Tuple[Any, Optional[_Call]]]:
    """Every node behind `roots` with the call that made it, the latest first, which is the order of backward."""
    calls: Dict[Any, Optional[_Call]] = {}
    pending: List[Any] = [
        root.grad_fn if isinstance(root, torch.Tensor) else getattr(root, "node", None) for root in roots
    ]
    while pending:
        node = pending.pop()
        if node is not None and node not in calls:
            calls[node] = _own_call(node)
            pending += [child for child, _ in node.next_functions]
    # A call tags only its results. The nodes inside it are those that no earlier call leads to.
    for node, call in sorted(((n, c) for n, c in calls.items() if c is not None), key=lambda pair: pair[1].time):
        pending = [node]
        while pending:
            for child, _ in pending.pop().next_functions:
                if child is not None and calls[child] is None and watcher.made(child, call):
                    calls[child] = call
                    pending.append(child)
    return sorted(calls.items(), key=lambda pair: -pair[1].time if pair[1] else 0)


def _neighbour_in(error: BaseException) -> Optional[Tuple[str, str]]:
    """Which of the other errors it is, and its message. Not for one that only quotes it, as a worker's does."""
    lines = str(error).strip().splitlines() if type(error) is RuntimeError else []
    if not lines or any(_ERROR in line for line in lines):
        return None
    line = lines[-1].partition("RuntimeError: ")[2] if "TorchScript" in lines[0] else lines[0]
    return next(((name, line) for name, (words, _) in _NEIGHBOURS.items() if re.search(words, line)), None)


def _last_tensors(entry: Any) -> List[Any]:
    """Those in the innermost frame of a traceback."""
    frames = [frame for frame, _ in traceback.walk_tb(entry)]
    return _reachable(frames[-1].f_locals.values(), (), _FEW) if frames else []


def _summary(error: BaseException) -> str:
    """Torch's message without its hint, and without the stack that TorchScript puts before it."""
    neighbour = _neighbour_in(error)
    if neighbour:
        return neighbour[1]
    line = next((line for line in str(error).splitlines() if _ERROR in line), "")
    return line[max(line.find("one of the variables"), 0) :].partition(" Hint:")[0]


def _slots(node: Any, name: str) -> List[Any]:
    try:
        slots = getattr(node, "_raw_saved_tensors" if name == "saved_tensors" else "_raw" + name, ())
    except RuntimeError:  # already freed
        return []
    return list(slots) if isinstance(slots, (tuple, list)) else [slots]


def _failing_slots(node: Any, call: Optional[_Call], message: str) -> Optional[List[Any]]:
    """Asks the node for each thing it saved. None unless torch answers with `message`."""
    custom = hasattr(type(node), "saved_tensors")
    # Older versions do not say whether a slot has a hook. Inside a checkpoint, reading it would run the code again.
    stack = call.stack if call and not custom else ()
    checkpointed = any(function == "checkpoint" and _is_machinery(path) for path, _, function in stack)
    for name in ["saved_tensors"] if custom else [name for name in dir(node) if name.startswith("_saved_")]:
        slots = _slots(node, name)
        if any(getattr(slot, "unpack_hook", checkpointed) for slot in slots):
            continue  # torch does not check these, and reading one would run the program's hook
        try:
            getattr(node, name)
        except RuntimeError as error:
            if _summary(error) == message:
                return slots
    return None


def _content(slot: Any, message: str) -> Any:
    """The tensor in a slot that fails torch's check."""
    if hasattr(slot, "data"):
        return slot.data

    def fail_again(_: None) -> None:
        raise RuntimeError(message)

    # Older versions show it only to a hook. That ends their check, so the hook has to keep failing.
    shown: List[Any] = []
    slot.register_hooks(shown.append, fail_again)
    return shown.pop()


class _Failure:
    """Works out the save and the writes behind one error."""

    def __init__(self, watcher: _Watcher, message: str) -> None:
        details = _DETAILS.search(message)
        if details is None:
            raise ValueError("the message has no versions")
        self._watcher, self._message = watcher, message
        self._histories = watcher.log.histories
        self._shape = sorted(int(size) for size in re.findall(r"\d+", details.group(1)) if size != "1")
        self._name = (details.group(2) or "").partition("Backward")[0].lower()
        self._version, self._expected = int(details.group(3)), int(details.group(4))
        self.notes: List[str] = []

    def explain(self, roots: Sequence[Any]) -> Tuple[Optional[Site], Tuple[Site, ...]]:
        graph = _graph(roots, self._watcher)
        node, call, history = self._ask_nodes(graph) or self._match_hidden_nodes(graph)
        writes = self._writes(history, call)
        if call is None:
            self.notes.append("The line that saved the tensor was not seen: it may precede the trace or be compiled.")
        if history is None or not writes or history.unseen_until > self._expected or history.version < self._version:
            lead = "Further writes were" if writes else "The write was"
            self.notes.append(lead + " not seen. The tracer cannot follow " + self._watcher.blind_spots() + ".")
        sites = {site.stack: site for site in (_site(write.call, write.call.op) for write in writes) if site.stack}
        return _site(call, type(node).__name__) if call else None, tuple(sites.values())

    def _writes(self, history: Optional[_History], save: Optional[_Call]) -> List[_Write]:
        writes = list(history.writes.values()) if history else []
        since = save.time if save else 0
        return [w for w in writes if self._expected < w.version <= self._version and w.call.time >= since]

    def _ask_nodes(self, graph: List[Tuple[Any, Optional[_Call]]]) -> Optional[Tuple[Any, Any, Optional[_History]]]:
        for node, call in graph:
            slots = _failing_slots(node, call, self._message)
            if slots is None:
                continue
            if len(slots) == 1:
                return node, call, self._history_of(_content(slots[0], self._message))
            if slots and hasattr(slots[0], "data"):
                for tensor in (slot.data for slot in slots):
                    if tensor is not None and tensor._version == self._version and self._fits(tensor.shape):
                        history = self._history_of(tensor)
                        if self._writes(history, call):
                            return node, call, history
                return node, call, None
            return node, call, self._match_by_shape(call)
        return None

    def _match_hidden_nodes(self, graph: List[Tuple[Any, Optional[_Call]]]) -> Tuple[Any, Any, Optional[_History]]:
        """An in-place op on a view hides its node inside a CopySlices, which does not show what it saved."""
        hidden = {call.time: (node, call) for node, call in graph if call and type(node).__name__ == "CopySlices"}
        own_results = [
            (*hidden[write.call.time], history)
            for history in list(self._histories.values())
            for write in list(history.writes.values())
            if write.call.time in hidden and write.version == self._expected and self._fits(write.shape)
            if history.version == self._version
        ]
        if own_results:
            return max(own_results, key=lambda found: (found[1].op.strip("_") == self._name, found[1].time))
        return None, None, self._match_by_shape(None)

    def _match_by_shape(self, save: Optional[_Call]) -> Optional[_History]:
        """Where torch does not show the tensor: the storage with its versions and shape, unless there are rivals."""
        alive = [history for history in list(self._histories.values()) if not history.reference.expired()]
        written = [history for history in alive if history.version == self._version and self._writes(history, save)]
        candidates = [history for history in written if self._fits(history.shape)]
        places = {tuple(_users_frames(w.call.stack)[-1:] for w in self._writes(h, save)) for h in candidates}
        if len(places) == 1:
            self.notes.append("Torch does not show this tensor, so the write was matched by versions and shape.")
            return candidates[-1]
        if places:
            self.notes.append("Several lines wrote to tensors like this one, and torch does not show which it is.")
        return None

    def _fits(self, shape: Sequence[int]) -> bool:
        return sorted(size for size in shape if size != 1) == self._shape  # weights are saved transposed

    def _history_of(self, tensor: Any) -> Optional[_History]:
        return self._histories.get(_storage(tensor)._cdata)


class _Misuse:
    """Works out the lines behind one of the other errors. `tensors` are the failing call's, a write's target first."""

    def __init__(self, watcher: _Watcher, error: str, message: str, call: _Call, tensors: List[Any]) -> None:
        self._watcher, self._error, self._message, self._call, self._tensors = watcher, error, message, call, tensors
        self.marks: List[Tuple[str, Site]] = []
        self.notes: List[str] = []

    def explain(self, in_backward: bool) -> None:
        if self._error == SECOND_BACKWARD:
            self._second_backward()
        elif in_backward:
            self._write_behind_backward()
        else:
            self._refused_call()

    def _mark(self, verb: str, calls: Sequence[_Call], what: str, op: str = "") -> None:
        sites = {site.stack: site for site in (_site(call, op or call.op) for call in calls) if site.stack}
        self.marks += [(verb, site) for site in list(sites.values())[:_MAX_RIVALS]]
        if not sites:
            self.notes.append("The line that " + what + " was not seen.")
        elif len(sites) > 1:
            self.notes.append("Several lines fit as the one that " + what + ".")

    def _refused_call(self) -> None:
        is_read = "its base" in self._message
        is_write = not is_read and (self._error != "inference-tensor" or "Inplace update" in self._message)
        found: List[Tuple[Any, List[_Call]]] = []
        if "the input tensor and" not in self._message:  # that one is made by the write's own operands
            found = [(t, self._watcher.origins.of(self._error, t)) for t in self._tensors if self._is_open(t)]
            found = found[:1] if is_write and isinstance(self._watcher, _CallWatcher) else found
            self._mark("made", [call for _, calls in found for call in calls], "made the tensor")
        if is_read:
            writes = [write for tensor, calls in found if calls for write in self._writes(tensor, calls[0].time)]
            self._mark("changed", writes[:1], "wrote to its base")
        self._mark("changed" if is_write else "used", [self._call], "raised the error")

    def _is_open(self, tensor: Any) -> bool:
        if tensor.layout != torch.strided:
            return False
        if self._error == "view-write":
            return tensor._base is not None
        if self._error == "leaf-write":
            whole = tensor if tensor._base is None or not tensor._base.requires_grad else tensor._base
            return bool(whole.requires_grad and whole.is_leaf)
        if self._error == "overlapping-write" and isinstance(self._watcher, _LineWatcher):
            return _repeats_elements(tensor)
        return _may_raise(tensor, False) == self._error

    def _writes(self, tensor: Any, since: int) -> List[_Call]:
        history = self._watcher.log.histories.get(_storage(tensor)._cdata)
        return [w.call for w in list(history.writes.values()) if w.call.time > since] if history else []

    def _write_behind_backward(self) -> None:
        """A masked write to an expanded tensor fails only here. So does, before torch 1.8, one to a view of a leaf."""
        in_graph = {call.time for _, call in _graph(self._tensors, self._watcher) if call}
        pairs = [
            (made, write.call)
            for address, history in list(self._watcher.log.histories.items())
            for (error, _), (made, _) in list(self._watcher.origins.storages.get(address, (None, {}))[1].items())
            for write in list(history.writes.values())
            if error == self._error and write.call.time in in_graph and write.call.time > made.time
        ]
        self._mark("made", [made for made, _ in pairs], "made the tensor")
        self._mark("changed", [write for _, write in pairs], "wrote to it")

    def _freers(self, node: Any, call: Optional[_Call], by_time_alone: bool = False) -> List[_Call]:
        """The passes that marked the node. Else later ones, from a place whose first passes reached such a node."""
        if _FREED_BY in node.metadata or call is None:
            return list(node.metadata.get(_FREED_BY, ()))
        fitting = (one for one in self._watcher.passes.values() if by_time_alone or hash(call.stack) in one.reached)
        return [one.unwalked for one in fitting if one.unwalked and one.unwalked.time > call.time]

    def _second_backward(self) -> None:
        graph = _graph(self._tensors, self._watcher)
        # The failing pass has freed some nodes itself, so torch's answer alone does not tell.
        for by_time_alone in (False, True):
            old = [(node, call) for node, call in graph if self._freers(node, call, by_time_alone)]
            if old:
                break
        else:
            self._mark("freed", [], "freed the graph")
            return
        failing = (pair for pair in old if _failing_slots(pair[0], pair[1], self._message) is not None)
        node, call = next(failing, old[0])  # torch does not show what every node saved
        if _FREED_BY not in node.metadata and (by_time_alone or len(self._watcher.passes) > 1):
            self.notes.append("The earlier pass was matched by its time and its place, and was not followed.")
        through, way = _nodes_behind(self._tensors), [node]
        while through[way[0]] is not None:
            way.insert(0, through[way[0]])
        calls, reached = dict(graph), {one for one, _ in old}
        here = self._watcher.passes.get(self._call.stack)
        last_pass = here.last if here and call and call.time < here.last else 0
        made = [(one, own) for one, own in zip(way, map(_own_call, way)) if own]  # noqa: B905
        ties = (pair for pair in made if (pair[1].time < last_pass if last_pass else pair[0] in reached))
        link, link_call = next(ties, (node, call))
        users = [calls[one] for one in way[: way.index(link)] if one not in reached]
        self._mark("computed", [call] if call else [], "made the freed part", type(node).__name__)
        self._mark("carried" if last_pass else "shared", [link_call] if link_call else [], "ties the two passes")
        self._mark("freed", self._freers(node, call, by_time_alone), "freed the graph")
        joining = [user for user in users if user and user is not link_call][-1:]
        if joining:
            self._mark("joined", joining, "takes the old tensor")


# ---- Printing ----


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() and character != "`" else "?" for character in text)


def public_path(path: str, root: str) -> str:
    """`path` as it may appear in an issue: relative to the project, and never with a home directory's name."""
    if _CELL.search(path):
        return "<cell>"
    path, root, home = (p.replace("\\", "/").rstrip("/") for p in (path, root, os.path.expanduser("~")))
    library = _LIBRARY.match(path)
    if library:
        return _printable("site-packages/" + path[library.end() :])
    homes = re.match(r".*?/(home\d*|Users)/[^/]+/", path)
    private = max(homes.end() if homes else 0, len(home) + 1 if path.startswith(home + "/") else 0)
    inside = path.startswith(root + "/") and len(root) + 1 >= private
    parts = path[len(root) + 1 :].split("/") if inside else path[private:].split("/")[-3:]
    if not inside and os.path.basename(home) in parts[:-1]:  # as in /scratch/NAME/project
        parts = parts[-1:]
    return _printable("/".join(part for part in parts if part))


def _sites(fault: Fault) -> List[Tuple[str, Site]]:
    saved = [("saved by ", fault.saved)] if fault.saved else []
    marks = [(verb + " by ", site) for verb, site in fault.marks]
    return saved + [("written by ", write) for write in fault.writes] + marks


_HEADINGS = {
    "computed by ": "The freed part of the graph was computed by ",
    "carried by ": "The tensor that carries it into a later pass was made by ",
    "shared by ": "The tensor that both passes share was made by ",
    "freed by ": "The graph was freed by ",
    "joined by ": "The new graph joins it at ",
    "made by ": "The tensor was made by ",
    "changed by ": "Written by ",
}


def headline(fault: Fault) -> str:
    if fault.error == OVERWRITTEN_SAVE:
        return "backward() needed a tensor that had been overwritten."
    return _NEIGHBOURS[fault.error][1][:-1] + " (" + fault.error + ")."


def _shortened(stack: Stack) -> Stack:
    """The innermost frames, and the project's last one even if libraries go much deeper."""
    own = [frame for frame in stack if not _LIBRARY.match(frame[0].replace("\\", "/"))]
    kept = stack[-_BLOCK_FRAMES:]
    return kept if not own or own[-1] in kept else (own[-1], *kept[1:])


def _as_installed(site: Site) -> Stack:
    """A package reads the same in the block however it was installed: as an egg, in place, or into any folder."""
    if site.package is None:
        return site.stack
    start = len(site.package.folder) + 1
    top = site.package.folder + os.sep + site.stack[-1][0][start:].partition(os.sep)[0]
    return tuple(
        ("/site-packages/" + path[start:] if _is_inside(path + os.sep, top) else path, line, function)
        for path, line, function in site.stack
    )


def _release(package: Package) -> str:
    return _printable(package.name + " " + package.version).strip()


def format_block(fault: Fault, root: str) -> str:
    """The text to paste into an issue."""
    lines = [HEADER, "torch " + fault.torch, "Traceback (most recent call last):"]
    for path, line, function in _shortened(fault.backward):
        lines.append('  File "{}", line {}, in {}'.format(public_path(path, root), line, _printable(function)))
    lines.append("RuntimeError: " + _printable(fault.message))
    lines += [] if fault.error == OVERWRITTEN_SAVE else ["error " + fault.error]
    for verb, site in _sites(fault._replace(writes=fault.writes[:_BLOCK_WRITES])):
        lines.append(verb + _printable(site.op))
        for path, line, function in _shortened(_as_installed(site)):
            lines.append("  {}:{} in {}".format(public_path(path, root), line, _printable(function)))
        lines += ["package " + _release(site.package)] if site.package else []
    if len(fault.writes) > _BLOCK_WRITES:
        lines.append("note: {} more lines wrote to it.".format(len(fault.writes) - _BLOCK_WRITES))
    return "\n".join(["```text", *lines, *("note: " + note for note in fault.notes), FOOTER, "```"])


def format_stacks(fault: Fault) -> str:
    """The save and every write, for the person at the terminal."""
    lines = ["inplace-doctor: " + headline(fault)]
    for verb, site in _sites(fault):
        lines += ["", _HEADINGS.get(verb, verb.capitalize()) + _printable(site.op) + " (most recent call last):"]
        for path, line, function in site.stack:
            lines.append(_printable('  File "{}", line {}, in {}'.format(path, line, function)))
            code = linecache.getline(path, line).strip()
            lines += ["    " + _printable(code.expandtabs(1))] if code else []
        lines += ["  That line is in the installed package " + _release(site.package) + "."] if site.package else []
    return "\n".join(lines + ([""] if fault.notes else []) + list(fault.notes))


def format_invitation(fault: Fault, root: str) -> str:
    return "To report it, paste this block into the issue:\n\n" + format_block(fault, root)


def _print_fault(fault: Fault) -> None:
    print("", format_stacks(fault), "", format_invitation(fault, _START_FOLDER), sep="\n", file=sys.stderr, flush=True)


# ---- Starting and stopping ----


class Tracer:
    """Watches this thread and those started later, until stopped. `faults` holds what it found."""

    def __init__(self, mechanism: str = "auto", on_fault: Callable[[Fault], None] = _print_fault) -> None:
        if mechanism not in MECHANISMS:
            raise ValueError("mechanism must be one of {}, not {!r}".format(", ".join(MECHANISMS), mechanism))
        self.faults: List[Fault] = []
        self.mechanism = mechanism
        self._on_fault = on_fault
        self._patches = _Patches()
        self._leave_thread: Optional[Callable[[], None]] = None
        self._listeners: List[Callable[[Fault], None]] = []
        self._operands: List[Any] = []  # the failing call's tensors, only while the listeners run

    def __enter__(self) -> "Tracer":
        global torch
        torch = importlib.import_module("torch")
        if self.mechanism == "auto":
            self.mechanism = "calls" if _modes_see_every_write() else "lines"
        elif self.mechanism == "calls" and not _modes_see_every_write():
            raise ValueError('torch {} is too old for the mechanism "calls"'.format(torch.__version__))
        # Inside another tracer, perhaps another copy of this file, share its findings and do not watch twice.
        outer = getattr(torch.autograd.Variable._execution_engine, "inplace_doctor_tracer", None)
        if outer is not None and outer._was_interrupted():
            outer.__exit__()
        elif outer is not None:
            self._listeners = outer._listeners
            self._listeners.append(self._accept)
            return self
        self._listeners = [self._accept]
        self._thread = threading.get_ident()
        self._watcher = _CallWatcher() if self.mechanism == "calls" else _LineWatcher()
        self._watcher.on_error = self._on_error
        try:
            self._watcher.patch(self._patches)
            self._patch_parameters()
            self._patch_backward()
            self._patch_custom_functions()
            self._patch_threads()
            self._leave_thread = self._watcher.enter_thread()
        except BaseException:
            self._patches.undo()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        if self._leave_thread is not None and exception and isinstance(exception[1], RuntimeError):
            self._on_uncaught(exception[1])
        if self._accept in self._listeners:
            self._listeners.remove(self._accept)
        if self._leave_thread is not None:
            self._watcher.active = False
            self._leave_thread()
            self._leave_thread = None
            self._patches.undo()
            self._watcher.log.histories.clear()
            self._watcher.origins = _Origins()

    def _was_interrupted(self) -> bool:
        """An interrupt that lands in a trace function ends line tracing, and can skip __exit__ too."""
        return self.mechanism == "lines" and self._thread == threading.get_ident() and sys.gettrace() is None

    def _patch_backward(self) -> None:
        # backward() and grad() both end in this object, however they were imported.
        engine = torch.autograd.Variable._execution_engine

        def run_backward(_: Any, *args: Any, **kwargs: Any) -> Any:
            roots = args[0] if args else kwargs.get("tensors", ())
            leave = self._watcher.enter_backward(roots)
            name = "grad" if kwargs.get("accumulate_grad") is False else "backward"
            call = _Call(_tick(), name, _stack(sys._getframe(1)), 0)
            try:
                result = engine.run_backward(*args, **kwargs)
            except RuntimeError as error:
                self._on_error(error, call, list(roots), in_backward=True)
                # A checkpoint runs a backward inside the backward, and the error passes through both.
                passes = [frame.f_code for frame, _ in traceback.walk_tb(error.__traceback__)]
                if _ERROR in str(error) and passes.count(run_backward.__code__) == 1:
                    with contextlib.suppress(Exception):  # whatever happens here, the program gets its own error
                        self._report(error, roots)
                raise
            finally:
                leave()
            keeps = args[2] if len(args) > 2 else kwargs.get("keep_graph")
            inputs = args[4] if len(args) > 4 else kwargs.get("inputs")
            try:
                with _unobserved():
                    self._watcher.note_pass(call, roots, not keeps, bool(inputs))
            except Exception as ours:
                self._watcher.absorb(ours)
            return result

        members = {"run_backward": run_backward, "inplace_doctor_tracer": self}
        watched = type("Engine", (torch._C._ImperativeEngine,), members)
        self._patches.set(torch.autograd.Variable, "_execution_engine", watched())

    def _patch_custom_functions(self) -> None:
        functions = torch.autograd.function
        context = getattr(functions, "FunctionCtx", None) or functions._ContextMethodMixin
        save = context.save_for_backward

        @functools.wraps(save)
        def save_for_backward(node: Any, *tensors: Any) -> None:
            save(node, *tensors)
            setattr(node, _TAG, _Call(_tick(), "", _stack(sys._getframe()), sys.maxsize))

        self._patches.set(context, "save_for_backward", save_for_backward)

    def _patch_parameters(self) -> None:
        """No mode sees a parameter being made."""

        def __init__(parameter: Any, *args: Any, **kwargs: Any) -> None:
            self._watcher.origins.note_parameter(parameter, _Call(_tick(), "Parameter", _stack(sys._getframe(1)), 0))

        if torch.nn.Parameter.__init__ is object.__init__:
            self._patches.set(torch.nn.Parameter, "__init__", __init__)

    def watch_uncaught(self) -> None:
        """For a tracer that is never stopped, and so sees no error in `__exit__`."""
        show = sys.excepthook

        def report_and_show(kind: Any, error: BaseException, entry: Any) -> None:
            self._on_uncaught(error)
            show(kind, error, entry)

        if self._leave_thread is not None:
            sys.excepthook = report_and_show

    def _patch_threads(self) -> None:
        bootstrap = vars(threading.Thread)["_bootstrap_inner"]  # not run(), which subclasses replace

        def watched_bootstrap(thread: threading.Thread) -> None:
            leave = self._watcher.enter_thread()
            try:
                bootstrap(thread)
            finally:
                leave()

        self._patches.set(threading.Thread, "_bootstrap_inner", watched_bootstrap)

    def _report(self, error: RuntimeError, roots: Sequence[Any]) -> None:
        message, watcher = _summary(error), self._watcher
        saved: Optional[Site] = None
        writes: Tuple[Site, ...] = ()
        notes: List[str] = []
        try:
            failure = _Failure(watcher, message)
            with _unobserved():
                saved, writes = failure.explain(roots)
            notes = failure.notes
        except Exception as ours:
            watcher.absorb(ours)
        self._tell(Fault(message, "", _users_frames(_stack(sys._getframe())), saved, writes, tuple(notes)))

    def _on_error(self, error: BaseException, call: _Call, tensors: List[Any], in_backward: bool = False) -> None:
        # Libraries ask for a version counter just to see whether there is one.
        if "do not track version" not in str(error):
            self._report_neighbour(error, call, tensors, in_backward)

    def _on_uncaught(self, error: BaseException) -> None:
        """For an error from a call that the mechanism does not see, such as a custom Function's `apply`."""
        entries = list(traceback.walk_tb(error.__traceback__))[::-1] if _neighbour_in(error) else []
        if entries and self._watcher.active:
            stack = tuple((frame.f_code.co_filename, line, frame.f_code.co_name) for frame, line in entries)
            with _unobserved():
                tensors = _last_tensors(error.__traceback__)
            self._report_neighbour(error, _Call(_tick(), "a call", stack, 0), tensors, False)

    def _report_neighbour(self, error: BaseException, call: _Call, tensors: List[Any], in_backward: bool) -> None:
        neighbour = _neighbour_in(error)
        if neighbour is None or hasattr(error, _SEEN):  # it passes through several of our frames
            return
        setattr(error, _SEEN, True)
        name, message = neighbour
        misuse = _Misuse(self._watcher, name, message, call, tensors)
        try:
            with _unobserved():
                misuse.explain(in_backward)
        except Exception as ours:
            self._watcher.absorb(ours)
        fault = Fault(message, "", _users_frames(call.stack), None, (), tuple(misuse.notes), name, tuple(misuse.marks))
        self._operands = tensors
        try:
            with contextlib.suppress(Exception):  # whatever happens here, the program gets its own error
                self._tell(fault)
        finally:
            self._operands = []

    def _tell(self, fault: Fault) -> None:
        if self._watcher.failure:
            note = "The tracer met an error of its own (" + self._watcher.failure + "), so this may be incomplete."
            fault = fault._replace(notes=(*fault.notes, note))
        for listener in list(self._listeners):
            listener(fault._replace(torch=str(torch.__version__).partition("+")[0]))

    def _accept(self, fault: Fault) -> None:
        if len(self.faults) < _MAX_FAULTS and not any(_same_cause(fault, earlier) for earlier in self.faults):
            self.faults.append(fault)
            self._on_fault(fault)


def _same_cause(one: Fault, other: Fault) -> bool:
    return one._replace(message="", torch="", notes=()) == other._replace(message="", torch="", notes=())


def trace(mechanism: str = "auto") -> Tracer:
    """A context manager that prints the save and the writes when the error occurs inside it."""
    return Tracer(mechanism)


# ---- Inside the processes of a traced command, where this file is the `sitecustomize` module ----


class _AfterTorchImport:
    """An import hook that calls back once the program has imported torch."""

    def __init__(self, callback: Callable[[], None]) -> None:
        self._callback = callback

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != "torch":
            return None
        finders = [finder for finder in sys.meta_path[sys.meta_path.index(self) + 1 :] if hasattr(finder, "find_spec")]
        spec: Any = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        if spec is None or not hasattr(spec.loader, "exec_module"):
            return spec
        execute = spec.loader.exec_module

        def execute_then_call_back(module: Any) -> None:
            execute(module)
            if module.__name__ == "torch" and self in sys.meta_path:
                sys.meta_path.remove(self)
                self._callback()

        spec.loader.exec_module = execute_then_call_back
        return spec


def _start_in_child() -> None:
    folder = os.path.dirname(_THIS_FILE)

    def leave_record(kind: str, value: Any) -> None:
        descriptor, path = tempfile.mkstemp(dir=folder)
        with open(descriptor, "w") as file:
            json.dump(value, file)
        os.rename(path, path + "." + kind)  # the command's runner never reads half a record

    def on_fault(fault: Fault) -> None:
        try:
            leave_record("fault", fault)
        except OSError:  # this process outlived the command
            _print_fault(fault)

    def start() -> None:
        try:
            Tracer(os.environ.get(_MECHANISM_VARIABLE, "auto"), on_fault).__enter__().watch_uncaught()
        except Exception as error:
            print("inplace-doctor: this process runs untraced: {}".format(error), file=sys.stderr)
            return
        with contextlib.suppress(OSError):
            open(os.path.join(folder, "started"), "w").close()

    sys.path[:] = [entry for entry in sys.path if entry != folder]
    if "torch" in sys.modules:
        start()
    else:
        sys.meta_path.insert(0, _AfterTorchImport(start))
    # Give way to the sitecustomize that this one hides, if there is one.
    ours = sys.modules.pop("sitecustomize")
    _KEPT_ALIVE.append(ours)
    try:
        importlib.import_module("sitecustomize")
    except ImportError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", ours)


_KEPT_ALIVE: List[Any] = []


# ---- Running a command ----


class Run(NamedTuple):
    status: int  # negative: killed by that signal
    faults: List[Fault]
    traced: bool  # whether any of its processes imported torch under the tracer


def _in_terminal_foreground() -> bool:
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return os.name == "nt"


@contextlib.contextmanager
def _forwarding_signals(send: Callable[[int], None]) -> Iterator[None]:
    def forward(number: int, _: Any) -> None:
        from_keyboard = signal.Signals(number).name in ("SIGINT", "SIGQUIT") and _in_terminal_foreground()
        if not from_keyboard:  # the terminal has already sent those to the command
            send(number)

    names = ("SIGINT", "SIGQUIT", "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2")
    numbers = [getattr(signal, name) for name in names if hasattr(signal, name)]
    # One that is ignored, as under nohup, has to stay so for the command to inherit that.
    previous = {n: signal.signal(n, forward) for n in numbers if signal.getsignal(n) != signal.SIG_IGN}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def _wait_for(command: Sequence[str], environment: Dict[str, str]) -> int:
    started: List[Any] = []
    early: List[int] = []
    with _forwarding_signals(lambda number: started[0].send_signal(number) if started else early.append(number)):
        started.append(subprocess.Popen(command, env=environment, close_fds=False))
        for number in early:
            started[0].send_signal(number)
        return int(started[0].wait())


def _load_fault(path: str) -> Fault:
    def stack(frames: Any) -> Stack:
        return tuple((file, line, function) for file, line, function in frames)

    def site(op: str, frames: Any, package: Any) -> Site:
        return Site(op, stack(frames), package and Package(*package))

    with open(path) as file:
        message, version, backward, saved, writes, notes, error, marks = json.load(file)
    places = tuple((verb, site(*place)) for verb, place in marks)
    sites = tuple(site(*write) for write in writes)
    return Fault(message, version, stack(backward), saved and site(*saved), sites, tuple(notes), error, places)


def run(command: Sequence[str], mechanism: str = "auto") -> Run:
    """Runs `command` with every Python process in it traced. Raises OSError if it cannot be started."""
    with tempfile.TemporaryDirectory(prefix="inplace-doctor-") as folder:
        with open(__file__, "rb") as source, open(os.path.join(folder, "sitecustomize.py"), "wb") as copy:
            copy.write(source.read())
        search_path = os.pathsep.join(filter(None, [folder, os.environ.get("PYTHONPATH")]))
        status = _wait_for(command, {**os.environ, "PYTHONPATH": search_path, _MECHANISM_VARIABLE: mechanism})
        records = [os.path.join(folder, name) for name in os.listdir(folder) if name.endswith(".fault")]
        faults: List[Fault] = []
        for fault in map(_load_fault, sorted(records, key=os.path.getmtime)):
            if not any(_same_cause(fault, earlier) for earlier in faults):  # every rank meets the same one
                faults.append(fault)
        return Run(status, faults[:_MAX_FAULTS], os.path.exists(os.path.join(folder, "started")))


def format_no_fault(outcome: Run) -> str:
    if outcome.traced:
        return 'inplace-doctor: no backward pass raised "{}", and no related error occurred.'.format(_ERROR)
    return (
        "inplace-doctor: nothing was traced. Either the command never imported torch, or its Python did not get "
        "PYTHONPATH (python -E, -I or -S, sudo, a container, another machine)."
    )


def start_failure(command: Sequence[str], error: OSError) -> Tuple[str, int]:
    """The message for a command that could not start, and the status that a shell would give."""
    message = "inplace-doctor: cannot run {}: {}".format(_printable(command[0]), error.strerror)
    if command[0].endswith(".py"):
        message += ". Give the whole command, as in: python " + _printable(command[0])
    return message, 127 if isinstance(error, FileNotFoundError) else 126


def exit_like(status: int) -> None:
    """Ends this process the way that the command ended."""
    if status < 0:
        import resource

        sys.stderr.flush()
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # ours would replace the command's core dump
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    sys.exit(status if status >= 0 else 128 - status)


def _main(arguments: List[str]) -> None:
    if arguments in ([], ["--"], ["-h"], ["--help"]):
        print(__doc__.replace("agent", os.path.splitext(os.path.basename(__file__))[0]), file=sys.stderr)
        sys.exit(0 if arguments in (["-h"], ["--help"]) else 2)
    command = arguments[1:] if arguments[0] == "--" else [sys.executable, *arguments]
    try:
        outcome = run(command, os.environ.get(_MECHANISM_VARIABLE, "auto"))
    except OSError as error:
        message, status = start_failure(command, error)
        print(message, file=sys.stderr)
        sys.exit(status)
    for fault in outcome.faults:
        _print_fault(fault)
    if not outcome.faults:
        print(format_no_fault(outcome), file=sys.stderr)
    exit_like(outcome.status)


try:
    _START_FOLDER = os.getcwd()  # old Pythons keep a script's path relative, and programs change folder
except OSError:
    _START_FOLDER = os.sep

if __name__ == "__main__":
    _main(sys.argv[1:])
elif __name__ == "sitecustomize":
    _start_in_child()
