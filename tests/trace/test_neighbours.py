"""The errors beside the overwritten save: traced, pasted, diagnosed and mended."""

import gc
import os
import runpy
import subprocess
import weakref

import pytest
import torch

from bot import doctor
from bot.cli import mend
from bot.cli.checkout import Checkout
from bot.fixes.diff import unified_diff
from bot.model.diagnosis import FileChange, Fix, Verdict
from bot.model.kinds import Error, Strategy
from bot.model.report import Mark
from bot.report import parse_report
from bot.trace import agent, candidates
from tests.trace import neighbours
from tests.trace.test_block import BLOCK, SITES
from tests.trace.test_fix import HEAD, edited, fix  # noqa: F401

pytestmark = pytest.mark.filterwarnings("ignore:Use of .* on expanded tensors")


@pytest.mark.parametrize("name", neighbours.CASES)
def test_names_the_lines(name, mechanism):
    neighbours.check(agent, name, mechanism)


@pytest.mark.parametrize("python", os.environ.get("OLD_PYTHONS", "").split())
def test_on_an_old_torch(python):
    done = subprocess.run([python, neighbours.__file__], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("name", neighbours.CASES)
def test_the_block_carries_it(name):
    function, error = neighbours.CASES[name]
    tracer = agent.Tracer(on_fault=lambda fault: None)
    neighbours.message_of(function, tracer)
    (fault,) = tracer.faults
    block = agent.format_block(fault, os.getcwd())
    report = parse_report(block)
    assert report.error.kind is report.traced.error is Error(error)
    read = [(mark, stack[-1].line) for mark, stack in report.traced.marks]
    assert read == [(Mark(verb), site.stack[-1][1]) for verb, site in fault.marks]
    assert parse_report(f"{block}\n{BLOCK}").traced == SITES


def test_keeps_no_tensor_and_no_graph(tracer):
    class Witness:
        pass

    def step():
        weight = torch.nn.Parameter(torch.ones(4))
        start = torch.ones(1, requires_grad=True)
        wide = start.expand(4)
        piece, _ = (weight * wide).exp().chunk(2)
        loss = piece.sum()
        loss.grad_fn.metadata["witness"] = witness = Witness()
        loss.backward()
        with pytest.raises(RuntimeError):
            loss.backward()
        with torch.inference_mode():
            made = torch.ones(2)
        return [weakref.ref(one) for one in (weight, start, wide, piece, made, witness)]

    with tracer:
        references = step()
        gc.collect()
        assert [one() is None for one in references] == [True] * 6
    assert len(tracer.faults) == 1


CARRIED = """
cell, head = nn.Linear(3, 3), nn.Linear(3, 1)
optimizer = torch.optim.SGD([*cell.parameters(), *head.parameters()], lr=0.1)
hidden = torch.ones(3)
for step in range(10**9):
    mixed = cell(hidden)
    hidden = mixed.tanh()
    loss = head(hidden).square().sum()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
"""
HOISTED = edited(CARRIED, ("hidden = torch.ones(3)", "hidden = cell(torch.ones(3)).tanh()"))
HOISTED = edited(HOISTED, ("    mixed = cell(hidden)\n    hidden = mixed.tanh()\n", ""))
HEADS = edited(
    CARRIED,
    ("cell(hidden)", "cell(torch.randn(3))"),
    ("    loss.backward()\n", "    loss.backward()\n    hidden.sum().backward()\n"),
)
FILLED = """
embed, head = nn.Linear(3, 3), nn.Linear(3, 1)
optimizer = torch.optim.SGD([*embed.parameters(), *head.parameters()], lr=0.1)
for step in range(10**9):
    tokens = torch.randn(2, 3, requires_grad=True)
    if step > 0:
        tokens[0] = embed(torch.ones(3))
    hidden = head(tokens).tanh()
    optimizer.zero_grad()
    hidden.sum().backward()
    optimizer.step()
"""
COPIES = ("requires_grad=True)", "requires_grad=True).clone()")
DETACHES = ("cell(hidden)", "cell(hidden.detach())")


def hidden_from_reading(source):
    return source.replace("nn.Linear", "eval('nn.Linear')").replace(".backward()", ".__getattribute__('backward')()")


def diagnosed(source, folder):
    (folder / "train.py").write_text(HEAD + source)
    with pytest.raises(RuntimeError), agent.Tracer(on_fault=lambda fault: None) as tracer:
        runpy.run_path(str(folder / "train.py"))
    block = agent.format_block(tracer.faults[0], str(folder))
    block = "\n".join(line for line in block.splitlines() if "test_neighbours" not in line)
    return doctor.diagnose(parse_report(block), Checkout(folder).tree(None))


@pytest.mark.parametrize("is_read", [True, False])
@pytest.mark.parametrize(
    ("source", "rule", "line", "origin"),
    [
        (CARRIED, "state-keeps-freed-graph", "mixed = cell(hidden)", "hidden = mixed.tanh()"),
        (HOISTED, "computed-before-the-loop", "hidden = cell(", "loss = head("),
        (HEADS, "two-backwards-one-graph", "hidden.sum()", "loss."),
    ],
    ids=["carried", "hoisted", "heads"],
)
def test_diagnose_uses_the_block(tmp_path, source, rule, line, origin, is_read):
    diagnosis = diagnosed(source if is_read else hidden_from_reading(source), tmp_path)
    (finding,) = diagnosis.findings
    assert (diagnosis.verdict, finding.rule, finding.traced_only) == (Verdict.LOCATED, rule, not is_read)
    assert line in finding.write.code and origin in finding.origin.code
    assert ("the run-time trace names the same line" in finding.clues) == is_read


def test_a_leaf_that_reading_cannot_see_is_named_without_a_patch(tmp_path):
    (finding,) = diagnosed(
        edited(
            FILLED,
            (
                "torch.randn(2, 3, requires_grad=True)",
                "eval(compile('torch.ones(2, 3).requires_grad_()', '<string>', 'eval'))",
            ),
        ),
        tmp_path,
    ).findings
    assert (finding.error, finding.traced_only, finding.fix) == (Error.LEAF_WRITE, True, None)
    assert "tokens[0] =" in finding.write.code and "tokens = " in finding.origin.code


@pytest.fixture
def offer(monkeypatch):
    """Has `--fix` try these edits, by error."""

    def install(edits):
        def offered(fault, tree, *_):
            for pair in edits[fault.error]:
                change = FileChange("train.py", tree.read("train.py"), edited(tree.text("train.py"), pair).encode())
                yield candidates.Candidate(Fix("safe", Strategy.REORDER, "Do.", (), unified_diff([change]), (change,)))

        monkeypatch.setattr(mend, "candidates_for", offered)

    return install


def test_a_write_is_mended_only_by_a_patch_that_keeps_the_past_and_the_gradients(fix, offer):  # noqa: F811
    useless = ("ones(3))", "ones(3)) * 1")
    starves = ("        tokens[0] =", "        with torch.no_grad(): tokens[0] =")
    changes_the_past = ("requires_grad=True)", "requires_grad=True) * 2")
    offer({"leaf-write": [useless, starves, changes_the_past, COPIES]})
    done = fix(FILLED)
    assert done.rejections[:2] == ["the error is still there", "Linear.weight #1 and 1 more get no gradient any more"]
    assert done.rejections[2].startswith("before the failure, the loss of backward pass 1 is")
    assert done.source == HEAD + edited(FILLED, COPIES)
    assert "optimizer steps: 3" in done.said and "Not compared: anything after the failure" in done.said


def test_a_carried_graph_is_cut_only_where_every_parameter_still_learns(fix, offer):  # noqa: F811
    offer({"second-backward": [("mixed.tanh()", "mixed.tanh().detach()"), DETACHES]})
    done = fix(CARRIED)
    assert done.rejections == ["Linear.weight #1 and 1 more get no gradient any more"]
    assert done.source == HEAD + edited(CARRIED, DETACHES) and "yours to judge" in done.said


def test_merged_passes_equal_the_retained_reference(fix, offer):  # noqa: F811
    offer({"second-backward": [("loss.backward()\n    hidden.sum().backward()", "(loss + hidden.sum()).backward()")]})
    done = fix(HEADS)
    assert done.status == 0 and "the optimizers apply the same gradients (12 compared)" in done.said


@pytest.mark.parametrize("first_step", [0, 2], ids=["save first", "leaf first"])
def test_goes_on_to_the_error_that_a_patch_uncovers(fix, offer, first_step):  # noqa: F811
    write = f"    if step >= {first_step}: hidden *= 2\n"
    source = edited(FILLED, ("    optimizer.zero_grad()\n", write + "    optimizer.zero_grad()\n"))
    right, wrong = (".tanh()", ".tanh().clone()"), ("hidden *= 2", "hidden = hidden * 3")
    offer({"leaf-write": [COPIES], "overwritten-save": [wrong, right]})
    done = fix(source)
    assert done.source == HEAD + edited(source, COPIES, right) and len(done.rejections) == 1


def test_one_patch_may_mend_two_errors(fix, offer):  # noqa: F811
    both = ("cell(hidden)\n    hidden = mixed.tanh()", "cell(hidden.detach())\n    hidden = mixed.tanh().clone()")
    offer({"overwritten-save": [both]})
    done = fix(edited(CARRIED, ("    loss =", "    hidden *= 2\n    loss =")))
    assert done.status == 0 and "optimizer steps: 3" in done.said and "only up to the next error" in done.said


def test_nothing_is_written_where_no_gradient_follows(fix, offer):  # noqa: F811
    offer({"overlapping-write": [(".expand(2)", ".repeat(2)")]})
    done = fix("grid = torch.ones(1).expand(2)\ngrid += 1\n")
    assert done.status == 1 and "no gradient follows it" in done.said
