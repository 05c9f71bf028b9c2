"""Gives every run the same random numbers, whether the program seeds itself, seeds from the clock, or does not seed."""

import hashlib
import itertools
import numbers
import os
import random
import sys
from typing import Any

_REMEMBERED_CALLS = 64  # of each function in each process: some data sets seed for every item


def process_name() -> str:
    """Tells a command's processes apart, and is the same in every run."""
    multiprocessing = sys.modules.get("multiprocessing")
    identity = multiprocessing.current_process()._identity if multiprocessing else ()
    rank = os.environ.get("RANK", "")
    return "_".join(map(str, [rank if rank.isdigit() else "main", *identity]))


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


def _number(*parts: object) -> int:
    return int(_digest(process_name(), *parts)[:7], 16)


class Seeds:
    def __init__(self, folder: str) -> None:
        self._folder = folder  # shared by all the runs

    def pin_python(self) -> None:
        seed, forks = random.seed, []
        seed(_number("random"))
        if hasattr(os, "register_at_fork"):  # since then, a forked child seeds itself from the system
            os.register_at_fork(before=lambda: forks.append(1), after_in_child=lambda: seed(_number(len(forks))))
        self._pin(random, "seed", "a")

    def pin_numpy(self, module: Any) -> None:
        module.seed(_number("numpy"))
        generators, draws = getattr(module, "bit_generator", None), itertools.count()
        if generators is not None:  # where every generator that is given no seed gets its entropy
            generators.randbits = lambda bits: _number("entropy", next(draws))
        for name in ("seed", "default_rng"):
            if hasattr(module, name):
                self._pin(module, name, "seed")

    def pin_torch(self, torch: Any) -> None:
        manual_seed, draws = torch.manual_seed, itertools.count()
        manual_seed(_number("torch"))

        def seed() -> int:
            return int(manual_seed(_number("seed", next(draws))).initial_seed())

        torch.seed = torch.random.seed = seed
        for owner in (torch, torch.random, torch.cuda):
            self._pin(owner, "manual_seed", "seed")
        self._pin(torch.cuda, "manual_seed_all", "seed")

    def _pin(self, module: Any, name: str, keyword: str) -> None:
        function, calls = getattr(module, name), itertools.count()

        def pinned(*args: Any, **kwargs: Any) -> Any:
            given, call = args[0] if args else kwargs.pop(keyword, None), next(calls)
            if given is None:
                given = _number(module.__name__, name, call)
            elif call < _REMEMBERED_CALLS and isinstance(given, (numbers.Integral, float)):
                given = self._first_given(_digest(process_name(), sys.argv, module.__name__, name, call), given)
            return function(given, *args[1:], **kwargs)

        pinned.__module__, pinned.__name__, pinned.__qualname__ = module.__name__, name, name  # so that it pickles
        setattr(module, name, pinned)

    def _first_given(self, call: str, seed: Any) -> Any:
        """The seed that this call had in the first run that made it."""
        path, kind = os.path.join(self._folder, call), float if isinstance(seed, float) else int
        try:
            os.symlink(repr(kind(seed)), path)  # made in one step, and only by the first
        except FileExistsError:
            return kind(os.readlink(path))
        return seed
