"""Writes down what a process computes, one JSON event a line, and halts it at the error or when it has gone far enough.

loss       what a backward pass starts from        step   the gradients that an optimizer applies
gradients  what that pass left on its leaves       read   a value that the program takes out of a tensor
raised     another error in a backward pass        state  the modules' parameters and buffers, at the end
failed     an error that the tracer knows          stopped
"""

import atexit
import collections
import contextlib
import functools
import itertools
import json
import os
import signal
import sys
import threading
import time
import zlib
from typing import Any, Callable, Counter, Dict, Iterator, List, Optional, Sequence

from .names import Names
from .seeds import process_name
from .sketch import Sketcher

_ERROR = "modified by an inplace operation"
_READERS = ("item", "tolist", "numpy", "__array__", "__float__", "__int__", "__format__", "__repr__")
_READS_A_PASS = 100
_FIRST_PASSES = 4  # before the failure, only these are recorded in full; the others by their losses
_PASSES_A_STEP = 100  # ends a run whose optimizer never steps


class Recorder:
    def __init__(self, torch: Any, folder: str, plan: Dict[str, Any]) -> None:
        self._torch, self._folder, self._plan = torch, folder, plan
        self._libraries = (os.path.dirname(torch.__file__) + os.sep, os.path.dirname(__file__) + os.sep)
        self._sketch, self._names = Sketcher(torch), Names()
        self._thread = threading.local()
        self._optimizers = itertools.count(1)
        self._has_optimizer = False
        self._reset()

    def _reset(self) -> None:
        self._pid, self._lock = os.getpid(), threading.RLock()
        self._descriptor: Optional[int] = None
        self._goal: Optional[int] = None  # the passes before this process's latest failure
        self._passes = self._steps = 0
        self._steps_beyond: Counter[int] = collections.Counter()
        self._reads: List[Dict[str, Any]] = []
        self._open_passes: Dict[int, List[Any]] = {}  # the leaves of each thread's backward pass

    def install(self) -> None:
        self._names.follow_modules(self._torch.nn.Module)
        self._watch_backward()
        self._watch_other_errors()
        self._watch_optimizers()
        self._watch_exceptions()
        self._watch_reads()
        atexit.register(self._at_exit)

    # ---- The record ----

    def _open(self) -> None:
        """Only processes that train leave a record."""
        if self._pid != os.getpid():
            self._reset()
        with self._lock:
            numbers = itertools.count(1)
            while self._descriptor is None:
                name = "{}-{}".format(process_name(), next(numbers))
                with contextlib.suppress(FileExistsError):
                    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_APPEND
                    self._descriptor = os.open(os.path.join(self._folder, name + ".events"), flags, 0o600)
                    self._goal = self._plan["goals"].get(name)

    def _write(self, kind: str, **details: Any) -> None:
        with self._lock:
            assert self._descriptor is not None
            events = [*self._reads, dict(details, kind=kind, passes=self._passes, steps=self._steps)]
            self._reads = []
            with open(self._descriptor, "w", closefd=False) as file:
                file.writelines(json.dumps(event) + "\n" for event in events)

    def _is_detailed(self) -> bool:
        return bool(self._passes < _FIRST_PASSES or self._passes >= self._plan["first_failure"])

    @contextlib.contextmanager
    def _unobserved(self) -> Iterator[None]:
        """Neither the tracer, nor the program's own modes, nor the recorder itself may see these reads."""
        was_reading, self._thread.is_reading = getattr(self._thread, "is_reading", False), True
        try:
            with getattr(self._torch._C, "DisableTorchFunction", contextlib.ExitStack)():
                yield
        finally:
            self._thread.is_reading = was_reading

    def _gradients(self, leaves: Sequence[Any]) -> Dict[str, Any]:
        with self._unobserved():
            named = {self._names.of(leaf): leaf for leaf in leaves}
            return {name: None if leaf.grad is None else self._sketch(leaf.grad) for name, leaf in named.items()}

    def _write_state(self) -> None:
        with self._unobserved():
            self._write("state", values={name: self._sketch(tensor) for name, tensor in self._names.state()})

    def _at_exit(self) -> None:
        if self._descriptor is not None and self._pid == os.getpid():
            self._write_state()

    def _halt(self, kind: str, **details: Any) -> None:
        """Waits to be ended with the rest of the command, so that no handler or later command of a script runs."""
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(AttributeError, OSError, ValueError):  # the program may have closed it
                stream.flush()
        self._write(kind, **details)
        try:
            while os.path.exists(os.path.join(self._folder, "running")):
                time.sleep(0.05)
        finally:
            os._exit(1)

    def _watch_other_errors(self) -> None:
        """The tracer knows their words, and sees those that no backward pass raises."""
        tracer = getattr(self._torch.autograd.Variable._execution_engine, "inplace_doctor_tracer", None)
        if tracer is None:
            return

        def halt(fault: Any) -> None:
            if _ERROR not in fault.message:
                self._open()
                with self._unobserved():
                    tensors = [one for one in tracer._operands if isinstance(one, self._torch.Tensor)]
                    # A restricted view refuses to show its node.
                    bases = [one if one._base is None or not one._base.requires_grad else one._base for one in tensors]
                    leaves = self._leaves(bases) + [one for one in bases if one.requires_grad and one.is_leaf]
                    names = dict.fromkeys(map(self._names.of, leaves))
                self._halt("failed", values=names, error=fault.error)

        tracer._listeners.append(halt)

    # ---- Backward passes ----

    def _watch_backward(self) -> None:
        variable = self._torch.autograd.Variable
        engine = variable._execution_engine

        def run_backward(_: Any, *args: Any, **kwargs: Any) -> Any:
            roots = args[0] if args else kwargs.get("tensors", ())
            if any(type(root).__module__.startswith("torch._subclasses") for root in roots):
                return engine.run_backward(*args, **kwargs)  # a compiler traces it, on tensors without data
            self._open()
            if self._plan["retains"]:
                args = (*args[:2], True, *args[3:]) if len(args) > 2 else args
                kwargs.update({"keep_graph": True} if "keep_graph" in kwargs else {})
            return self._backward(roots, functools.partial(engine.run_backward, *args, **kwargs))

        variable._execution_engine = type("Engine", (type(engine),), {"run_backward": run_backward})()

    def _outer_pass(self) -> Optional[List[Any]]:
        """A reentrant checkpoint runs a backward inside the backward, on a GPU in one of torch's own threads."""
        if isinstance(threading.current_thread(), threading._DummyThread):
            return next(iter(list(self._open_passes.values())), None)
        return self._open_passes.get(threading.get_ident())

    def _backward(self, roots: Sequence[Any], run: Callable[[], Any]) -> Any:
        outer = self._outer_pass()
        if outer is not None:
            outer += [leaf for leaf in self._leaves(roots) if isinstance(leaf, self._torch.nn.Parameter)]
            return run()
        self._begin_pass(roots)
        is_detailed = self._is_detailed()
        leaves = self._open_passes[threading.get_ident()] = self._leaves(roots) if is_detailed else []
        try:
            results = run()
        except Exception as error:
            if _ERROR in str(error):
                self._halt("failed")
            self._write("raised", error=_describe(error))
            raise
        finally:
            del self._open_passes[threading.get_ident()]
        values = self._gradients(leaves) if is_detailed and not results else {}
        with self._unobserved():
            for index, result in enumerate(results if results and is_detailed else ()):
                values["input {} of grad()".format(index + 1)] = None if result is None else self._sketch(result)
        with self._lock:
            self._write("gradients", values=values)
            self._passes += 1
        return results

    def _begin_pass(self, roots: Sequence[Any]) -> None:
        if self._passes >= self._plan["first_failure"]:
            self._names.hold_modules()
        with self._unobserved():
            tensors = [root for root in roots if isinstance(root, self._torch.Tensor)]
            values = {str(index): self._sketch(root) for index, root in enumerate(tensors)}
            random_state = zlib.crc32(bytes(self._torch.get_rng_state().tolist())) if not self._passes else None
            self._write("loss", values=values, random_state=random_state)
        if self._has_gone_far_enough():  # only now, so that this loss shows what the last step did
            self._write_state()
            self._halt("stopped")

    def _has_gone_far_enough(self) -> bool:
        if self._goal is None or self._passes <= self._goal:
            return False
        wanted: int = self._plan["steps"]
        most_passes = wanted * _PASSES_A_STEP if self._has_optimizer else wanted
        has_stepped = max(self._steps_beyond.values(), default=0) >= wanted
        return has_stepped or self._passes - self._goal >= most_passes

    def _leaves(self, roots: Sequence[Any]) -> List[Any]:
        with self._unobserved():
            pending = [root.grad_fn if hasattr(root, "grad_fn") else root.node for root in roots]
        seen, leaves = set(), []
        while pending:
            node = pending.pop()
            if node is not None and node not in seen:
                seen.add(node)
                pending += [child for child, _ in node.next_functions]
                leaves += [node.variable] if type(node).__name__ == "AccumulateGrad" else []
        return leaves

    # ---- Optimizers ----

    def _watch_optimizers(self) -> None:
        base = self._torch.optim.Optimizer
        add_param_group = base.add_param_group
        numbers: Dict[int, int] = {}

        @functools.wraps(add_param_group)
        def add_and_watch(optimizer: Any, *args: Any, **kwargs: Any) -> Any:
            if not optimizer.param_groups:
                numbers[id(optimizer)] = next(self._optimizers)
            result = add_param_group(optimizer, *args, **kwargs)
            self._has_optimizer = True
            with self._unobserved():
                for parameter in _parameters(optimizer):
                    self._names.of(parameter)
            if not hasattr(type(optimizer).step, "inplace_doctor_recorded"):
                type(optimizer).step = self._stepping(type(optimizer).step, numbers)
            return result

        base.add_param_group = add_and_watch

    def _stepping(self, step: Any, numbers: Dict[int, int]) -> Any:
        @functools.wraps(step)
        def recorded_step(optimizer: Any, *args: Any, **kwargs: Any) -> Any:
            if getattr(self._thread, "is_stepping", False):  # a subclass or a wrapper has recorded it
                return step(optimizer, *args, **kwargs)
            self._open()
            passes, parameters = self._passes, _parameters(optimizer) if self._is_detailed() else []
            values = self._gradients(parameters)
            self._thread.is_stepping = True
            try:
                result = step(optimizer, *args, **kwargs)
            finally:
                self._thread.is_stepping = False
            if self._passes != passes:  # a closure has made the gradients
                values = self._gradients(_parameters(optimizer) if self._is_detailed() else [])
            with self._lock:
                number = numbers.get(id(optimizer), 0)
                self._write("step", optimizer=number, values=values)
                self._steps += 1
                if self._goal is not None and self._passes > self._goal:
                    self._steps_beyond[number] += 1
            return result

        recorded_step.inplace_doctor_recorded = True  # type: ignore[attr-defined]
        return recorded_step

    # ---- What else the program shows ----

    def _watch_reads(self) -> None:
        """A metric or a log line can depend on a write that no loss depends on."""
        tensor_class, compile_model = self._torch.Tensor, getattr(self._torch, "compile", None)
        own = {name: vars(tensor_class).get(name) for name in _READERS}
        for name in _READERS:
            setattr(tensor_class, name, self._reading(getattr(tensor_class, name)))
        if compile_model is None:
            return

        @functools.wraps(compile_model)
        def stop_then_compile(*args: Any, **kwargs: Any) -> Any:
            while own:  # the compiler would break its graphs at these wrappers, and compile the recorder
                name, method = own.popitem()
                delattr(tensor_class, name) if method is None else setattr(tensor_class, name, method)
            return compile_model(*args, **kwargs)

        self._torch.compile = stop_then_compile

    def _reading(self, method: Any) -> Any:
        @functools.wraps(method)
        def read(tensor: Any, *args: Any, **kwargs: Any) -> Any:
            if getattr(self._thread, "is_reading", False):
                return method(tensor, *args, **kwargs)
            self._thread.is_reading = True
            try:
                result = method(tensor, *args, **kwargs)
            finally:
                self._thread.is_reading = False
            code = sys._getframe(1).f_code
            is_wanted = len(self._reads) < _READS_A_PASS and self._is_detailed()
            if is_wanted and not code.co_filename.startswith(self._libraries):
                place = "{} in {}".format(code.co_name, os.path.basename(code.co_filename))
                with self._unobserved():
                    values = {place: self._sketch(tensor)}
                self._reads.append({"kind": "read", "passes": self._passes, "steps": self._steps, "values": values})
            return result

        return read

    def _watch_exceptions(self) -> None:
        show = sys.excepthook

        def note_and_show(kind: Any, error: BaseException, traceback: Any) -> None:
            with open(os.path.join(self._folder, "exceptions"), "a") as file:
                file.write(json.dumps(_describe(error)) + "\n")
            show(kind, error, traceback)

        sys.excepthook = note_and_show


def _parameters(optimizer: Any) -> List[Any]:
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


def _describe(error: BaseException) -> str:
    lines = str(error).strip().splitlines() or [""]
    # An error from a worker holds that worker's traceback, which ends in the cause.
    line = lines[-1] if any(line.startswith("Traceback (most") for line in lines) else lines[0]
    return "{}: {}".format(type(error).__name__, line).rstrip(": ")
