"""Holds the analysis to the installed torch on every public module and function of `torch.nn`."""

import pytest
from torch import nn

from bot.doctor import diagnose
from bot.model.diagnosis import Verdict
from bot.report import parse_report
from bot.source import SourceTree
from tests.libraries import effects
from tests.libraries.torch_calls import OTHER_CALLS, function_calls, module_calls, public_functions, public_modules
from tests.programs.runner import ERROR

pytestmark = pytest.mark.filterwarnings("ignore")


def by_name(reasons):
    return {name: reason for reason, names in reasons.items() for name in names.split()}


NOT_CALLED = by_name(
    {
        "a base class or container": "Module Container ModuleList ModuleDict ParameterList ParameterDict RNNBase "
        "RNNCellBase",
        "it takes no tensor": "assert_int_or_pair",
        "it has no derivative": "native_channel_shuffle",
        "it is made for low precision on a GPU": "grouped_mm scaled_mm scaled_grouped_mm",
    }
)
# These have no summary, so whatever rests on them is marked as a guess.
LEFT_OUT = by_name(
    {
        "it calls a function of the user's": "TripletMarginWithDistanceLoss triplet_margin_with_distance_loss",
        "its graph depends on the labels or on chunking": "AdaptiveLogSoftmaxWithLoss LinearCrossEntropyLoss "
        "linear_cross_entropy",
        "it is rare, and has no row in the op table": "CrossMapLRN2d conv_tbc FractionalMaxPool2d FractionalMaxPool3d "
        "fractional_max_pool2d fractional_max_pool3d fractional_max_pool2d_with_indices "
        "fractional_max_pool3d_with_indices",
    }
)
# Where the analysis knowingly differs, with the effects that only one of the two has.
DIFFERENT = {
    # Only the fused kernel saves a mask, and only one that it need not convert.
    "F.scaled_dot_product_attention(x, second, third, attn_mask=mask)": {"saves mask"},
    # Before any forward pass a state dict is an unknown value, which spares following every checkpoint that is loaded.
    "nn.Linear(4, 4): layer.state_dict()['weight']": {"shares parameters", "gives a tuple"},
}


def disagreements(call):
    for mode in ("train", "eval") if call.layer else ("train",):
        real, ours = effects.in_torch(call, mode), effects.in_analysis(call, mode)
        if real ^ ours.effects != DIFFERENT.get(str(call), set()):
            yield f"{call} in {mode} mode: torch {sorted(real)}, the analysis {sorted(ours.effects)}"
        if "shares x" in real and "writes x" not in real and not ours.may_hand_back:
            yield f"{call} in {mode} mode hands back its input, which a patch's proof does not know"


@pytest.mark.parametrize("name", [name for name in public_modules() + public_functions() if name not in NOT_CALLED])
def test_the_analysis_has_the_effects_of_torch_with_every_option(name):
    plain, *options = module_calls(name) if isinstance(getattr(nn, name, None), type) else function_calls(name)
    if name in LEFT_OUT:
        assert "unknown" in effects.in_analysis(plain, "train").effects
    else:
        calls = [plain, *filter(effects.is_accepted, options)]
        assert [found for call in calls for found in disagreements(call)] == []


@pytest.mark.parametrize("call", OTHER_CALLS, ids=str)
def test_the_analysis_has_the_effects_of_torch_on_wrappers_and_special_arguments(call):
    assert list(disagreements(call)) == []


def test_a_function_that_only_anomaly_mode_leads_through_is_given_tracked_tensors(tmp_path):
    (tmp_path / "edges.py").write_text(
        "def square(image):\n    return image * image\n\n\n"
        "def sharpen(image):\n    work = image.clone()\n    energy = square(work)\n    work[0] = 1\n    return energy\n"
    )
    report = f"""UserWarning: Error detected in MulBackward0. Traceback of forward call that caused the error:
  File "/home/me/mine.py", line 4, in <module>
  File "/home/me/edges.py", line 7, in sharpen
  File "/home/me/edges.py", line 2, in square
Traceback (most recent call last):
  File "/home/me/mine.py", line 4, in <module>
RuntimeError: one of the variables needed for gradient computation {ERROR}: [torch.FloatTensor [3]], which \
is output 0 of torch::autograd::CopySlices, is at version 1; expected version 0 instead.
"""
    findings = diagnose(parse_report(report), SourceTree.from_folder(tmp_path)).findings
    assert [finding.write.line for finding in findings] == [8]


def test_an_old_torch_names_a_row_of_a_loop_as_a_select():
    program = b"""import torch
layer = torch.nn.Linear(6, 2)
optimizer = torch.optim.SGD(layer.parameters(), 0.1)
penalty = sum(row.norm() for row in layer.weight)
penalty.backward(retain_graph=True)
optimizer.step()
penalty.backward()
"""
    report = f"""I ran `python train.py` on torch 1.5.0.
RuntimeError: one of the variables needed for gradient computation {ERROR}: [torch.FloatTensor [6]], which \
is output 0 of SelectBackward, is at version 2; expected version 1 instead.
"""
    diagnosis = diagnose(parse_report(report), SourceTree.from_files({"train.py": program}))
    assert (diagnosis.verdict, diagnosis.findings[0].write.line) == (Verdict.LOCATED, 6)
