"""Runs one traced command as the leader of a process group, which it ends if its own parent dies.

Arguments: the run's folder, the descriptor of a pipe from the parent, the tracer's mechanism, and the command.
"""

from __future__ import annotations

import os
import pickle
import signal
import sys
import threading
import time
from pathlib import Path

from bot.trace import agent

GRACE_SECONDS = 10  # between asking a command to end and killing it


def _end_with_parent(lifeline: int, folder: Path) -> None:
    os.read(lifeline, 1)
    os.killpg(0, signal.SIGTERM)
    (folder / "running").unlink(missing_ok=True)
    time.sleep(GRACE_SECONDS)
    os.killpg(0, signal.SIGKILL)


def main(folder: Path, lifeline: int, mechanism: str, command: list[str]) -> None:
    os.set_inheritable(lifeline, False)
    signal.signal(signal.SIGTERM, lambda *_: None)  # it is meant for the command, and the outcome is still wanted
    threading.Thread(target=_end_with_parent, args=(lifeline, folder), daemon=True).start()
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(folder / "site"), os.environ.get("PYTHONPATH")]))
    outcome: agent.Run | OSError
    try:
        outcome = agent.run(command, mechanism)
    except OSError as error:
        outcome = error
    (folder / "outcome").write_bytes(pickle.dumps(outcome))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3], sys.argv[4:])
