"""Options of torch's own layers that change what is saved. The analysis has to fail where real torch does."""

import pytest

from bot.autograd.context import Context
from bot.doctor import diagnose
from bot.faults.overwritten import find_faults
from bot.report import parse_report
from bot.search import entries
from bot.search.runs import Runner
from bot.source import SourceTree
from tests.fixes.patching import script_in
from tests.programs.runner import ERROR, run

START = """
    from torch.utils.checkpoint import checkpoint

    x = nn.Conv2d(2, 2, 1)(torch.randn(1, 2, 4, 4))
    block = nn.Sequential(nn.Conv2d(2, 2, 1), nn.ReLU())
    labels, weights = torch.zeros(1, 4, 4, dtype=torch.long), torch.ones(2)
"""
CASES = {
    f"checkpoint, reentrant {mode}, {name}": (fails, f"y = checkpoint(block, x, use_reentrant={mode})\n{name} += 1")
    for mode in (True, False)
    for name, fails in (("x", True), ("y", False))
} | {
    f"convolution, {mode}": (mode != "circular", f"y = nn.Conv2d(2, 2, 3, 1, 1, padding_mode='{mode}')(x)\nx += 1")
    for mode in ("zeros", "reflect", "replicate", "circular")
} | {
    f"embedding, {option}": (fails, f"""
table = nn.Embedding.from_pretrained(torch.ones(3, 4){option})
y = table(labels).sum() + x
labels += 1""")
    for option, fails in (("", False), (", freeze=False", True))
} | {
    "cross entropy's weights": (True, "y = nn.CrossEntropyLoss(weight=weights)(x, labels)\nweights *= 2"),
    "negative likelihood's weights": (True, "y = nn.NLLLoss(weights)(x, labels)\nweights *= 2"),
    "local response norm": (True, "y = nn.LocalResponseNorm(2)(x)\nx += 1"),
    "reflection": (True, "y = nn.ReflectionPad2d(1)(x)\nx += 1"),
    "zero padding": (False, "y = nn.ZeroPad2d(1)(x)\nx += 1"),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_the_analysis_fails_where_torch_does(name, tmp_path):
    fails, body = CASES[name]
    script = script_in(tmp_path, START, body, "\ny.sum().backward()\n")
    trace = Runner(SourceTree.from_folder(tmp_path), Context()).run(entries.script(script.name))

    assert (ERROR in run(script).stderr) == fails
    assert any(not fault.guesses for fault in find_faults(trace)) == fails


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
