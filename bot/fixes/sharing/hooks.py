"""Forward hooks that the repository registers in code that the run did not get to."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Final

from bot.fixes.sharing.calls import is_invasive
from bot.fixes.sharing.knowledge import Knowledge, Scope
from bot.fixes.sharing.shares import Holder, Summary
from bot.fixes.syntax import FUNCTIONS, called_name, receiver_of

_REGISTER: Final = ("register_forward_hook", "register_forward_pre_hook")


class UnseenHooks:
    def __init__(self, knowledge: Knowledge, summary_of: Callable[[Scope], Summary | None]) -> None:
        self._knowledge, self._summary_of = knowledge, summary_of

    @cached_property
    def _registrations(self) -> list[tuple[str, ast.Module, ast.Call]]:
        tree = self._knowledge.revision.tree
        paths = [path for path in tree.python_paths if b".register_forward_" in tree.read(path)]
        paths = [path for path in paths if b"torch" in tree.read(path)]  # other frameworks have the same method
        return [
            (path, module, part)
            for path in paths
            if (module := tree.parse(path))
            for part in ast.walk(module)
            if isinstance(part, ast.Call) and called_name(part) in _REGISTER and not self._knowledge.has_run(part)
        ]

    def on(self, call: ast.Call) -> Holder | None:
        """One that may keep a tensor. Where it is put on an attribute, this call has to use the same name."""
        for path, module, registration in self._registrations:
            attribute = getattr(receiver_of(registration), "attr", None)
            if attribute in (None, getattr(call.func, "attr", None)):
                hooks = list(_functions(module, registration))
                if (attribute and not hooks) or any(self._keeps(path, hooks)):
                    return Holder("may be kept by the forward hook", path, registration.lineno)
        return None

    def _keeps(self, path: str, hooks: list[ast.AST]) -> Iterator[bool]:
        for hook in hooks:
            summary = self._summary_of(Scope(path, hook))
            yield summary is None or is_invasive(summary, hook)


def _functions(module: ast.Module, registration: ast.Call) -> Iterator[ast.AST]:
    for hook in registration.args[:1]:
        name = getattr(hook, "id", None) or getattr(hook, "attr", None)
        named = (part for part in ast.walk(module) if isinstance(part, FUNCTIONS) and part.name == name)
        yield from [hook] if isinstance(hook, ast.Lambda) else named
