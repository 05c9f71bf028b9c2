"""Makes autograd keep a copy of what it saves. The program then computes what it means, with no error."""

import contextlib
import threading
from typing import Any, Callable, Iterator


def _copy(tensor: Any) -> Any:
    return tensor.detach().clone()


def keep(torch: Any) -> bool:
    """From now on, in this thread and in later ones. False if this torch has no hooks for it."""
    graph: Any = getattr(torch.autograd, "graph", None)
    if not hasattr(graph, "saved_tensors_hooks"):
        return False
    ours = graph.saved_tensors_hooks(_copy, _copy)  # on the way out too: a custom backward may write to it
    ours.__enter__()
    _enter_in_new_threads(ours)
    _copy_for_other_hooks(graph.saved_tensors_hooks)
    if hasattr(graph, "disable_saved_tensors_hooks"):
        _step_aside_for_transforms(torch, ours)
    return True


def _enter_in_new_threads(hooks: Any) -> None:
    bootstrap = vars(threading.Thread)["_bootstrap_inner"]  # not run(), which subclasses replace

    def bootstrap_with_copies(thread: threading.Thread) -> None:
        with hooks:
            bootstrap(thread)

    threading.Thread._bootstrap_inner = bootstrap_with_copies  # type: ignore[attr-defined]


def _copy_for_other_hooks(hooks_class: Any) -> None:
    """Only the innermost hooks apply, so those of the program, or of a checkpoint, have to be handed the copy."""
    initialise = hooks_class.__init__

    def __init__(hooks: Any, pack_hook: Callable[[Any], Any], unpack_hook: Callable[[Any], Any]) -> None:
        initialise(hooks, lambda tensor: pack_hook(_copy(tensor)), unpack_hook)

    hooks_class.__init__ = __init__


def _step_aside_for_transforms(torch: Any, hooks: Any) -> None:
    """`torch.func` refuses to run under hooks. Inside it, torch's own check holds."""
    disable, state = torch.autograd.graph.disable_saved_tensors_hooks, threading.local()

    @contextlib.contextmanager
    def disable_saved_tensors_hooks(error_message: str) -> Iterator[None]:
        is_nested, state.is_aside = getattr(state, "is_aside", False), True
        if not is_nested:
            hooks.__exit__()
        try:
            with disable(error_message):
                yield
        finally:
            state.is_aside = is_nested
            if not is_nested:
                hooks.__enter__()

    torch.autograd.graph.disable_saved_tensors_hooks = disable_saved_tensors_hooks
