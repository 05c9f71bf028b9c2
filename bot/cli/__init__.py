"""The command line. Each command imports what it needs when it runs, so that start-up stays quick."""

from __future__ import annotations

import gc
import os
import sys

# These run once and end, so finding garbage, or freeing it on the way out, would only cost time.
_ONE_SHOT = ("diagnose", "explain", "scan", "rules")
_BROKEN_PIPE = 141


def main() -> None:
    one_shot = len(sys.argv) > 1 and sys.argv[1] in _ONE_SHOT
    if one_shot:
        gc.disable()
    from bot.cli.app import build_app

    try:
        build_app(sys.argv[1:2])(prog_name="inplace-doctor")
    except SystemExit as end:
        if not one_shot or not isinstance(end.code, int):
            raise
        try:
            sys.stdout.flush()
            sys.stderr.flush()
        except BrokenPipeError:
            os._exit(_BROKEN_PIPE)
        os._exit(end.code)
