"""What reporters give points the search; what contradicts a look-alike keeps it from being blamed."""

import pytest

from bot.render.markdown import render_comment
from tests.diagnosis.support import ask, assert_located, blamed, code, fenced, marked, message_in, stderr_of

GATE = code("""
    class Gate(nn.Module):
        def __init__(self):
            super().__init__()
            self.fc = nn.Linear(6, 6)

        def forward(self, x):
            y = torch.tanh(self.fc(x))
            y *= x  # overwrites
            return y
""")
USE = "from {} import Gate\nimport torch\nGate()(torch.ones(2, {})).sum().backward()\n"


def own_script(tmp_path, library, script):
    """The traceback of a script that is not in the repository."""
    return fenced(stderr_of(tmp_path, library | {"mine.py": script}, "mine.py"))


def test_a_script_that_is_not_shown_makes_the_answer_a_condition(tmp_path):
    library = {"gate.py": GATE}
    diagnosis = ask(own_script(tmp_path, library, USE.format("gate", 6)), library)
    assert_located(diagnosis, library)
    assert render_comment(diagnosis).startswith("**If your script calls `Gate`, `gate.py:11` overwrites")
    assert "If it does not, the write is somewhere else" in render_comment(diagnosis)


def test_a_script_that_is_shown_needs_no_condition(tmp_path):
    files = {"gate.py": GATE, "train.py": USE.format("gate", 6)}
    report = fenced(stderr_of(tmp_path, files))
    assert ask(report, files).findings[0].if_called is None
    pasted = ask(fenced(files["train.py"], "python") + message_in(report), {"gate.py": GATE})
    assert (pasted.verdict, pasted.findings[0].if_called) == ("located", None)


def test_a_literal_size_that_differs_contradicts(tmp_path):
    report = own_script(tmp_path, {"theirs.py": GATE.replace("6", "20")}, USE.format("theirs", 20))
    diagnosis = ask(report, {"gate.py": GATE})
    assert diagnosis.verdict == "suspects" and "spells out differs" in render_comment(diagnosis)
    configurable = GATE.replace("(self):", "(self, width=6):").replace("6, 6", "width, width")
    assert ask(report, {"gate.py": configurable}).verdict == "located"


def test_a_file_that_the_tracebacks_script_cannot_import_is_not_blamed(tmp_path):
    script = {"train.py": USE.format("edited", 6)}
    report = fenced(stderr_of(tmp_path, script | {"edited.py": GATE}))
    files = script | {"edited.py": GATE.replace("y *= x", "y = y * x"), "attic/gate.py": GATE}
    assert ask(report, files).verdict != "located"


def test_anomaly_frames_outside_the_repository_contradict(tmp_path):
    script = "import torch\ntorch.autograd.set_detect_anomaly(True)\n" + USE.format("dependency", 6)
    report = own_script(tmp_path, {"dependency.py": GATE}, script)
    assert ask(report, {"gate.py": GATE}).verdict != "located"
    assert ask(report, {"dependency.py": GATE}).verdict == "located"


HELPERS = {
    f"{name}.py": code(f"def {name}_scores(scores, by):\n    scores {sign}= by.mean()\n    return scores\n")
    for name, sign in (("shift", "-"), ("raise", "+"), ("scale", "*"), ("shrink", "/"))
}


@pytest.mark.parametrize(
    "pointer",
    [
        "",
        "It may be https://example.com/o/r/blob/main/scale.py#L5.",
        "It may be `scores *= by.mean()`.",
        "I call scale_scores on the result.",
    ],
)
def test_one_of_many_latent_writes_is_a_suspect_only_if_the_report_points_at_it(pointer, tmp_path):
    script = (
        "import torch, scale\ny = torch.ones(3, requires_grad=True).exp()\nscale.scale_scores(y, y).sum().backward()"
    )
    diagnosis = ask(pointer + "\n" + own_script(tmp_path, HELPERS, script.replace("y, y", "y, y.detach()")), HELPERS)
    assert (diagnosis.verdict, blamed(diagnosis)) == (("suspects", [("scale.py", 5)]) if pointer else ("unlocated", []))
    assert pointer or "4 lines may write in place here: 4 dependent on the caller." in render_comment(diagnosis)


def test_a_pasted_fragment_is_joined_to_the_functions_that_it_calls(tmp_path):
    library = {"metrics.py": code("def overlap(labels):\n    labels.clamp_(max=2)  # overwrites\n    return labels")}
    fragment = "cost = F.nll_loss(scores, labels)\noverlap(labels)\n"
    start = code("from metrics import *\nscores, labels = torch.ones(5, 3, requires_grad=True), torch.ones(5).long()\n")
    message = message_in(own_script(tmp_path, library, start + fragment + "cost.backward()"))
    step = "def step(self, batch):\n    x, labels = batch\n    scores = self.net(x)\n"
    step += "".join(f"    {line}\n" for line in (*fragment.splitlines(), "return cost"))
    assert blamed(ask(fenced(step, "python") + fenced(message), library)) == list(marked(library))


def test_a_loop_that_fails_whatever_the_sizes_is_a_suspect(tmp_path):
    loop = code("""
        first, second = nn.Linear(3, 3), nn.Conv1d(1, 1, 3)
        solver = torch.optim.SGD(second.parameters(), lr=1)
        out = second(first(torch.ones(2, 1, 3)))
        out.sum().backward(retain_graph=True)
        solver.step()  # overwrites
        out.mean().backward()
    """)
    report = fenced(stderr_of(tmp_path, {"train.py": loop.replace("nn.Conv1d(1, 1, 3)", "nn.Linear(3, 7)")}))
    diagnosis = ask(report, {"train.py": loop})
    assert (diagnosis.verdict, blamed(diagnosis)) == ("suspects", [("train.py", 8)])


def test_the_users_of_a_function_that_the_message_names_are_run(tmp_path):
    library = {
        "kernel.py": code("""
            class Blur(torch.autograd.Function):
                @staticmethod
                def forward(ctx, x):
                    y = x / 3
                    ctx.save_for_backward(y)
                    return y
                @staticmethod
                def backward(ctx, grad):
                    return grad * ctx.saved_tensors[0]
        """),
        "api.py": "from kernel import Blur\n"
        "def soften(x):\n    y = Blur.apply(x)\n    y[0] = 0  # overwrites\n    return y",
    }
    script = "import torch, api\napi.soften(torch.ones(3, requires_grad=True)).sum().backward()"
    assert_located(ask(own_script(tmp_path, library, script), library | HELPERS), library)
