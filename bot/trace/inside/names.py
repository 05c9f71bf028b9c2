"""Names for a program's parameters and buffers that are the same in every run, however a patch changes the graph."""

import collections
import functools
import weakref
from typing import Any, Counter, Dict, Iterator, List, Tuple


class Names:
    def __init__(self) -> None:
        self._names: Dict[int, Tuple[Any, str]] = {}
        self._counts: Counter[str] = collections.Counter()
        self._slots: List[Tuple[Any, str, str]] = []  # a weak reference to a module, an attribute, and its name
        self._held: List[Any] = []

    def _numbered(self, kind: str) -> str:
        self._counts[kind] += 1
        return "{} #{}".format(kind, self._counts[kind])

    def of(self, tensor: Any, name: str = "") -> str:
        """One that no module has registered is named by its shape, and by the order in which such were seen."""
        key = id(tensor)
        if key not in self._names:
            name = name or self._numbered("tensor {}".format(list(tensor.shape)))
            self._names[key] = weakref.ref(tensor, lambda _: self._names.pop(key, None)), name
        return self._names[key][1]

    def follow_modules(self, module_class: Any) -> None:
        for method in ("register_parameter", "register_buffer"):
            setattr(module_class, method, self._noting(getattr(module_class, method)))

    def _noting(self, register: Any) -> Any:
        @functools.wraps(register)
        def register_and_note(module: Any, name: str, *args: Any, **kwargs: Any) -> Any:
            is_new = name not in vars(module).get("_buffers", ()) and name not in vars(module).get("_parameters", ())
            result = register(module, name, *args, **kwargs)
            if is_new:
                label = self._numbered("{}.{}".format(type(module).__name__, name))
                self._slots.append((weakref.ref(module), name, label))
                if _in_slot(module, name) is not None:
                    self.of(_in_slot(module, name), label)
            return result

        return register_and_note

    def hold_modules(self) -> None:
        """Keeps those that are alive now, so that their state can be read after the program's `main` has returned."""
        self._held = self._held or [reference() for reference, _, _ in self._slots]

    def state(self) -> Iterator[Tuple[str, Any]]:
        for reference, attribute, label in list(self._slots):
            module = reference()
            if module is not None and _in_slot(module, attribute) is not None:
                yield label, _in_slot(module, attribute)


def _in_slot(module: Any, name: str) -> Any:
    slots = module._parameters if name in module._parameters else module._buffers
    return slots[name] if name in slots else None  # noqa: SIM401 (TorchScript's have no `get`)
