"""Makes the runs of `trace --fix` in forks of a process that has imported torch, which takes most of a short run.

The recorder, the tracer and torch are the real ones. How a command is started and ended is tested without this.
"""

import importlib
import multiprocessing
import os
import pickle
import runpy
import sys
import types

from bot.trace import agent, rerun

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["torch", "torch._dynamo", "numpy.random", "bot.trace.rerun", "pytest"])


def _run(script, root, folder, log):
    os.chdir(root)
    output = os.open(log, os.O_WRONLY | os.O_CREAT)
    os.dup2(output, 1)
    os.dup2(output, 2)
    multiprocessing.current_process()._identity = ()
    sys.modules["torch"].set_num_threads(1)
    sys.argv, sys.dont_write_bytecode = [script], True
    sys.path[:0] = [str(folder / "site"), str(root)]
    sys.modules["sitecustomize"] = types.ModuleType("sitecustomize")

    def leave(status=1):
        (folder / "outcome").write_bytes(pickle.dumps(agent.Run(status, tracer.faults, True)))

    tracer = agent.Tracer(on_fault=lambda fault: leave()).__enter__()
    leave()
    exits = []
    sys.modules["atexit"].register = exits.append
    importlib.import_module("_inplace_doctor.start").start(str(folder / "site"))
    try:
        runpy.run_path(str(root / script), run_name="__main__")
        leave(0)
    except Exception:
        sys.excepthook(*sys.exc_info())
    exits[0]()


class WarmRerunner(rerun.Rerunner):
    def _supervise(self, folder, log, events, setup, on_step):
        process = _CONTEXT.Process(target=_run, args=(self.command[-1], self.root, folder, log))
        process.start()
        try:
            return rerun._watch(types.SimpleNamespace(poll=lambda: process.exitcode), events, setup, on_step)
        finally:
            process.kill()
            process.join()
