"""The engine, with no plug-in, runs statements in the order that Python does."""

from textwrap import dedent

import pytest

from bot.engine import imports
from bot.engine.codebase import Codebase
from bot.engine.interpreter import Interpreter
from bot.engine.machine import Hints
from tests.diagnosis.support import tree_of

PROGRAMS = {
    "a generator waits at each yield": """
        def numbers():
            log.append("start")
            yield 1
            log.append("between")
            yield from (2, 3)
            log.append("end")
        stream = numbers()
        log.append("made")
        for position, n in enumerate(stream):
            log.append(n + position)
    """,
    "a generator that is left early": """
        def numbers():
            yield 1
            log.append("never")
        log.append(next(numbers()))
    """,
    "a stored generator expression": """
        later = (log.append(n) for n in (1, 2))
        log.append("first")
        list(later)
    """,
    "handlers, else and finally": """
        for key in ("here", "absent"):
            try:
                log.append({"here": 1}[key])
            except KeyError:
                log.append("handled")
            finally:
                log.append("finally")
    """,
    "match": """
        for subject in ("add", (1, 2), {"k": 5}, None):
            match subject:
                case "add" | "sum":
                    log.append("text")
                case (a, b) if a < b:
                    log.append(b)
                case {"k": value}:
                    log.append(value)
                case _:
                    log.append("other")
    """,
    "a class's own __setattr__": """
        class Doubling:
            def __setattr__(self, name, value):
                log.append(name)
                super().__setattr__(name, value * 2)
        holder = Doubling()
        holder.size = 4
        log.append(holder.size)
    """,
    "a context manager made of a generator": """
        from contextlib import contextmanager
        @contextmanager
        def around():
            log.append("in")
            yield 7
            log.append("out")
        with around() as value:
            log.append(value)
    """,
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_log_is_pythons(name):
    source, real = "log = []\n" + dedent(PROGRAMS[name]), {}
    exec(source, real)
    vm = Interpreter(Codebase(tree_of({"a.py": source})), Hints(), "a.py", 10_000, 0.0)
    assert vm.run(lambda: imports.run_module(vm, "a.py", "__main__"))
    assert [item.value for item in vm.imported.modules["a.py"].scope.names["log"].items] == real["log"]
