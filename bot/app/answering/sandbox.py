"""Runs analysis of strangers' text and code in a child process with a time and a memory cap."""

from __future__ import annotations

import dataclasses
import io
import logging
import os
import pickle
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from enum import Enum
from importlib import import_module
from typing import Any, Literal, ParamSpec, TypeVar, cast

from bot.app.answering import zygote
from bot.app.answering.services import AnalysisLimit, AnalysisRequest, analyse_here
from bot.internal_errors import STRICT
from bot.model.diagnosis import Diagnosis

_INHERITED = (
    "PATH",
    "PYTHONPATH",
    "PYTHONHOME",
    "PYTHONUSERBASE",
    "LD_LIBRARY_PATH",
    "LANG",
    "LC_ALL",
    "TMPDIR",
    STRICT,
)
# Thread pools do not survive a fork, and tiny tensors gain nothing from them.
_SINGLE_THREADED = {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
_DATA_PACKAGE = "bot.model."
_WARM_UP_SECONDS = 300
_MAX_REPLY_BYTES = 256 << 20

_P = ParamSpec("_P")
_T = TypeVar("_T")

log = logging.getLogger("bot.app.sandbox")


class AnalysisStopped(AnalysisLimit):
    """The child gave no answer, and would give none on a second try. The message is posted."""

    def __init__(self, reason: Literal["time", "memory", "crash", "error"], message: str) -> None:
        super().__init__(message)
        self.reason = reason


class SandboxUnavailable(Exception):
    """The pre-warmed process did not start, or died. The next call starts another."""


class Sandbox:
    """Safe to share between threads. Warming up begins at once and goes on in the background."""

    def __init__(self, seconds: float, memory_mb: int, *, with_torch: bool = True) -> None:
        self._seconds = seconds
        self._memory_mb = memory_mb
        self._with_torch = with_torch
        self._lock = threading.Lock()
        self._start()

    def _start(self) -> None:
        self._control, far_end = socket.socketpair()
        self._control.settimeout(_WARM_UP_SECONDS)
        self._greeting = b""
        arguments = [far_end.fileno(), self._seconds, self._memory_mb, "torch" if self._with_torch else "plain"]
        with far_end:
            self._zygote = subprocess.Popen(
                # -P: the working folder may be somebody's checkout, with a `bot` or `torch` of its own.
                [sys.executable, "-P", "-m", zygote.__name__, *map(str, arguments)],
                env={name: os.environ[name] for name in _INHERITED if name in os.environ} | _SINGLE_THREADED,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[far_end.fileno()],
                start_new_session=True,  # out of reach of Ctrl-C, which asks for a drain
            )

    def _await_zygote(self) -> None:
        if self._zygote.poll() is not None:
            self._control.close()
            self._start()
        if not self._greeting:
            with suppress(OSError):
                self._greeting = self._control.recv(1)
            if not self._greeting:
                self.close()
                raise SandboxUnavailable("the analysis process did not start; its error is on stderr")
            log.info("sandbox ready", extra={"replay": self._greeting == zygote.READY_WITH_TORCH})

    def wait_until_warm(self) -> None:
        with self._lock:
            self._await_zygote()

    def analyse(self, request: AnalysisRequest) -> Diagnosis:
        return self.call(analyse_here, request)

    def call(self, function: Callable[_P, _T], *args: _P.args, **kwargs: _P.kwargs) -> _T:
        """Run a module-level function in a fresh child. It may return plain data, reports and diagnoses."""
        request = pickle.dumps((function, args, kwargs))
        connection, far_end = socket.socketpair()
        with connection:
            with far_end, self._lock:
                self._await_zygote()
                started = time.monotonic()
                with suppress(OSError):  # then no reply comes
                    socket.send_fds(self._control, [b"."], [far_end.fileno()])
            reply = self._exchange(connection, request)
        if not reply.startswith(zygote.FORKED):
            raise SandboxUnavailable("the analysis process died")
        try:
            status, value = _DataUnpickler(io.BytesIO(reply.removeprefix(zygote.FORKED))).load()
        except Exception:  # cut short or not plain data; pickle raises many types for that
            if time.monotonic() - started >= self._seconds:
                raise AnalysisStopped("time", f"it ran for over {self._seconds:g} s") from None
            raise AnalysisStopped("crash", "its process crashed") from None
        if status == "memory":
            raise AnalysisStopped("memory", f"it needed over {self._memory_mb} MB of memory")
        if status != "ok":
            log.error("the analysis raised an exception", extra={"error": value})
            raise AnalysisStopped("error", "it ran into a bug in inplace-doctor")
        return cast(_T, value)

    def _exchange(self, connection: socket.socket, request: bytes) -> bytes:
        connection.settimeout(self._seconds + 5)  # the child's own alarm comes first
        with suppress(OSError):  # a child that ran out of memory while reading has still said so
            connection.sendall(request)
        reply = bytearray()
        with suppress(OSError):
            while len(reply) < _MAX_REPLY_BYTES and (chunk := connection.recv(1 << 20)):
                reply += chunk
        return bytes(reply)

    def close(self) -> None:
        self._control.close()
        if self._zygote.poll() is None:
            with suppress(ProcessLookupError):
                os.killpg(self._zygote.pid, signal.SIGKILL)
            self._zygote.wait()


class _DataUnpickler(pickle.Unpickler):
    """The child has read hostile input, so its reply may build our data classes but call nothing else."""

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("builtins", "getattr"):  # how early releases of Python 3.11 pickle enums
            return _enum_member
        if module.startswith(_DATA_PACKAGE):
            found = vars(import_module(module)).get(name)
            if isinstance(found, type) and (dataclasses.is_dataclass(found) or issubclass(found, Enum | tuple)):
                return found
        raise pickle.UnpicklingError(f"{module}.{name} is not plain data")


def _enum_member(kind: type[Enum], name: str) -> Enum:
    return kind.__members__[name]
