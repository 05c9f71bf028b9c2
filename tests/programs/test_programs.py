"""The programs fail as they claim to, and their references mean what the programs mean."""

import subprocess
import sys

import pytest
import torch

from bot.model.kinds import Error
from bot.report import parse_report
from bot.rulebook.rules import load_rules
from tests.programs.runner import ERROR, PROGRAMS, difference, run

# Here the letter of the program is not what its author meant: one loss leaks into another network's gradient, or a
# stale graph is differentiated again. These edits state the meaning.
EDITS = {
    "gan_across_methods": ("loss.backward()", "loss.backward(inputs=list(self.discriminator.parameters()))"),
    "gan_cleared_only_once": ("retain_graph=True", "retain_graph=True, inputs=list(critic.parameters())"),
    "lstm_state_tuple": ("loss = 0", "loss, state = 0, (state[0].detach(), state[1].detach())"),
    "memory_kept_on_module": ("recur(self.memory)", "recur(self.memory.detach())"),
    "old_policy_keeps_graph": ("- old_log_probs", "- old_log_probs.detach()"),
    "rnn_state_not_detached": ("3), hidden)", "3), hidden.detach())"),
    "running_loss_backpropagated": ("= loss +", "= loss.detach() +"),
    "step_and_backward_swapped": ("loss.backward()", "loss.backward(); optimizer.step(); optimizer.zero_grad()"),
}
FURTHER_EDITS = {
    "gan_across_methods": ("retain_graph=True", "retain_graph=True, inputs=list(self.generator.parameters())"),
}


def each(programs):
    return pytest.mark.parametrize("program", programs, ids=lambda program: program.name)


def test_programs_cover_every_fault_kind():
    rules = load_rules()
    assert {rules[program.rule].kind for program in PROGRAMS} == {
        rule.kind for rule in rules.values() if rule.kind.error is Error.OVERWRITTEN_SAVE
    }


@each(PROGRAMS)
def test_program_raises_this_error(program):
    stderr = program.stderr()
    assert ERROR in stderr
    assert load_rules()[program.rule].fits(parse_report(stderr))
    assert program.culprits


@each(PROGRAMS)
def test_references_run_and_differ_from_each_other(program):
    runs = [run(reference) for reference in program.references]
    assert runs
    for outcome in runs:
        assert outcome.result, outcome.stderr
        assert all(tensor.isfinite().all() and tensor.any() for tensor in outcome.result.values())
    for other in runs[1:]:
        assert other.result.keys() == runs[0].result.keys()
        assert difference(other.result, runs[0].result)


@each(PROGRAMS)
def test_a_reference_equals_the_program_when_autograd_saves_copies(program, tmp_path):
    script = program.copy_to(tmp_path)
    for old, new in (edits[program.name] for edits in (EDITS, FURTHER_EDITS) if program.name in edits):
        (path,) = (path for path in tmp_path.iterdir() if old in path.read_text())
        path.write_text(path.read_text().replace(old, new))
    with torch.autograd.graph.saved_tensors_hooks(lambda tensor: tensor.detach().clone(), lambda tensor: tensor):
        outcome = run(script)
    assert outcome.result, outcome.stderr
    differences = [difference(outcome.result, run(reference).result) for reference in program.references]
    assert None in differences, differences


def test_the_runner_prints_what_python_prints():
    script = next(program.script for program in PROGRAMS if program.name == "softmax_masked_in_place")
    real = subprocess.run([sys.executable, script], capture_output=True, text=True, check=False)
    assert run(script).stderr == real.stderr
    assert not torch.is_anomaly_enabled()


def test_the_runner_forgets_a_programs_modules(tmp_path):
    (tmp_path / "program.py").write_text("from helper import result\n")
    for value in (1, 2):
        (tmp_path / "helper.py").write_text(f"result = {value}\n")
        assert run(tmp_path / "program.py").result == value


@pytest.mark.parametrize(
    "other",
    [None, {}, {"x": None}, {"x": torch.ones(1, 2)}, {"x": torch.ones(2).double()}, {"x": torch.ones(2) * 1.001}],
)
def test_difference_notices(other):
    assert difference(other, {"x": torch.ones(2)})
