"""Every example program is diagnosed from its real stderr, patched, run, and compared with a reference."""

from pathlib import Path
from unittest import mock

import pytest
import torch

from bot.model.kinds import Error
from bot.rulebook.rules import load_rules
from tests.fixes.patching import patch
from tests.programs.runner import PROGRAMS, difference, recorded_stderr, run

RULES = Path(__file__).parents[2] / "rules"
CHANGES_TRAINING = {"step-before-backward", "graph-carried-across-iterations", "ddp-buffer-broadcast"}


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program.name)
def test_patched_program_matches_a_reference(program, tmp_path):
    patched = patch(program.copy_to(tmp_path), program.recorded)
    assert patched.fix, patched.finding.no_fix_reason
    differences = [difference(patched.run.result, run(reference).result) for reference in program.references]
    assert None in differences, (patched.fix.diff, differences)
    moves_an_update = patched.fix.strategy == "reorder"
    assert patched.fix.safety == ("review" if program.rule in CHANGES_TRAINING or moves_an_update else "safe")


def training_of(script):
    """The last loss, and each parameter's final value and gradient."""
    parameters, losses, backward = [], [], torch.Tensor.backward

    def noting(loss, *args, **kwargs):
        losses.append(loss.detach())
        return backward(loss, *args, **kwargs)

    torch.manual_seed(0)
    hook = torch.nn.modules.module.register_module_parameter_registration_hook(lambda *made: parameters.append(made[2]))
    with hook, mock.patch.object(torch.Tensor, "backward", noting):
        assert not run(script).failed
    return {"loss": losses[-1], "weights": parameters, "gradients": [parameter.grad for parameter in parameters]}


@pytest.mark.parametrize(
    "rule",
    sorted(one.id for one in load_rules().values() if one.kind.error is Error.OVERWRITTEN_SAVE and one.strategies),
)
def test_patched_example_of_a_rule_trains_like_its_fixed_one(rule, tmp_path):
    script = tmp_path / "broken.py"
    script.write_bytes((RULES / rule / "broken.py").read_bytes())
    patched = patch(script, recorded_stderr(RULES / rule), error="RuntimeError")
    assert patched.fix, patched.finding.no_fix_reason
    assert difference(training_of(script), training_of(RULES / rule / "fixed.py")) is None, patched.fix.diff
