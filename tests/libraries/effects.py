"""What a call does to its tensors, as real torch shows it and as the analysis has it.

An effect is "saves T" (a later write to T fails the backward pass), "writes T" or "shares T" (with the result `y`).
Of a call that "gives a tuple", the first item counts as the result.
"""

import re
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch.utils.checkpoint import checkpoint

from bot.autograd.context import Context
from bot.faults.overwritten import find_faults
from bot.fixes.sharing.calls import _HAND_BACK
from bot.search import entries
from bot.search.runs import Runner
from bot.source import SourceTree
from tests.libraries.torch_calls import TENSORS
from tests.ops.installed import INSTALLED

_IMPORTS = (
    "import torch, torch.nn.functional as F\nfrom torch import nn\nfrom torch.utils.checkpoint import checkpoint\n"
)


class Analysed(NamedTuple):
    effects: set[str]
    may_hand_back: bool  # to a patch's proof. It reads containers and functions by other means than its list of layers


def tensors_of(call):
    words = set(re.findall(r"\b\w+\b(?![=('])", f"{call.layer} {call.result}"))
    return [name for name in TENSORS if name in words]


def source_of(call, mode):
    lines = call.setup.splitlines()
    lines += [f"{name} = {TENSORS[name].format(shape=call.shape)}" for name in tensors_of(call)]
    lines += [f"layer = {call.layer}.{mode}()"] if call.layer else []
    return "\n".join([*lines, f"y = {call.result}", "if isinstance(y, tuple): y, _ = y[0], torch.ones(1).neg_()", ""])


def run_in_torch(code, call):
    names = {"torch": torch, "nn": torch.nn, "F": F, "checkpoint": checkpoint}
    torch.manual_seed(0)
    exec(code, names)
    targets = {name: [names[name]] for name in (*tensors_of(call), "y")}
    targets["rest"] = [names["_"]] if "_" in names else []
    return targets | ({"parameters": list(names["layer"].parameters())} if call.layer else {})


def is_accepted(call):
    """An option need not suit every function that has a parameter of its name."""
    try:
        run_in_torch(source_of(call, "train"), call)
    except (RuntimeError, ValueError, TypeError, AssertionError):
        return False
    return True


def _fails(loss):
    try:
        loss.backward()
    except RuntimeError as error:
        # The second text replaces the first where the saved tensor is an item of unbind().
        if "modified by an inplace operation" not in str(error) and "is a view and its base" not in str(error):
            raise
        return True
    return False


def in_torch(call, mode):
    code = compile(source_of(call, mode), str(call), "exec")
    targets = run_in_torch(code, call)
    effects = {f"writes {name}" for name in tensors_of(call) if targets[name][0]._version}
    effects |= {"gives a tuple"} if targets.pop("rest") else set()
    for at, name in enumerate([name for name, tensors in targets.items() if tensors]):
        targets = run_in_torch(code, call) if at else targets
        (result,) = targets["y"]
        loss, version = result.sum(), result._version
        for tensor in targets[name]:
            torch.autograd.graph.increment_version(tensor)
        if name != "y" and result._version > version:
            effects.add(f"shares {name}")
        if loss.requires_grad and _fails(loss):
            effects.add(f"saves {name}")
    return effects


def in_analysis(call, mode):
    """Also "unknown", if it met code that it has no summary of."""
    start = f"{_IMPORTS}{source_of(call, mode)}loss = y.sum()\nwith torch.no_grad():\n"
    writes = {name: f"{name}.zero_()" for name in (*tensors_of(call), "y")}
    writes |= {"parameters": "for one in layer.parameters(): one.zero_()"} if call.layer else {}
    program = start + "".join(f"    {write}\n" for write in writes.values()) + "loss.backward()\n"
    tree = SourceTree.from_files({"call.py": program.encode()})
    trace = Runner(tree, Context(versions=(INSTALLED,), device="cpu")).run(entries.script("call.py"))

    saved = {fault.save.tensor.storage for fault in find_faults(trace) if fault.backward and not fault.guesses}
    lines = dict(enumerate(writes, start.count("\n") + 1))
    memory = {name: set() for name in writes}
    for write in trace.writes:
        if write.site.line in lines:
            memory[lines[write.site.line]].add(write.tensor.storage)
    written = {write.tensor.storage for write in trace.writes if write.site.line not in lines}
    is_unknown = trace.unseen_calls or trace.record.gaps or not memory["y"]
    effects = {
        *(f"saves {name}" for name in memory if memory[name] & saved),
        *(f"writes {name}" for name in tensors_of(call) if memory[name] & written),
        *(f"shares {name}" for name in memory if name != "y" and memory[name] & memory["y"]),
        *("gives a tuple" for write in trace.writes if write.op == "neg_"),
        *(["unknown"] if is_unknown else []),
    }
    lineage = trace.forwards[0].module.cls.lineage if trace.forwards else None
    return Analysed(effects, lineage is None or not lineage.isdisjoint({*_HAND_BACK, "Sequential"}))
