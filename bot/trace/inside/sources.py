"""Runs patched copies in place of the user's files, under the same names. The files themselves are not touched."""

import builtins
import os
import runpy
import sys
import tokenize
from importlib.machinery import SourceFileLoader
from types import CodeType, FrameType
from typing import Any, Dict, Optional

MAIN_RUNNER = "_run_in_place_of_main"


def substitute(copies: Dict[str, str]) -> None:
    """`copies` maps the real path of each file to that of its patched copy."""

    def copy_of(path: Any) -> Optional[str]:
        return copies.get(os.path.realpath(path)) if isinstance(path, (str, os.PathLike)) else None

    def patched_code(path: str) -> Optional[CodeType]:
        copy = copy_of(path)
        if copy is None:
            return None
        open(copy + ".loaded", "w").close()
        with open(copy, "rb") as file:
            return compile(file.read(), path, "exec", dont_inherit=True)

    get_code, open_text = SourceFileLoader.get_code, tokenize.open

    def get_patched_code(loader: Any, name: str) -> Any:
        return patched_code(loader.path) or get_code(loader, name)  # so a .pyc file is neither read nor written

    def compile_script(source: Any, path: str, *args: Any, **kwargs: Any) -> Any:
        return patched_code(path) or builtins.compile(source, path, *args, **kwargs)

    def _run_in_place_of_main(frame: FrameType, event: str, _: Any) -> None:
        """Python reads the main script in C, past every hook. So take over as its first line is about to run."""
        if frame.f_code.co_name == "_run_module_as_main":
            sys.setprofile(None)
        elif event == "call" and frame.f_globals is vars(sys.modules["__main__"]):
            sys.setprofile(None)
            code = patched_code(frame.f_code.co_filename) if frame.f_back is None else None
            if code is not None:
                sys.call_tracing(exec, (code, frame.f_globals))
                raise SystemExit

    SourceFileLoader.get_code = get_patched_code  # type: ignore[assignment,method-assign]
    vars(runpy)["compile"] = compile_script  # spawned workers load the main script through runpy
    tokenize.open = lambda filename: open_text(copy_of(filename) or filename)  # for tracebacks and TorchScript
    sys.setprofile(_run_in_place_of_main)
