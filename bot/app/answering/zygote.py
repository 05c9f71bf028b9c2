"""The sandbox's far side: a process that loads everything once, then forks one capped child per request.

It is started afresh with a scrubbed environment, so neither it nor its children ever held a credential.
"""

from __future__ import annotations

import gc
import importlib
import logging
import os
import pickle
import pkgutil
import resource
import signal
import socket
import sys
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import NoReturn

from bot.app.logs import configure_logging, describe_failure
from bot.internal_errors import raise_if_strict
from bot.replay import warm_up

READY = b"r"
READY_WITH_TORCH = b"t"
FORKED = b"f"
_PRELOADED = ("report", "source", "engine", "autograd", "search", "judge", "diagnosis", "fixes")
_SAMPLE_SOURCE = b"import torch\ny = torch.ones(2, requires_grad=True).relu()\ny += 1\ny.sum().backward()\n"
_SAMPLE_REPORT = """With torch 1.10.1, `python train.py` gives:
Traceback (most recent call last):
  File "train.py", line 4, in <module>
    y.sum().backward()
RuntimeError: one of the variables needed for gradient computation has been modified by an inplace operation: \
[torch.FloatTensor [2]], which is output 0 of ReluBackward0, is at version 1; expected version 0 instead.
"""

log = logging.getLogger("bot.app.sandbox")


def _warm_up(with_torch: bool) -> bytes:
    """Import now what the package imports lazily, or every child would pay for it again."""
    importlib.import_module("bot.app.answering.services")
    for name in _PRELOADED:
        spec = find_spec(f"bot.{name}")
        for module in pkgutil.iter_modules(spec.submodule_search_locations or [] if spec else []):
            importlib.import_module(f"bot.{name}.{module.name}")
    _rehearse()
    if with_torch and find_spec("torch"):
        try:
            warm_up()
            return READY_WITH_TORCH
        except Exception as error:  # a broken torch costs the replay, not the diagnosis
            raise_if_strict(error)
            configure_logging("WARNING")
            # The error's text may be logged: this process has read nobody's issue or code.
            log.warning("torch failed to load, so nothing is replayed: %s", error, exc_info=True)
    sys.modules["torch"] = None  # type: ignore[assignment]  # children now see it as not installed
    return READY


def _rehearse() -> None:
    """One small diagnosis compiles the patterns and loads the rules and the op table. No replay: see `warm_up`."""
    from bot.doctor import diagnose
    from bot.report import parse_report
    from bot.rulebook.rules import load_rules
    from bot.source import SourceTree

    load_rules()
    diagnose(parse_report(_SAMPLE_REPORT), SourceTree.from_files({"train.py": _SAMPLE_SOURCE}))


def _cap_memory(megabytes: int) -> None:
    try:
        pages = int(Path("/proc/self/statm").read_text().split()[0])
    except OSError:  # not Linux, and only Linux enforces this limit
        return
    # On top of what is mapped already: torch alone reserves gigabytes that it never touches.
    limit = pages * resource.getpagesize() + (megabytes << 20)
    with suppress(ValueError):  # the operator's own limit is lower
        resource.setrlimit(resource.RLIMIT_AS, (limit, limit))


def _answer(connection: socket.socket, seconds: float, megabytes: int) -> NoReturn:
    try:
        connection.sendall(FORKED)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        # With no handler the alarm ends the process, also in the middle of C code.
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.setitimer(signal.ITIMER_REAL, seconds)
        os.nice(5)  # acknowledgements and heartbeats come first
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with suppress(OSError):  # should the machine run out of memory, this is the process to kill
            Path("/proc/self/oom_score_adj").write_text("1000")
        _cap_memory(megabytes)
        try:
            function, args, kwargs = pickle.load(connection.makefile("rb"))
            reply = pickle.dumps(("ok", function(*args, **kwargs)))
        except MemoryError:
            reply = pickle.dumps(("memory", ""))
        except BaseException as error:
            reply = pickle.dumps(("error", describe_failure(error)))
        connection.sendall(reply)
        connection.shutdown(socket.SHUT_WR)  # sooner than the exit, which has torch's pages to unmap
    finally:
        os._exit(0)


def main(control: socket.socket, seconds: float, megabytes: int, with_torch: bool) -> None:
    # A service manager signals every process at once, and running analyses have to finish for the drain.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    ready = _warm_up(with_torch)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # no zombies
    gc.freeze()  # or a child's first collection would copy every page
    # What analysis writes to stderr, such as a SyntaxWarning, quotes source.
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())
    with suppress(ConnectionError):
        control.sendall(ready)
        while descriptors := socket.recv_fds(control, 1, 1)[1]:
            with socket.socket(fileno=descriptors[0]) as connection:
                if os.fork() == 0:
                    control.close()
                    _answer(connection, seconds, megabytes)
    if os.getpgrp() == os.getpid():  # the worker is gone, so nobody waits for the children's answers
        os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    main(socket.socket(fileno=int(sys.argv[1])), float(sys.argv[2]), int(sys.argv[3]), sys.argv[4] == "torch")
