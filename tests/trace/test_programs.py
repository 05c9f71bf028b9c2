"""The tracer on every example program and rule."""

from pathlib import Path

import pytest
import torch

from bot.report import parse_report
from bot.rulebook.rules import load_rules
from bot.trace import agent
from tests.programs.runner import ERROR, PROGRAMS, marked_lines, recorded_stderr, run

RULES = sorted(rule.folder for rule in load_rules().values() if rule.kind.error == "overwritten-save")
BROKEN = [program.script for program in PROGRAMS] + [rule / "broken.py" for rule in RULES]
FIXED = [reference for program in PROGRAMS for reference in program.references] + [rule / "fixed.py" for rule in RULES]


def each(scripts):
    return pytest.mark.parametrize("script", scripts, ids=lambda script: f"{script.parent.name}/{script.stem}")


@each([script for script in BROKEN if not recorded_stderr(script.parent)])
def test_names_the_true_write(script, tracer):
    plain = run(script)
    with tracer:
        traced = run(script)
    assert ERROR in plain.stderr
    assert traced.stderr.splitlines()[-1] == plain.stderr.splitlines()[-1]

    (fault,) = tracer.faults
    culprits = marked_lines({path.name: path.read_bytes() for path in script.parent.glob("*.py")})
    written = {(Path(write.stack[-1][0]).name, write.stack[-1][1]) for write in fault.writes}
    assert written and written <= culprits
    assert fault.saved and not fault.notes

    pasted = parse_report(agent.format_block(fault, str(script.parent)))
    assert {(stack[-1].path, stack[-1].line) for stack in pasted.traced.writes} == written
    assert (pasted.error.version, pasted.error.shape) == (
        parse_report(plain.stderr).error.version,
        parse_report(plain.stderr).error.shape,
    )


def tensors_after(script, monkeypatch):
    """The script's results, and the gradient of every leaf after each backward pass."""
    gradients, backward = [], torch.Tensor.backward

    def recording(loss, *args, **kwargs):
        nodes, pending = {}, [loss.grad_fn]
        while pending:
            if (node := pending.pop()) is not None and node not in nodes:
                nodes[node] = getattr(node, "variable", None)
                pending += [child for child, _ in node.next_functions]
        backward(loss, *args, **kwargs)
        gradients.extend(leaf.grad.clone() for leaf in nodes.values() if leaf is not None and leaf.grad is not None)

    with monkeypatch.context() as patch:
        patch.setattr(torch.Tensor, "backward", recording)
        torch.manual_seed(0)
        outcome = run(script)
    assert not outcome.failed, outcome.stderr
    return [*gradients, *(outcome.result or {}).values()]


@each(FIXED)
def test_leaves_correct_programs_bit_identical(script, tracer, monkeypatch):
    plain = tensors_after(script, monkeypatch)
    with tracer:
        traced = tensors_after(script, monkeypatch)
    assert plain and not tracer.faults
    torch.testing.assert_close(traced, plain, rtol=0, atol=0)
