"""Choosing among faults by the message, the frames and the shapes."""

import re

import pytest

from bot.judge.versions import torch_versions
from bot.report import parse_report
from tests.diagnosis.support import BARE, ask, assert_located, blamed, code, fenced, marked, message_in, stderr_of


def script(width=12, activation="sigmoid", writes=1):
    return code(f"""
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.fc = nn.Linear(5, {width})
            def forward(self, x):
                out = self.fc(x).{activation}()
                for _ in range({writes}):
                    out += 1  # overwrites
                return out
        def main():
            Net()(torch.randn(3, 5)).sum().backward()
        if __name__ == "__main__":
            main()
    """)


RIVALS = {"shape": {"width": 40}, "node": {"activation": "tanh"}, "counter": {"writes": 3}}


@pytest.mark.parametrize("failing", ["train_a.py", "train_b.py"])
@pytest.mark.parametrize("clue", RIVALS)
def test_the_message_alone_chooses_among_duplicate_scripts(clue, failing, tmp_path):
    files = {"train_a.py": script(), "train_b.py": script(**RIVALS[clue])}
    assert_located(ask(message_in(stderr_of(tmp_path, files, failing)), files), files, failing)


@pytest.mark.parametrize("failing", ["narrow.py", "wide.py"])
def test_the_shape_chooses_among_models_that_no_script_runs(failing, tmp_path):
    files = {"narrow.py": script(12), "wide.py": script(40)}
    library = {path: text.partition("def main")[0] for path, text in files.items()}
    assert_located(ask(message_in(stderr_of(tmp_path, files, failing)), library), library, failing)


def test_identical_scripts_are_suspects_until_a_traceback_names_one(tmp_path):
    files = {"train_a.py": script(), "train_b.py": script()}
    stderr = stderr_of(tmp_path, files, "train_b.py")
    tied = ask(message_in(stderr), files)
    assert (tied.verdict, set(blamed(tied))) == ("suspects", marked(files))
    assert_located(ask(fenced(stderr), files), files, "train_b.py")


def test_a_message_that_no_fault_would_print_blames_nothing(tmp_path):
    stderr = stderr_of(tmp_path, {"train.py": script(activation="tanh")})
    diagnosis = ask(fenced(stderr), {"train.py": script(activation="sigmoid")})
    assert (diagnosis.verdict, diagnosis.findings) == ("unlocated", ())


BLOCKS = code("""
    class Used(nn.Module):
        def forward(self, x):
            out = x.relu()
            out += x  # overwrites
            return out
    class Twin(nn.Module):
        def forward(self, x):
            out = x.relu()
            out += x
            return out
    class Sound(nn.Module):
        def forward(self, x):
            out = x * 2
            out += x
            return out
""")
USES_ONE = {
    "blocks.py": BLOCKS,
    "train.py": code("""
        from blocks import Used
        def step(net):
            loss = net(torch.randn(3, 5, requires_grad=True)).sum()
            loss.backward()
        for _ in range(2):
            step(Used())
    """),
}


def test_a_bare_message_is_ranked_by_reachability():
    assert_located(ask(BARE, USES_ONE), USES_ONE)


def test_a_twin_is_the_same_fault_and_not_just_the_same_text(tmp_path):
    diagnosis = ask(fenced(stderr_of(tmp_path, USES_ONE)), USES_ONE)
    assert_located(diagnosis, USES_ONE)
    assert [twin.function for twin in diagnosis.findings[0].twins] == ["Twin.forward"]


@pytest.mark.parametrize("drift", [1, 30, 200])
def test_frames_from_another_revision_still_find_the_backward(drift, tmp_path):
    stderr = stderr_of(tmp_path, USES_ONE)
    moved = {path: "\n" * drift + text for path, text in USES_ONE.items()}
    diagnosis = ask(fenced(stderr), moved)
    assert_located(diagnosis, moved)
    assert diagnosis.findings[0].backward_at.line == 7 + drift
    assert any("in the traceback" in clue for clue in diagnosis.findings[0].clues)


def test_anomaly_mode_chooses_between_two_writes_with_one_message(tmp_path):
    text = code("""
        import os
        torch.autograd.set_detect_anomaly(True)
        def left(x):
            y = x.exp()
            return y.add_(1)
        def right(x):
            y = x.exp()
            return y.mul_(2)  # overwrites
        x = torch.randn(3, requires_grad=True)
        (left(x) if x.sum() > 1e9 else right(x)).sum().backward()
    """)
    stderr = stderr_of(tmp_path, {"train.py": text})
    assert_located(ask(fenced(stderr), {"train.py": text}), {"train.py": text})
    assert ask(message_in(stderr), {"train.py": text}).verdict == "suspects"


REGISTRY = {
    "train.py": code("""
        import argparse, importlib
        from registry import MODELS
        parser = argparse.ArgumentParser()
        parser.add_argument("--model")
        name = parser.parse_args().model
        importlib.import_module("zoo." + name)
        MODELS[name]()(torch.randn(3, 5, requires_grad=True)).sum().backward()
    """),
    "registry.py": "MODELS = {}\ndef register(cls):\n    MODELS[cls.__name__.lower()] = cls\n    return cls\n",
    "zoo/__init__.py": "",
    **{
        f"zoo/{name}.py": code(f"""
            from registry import register
            @register
            class {name.title()}(nn.Module):
                def forward(self, x):
                    return x.exp().{write}(2)  # overwrites
        """)
        for name, write in [("alder", "add_"), ("birch", "mul_")]
    },
}
FILLED_BY_PACKAGE = REGISTRY | {
    "train.py": re.sub("importlib.import_module.*", "import zoo", REGISTRY["train.py"]),
    "zoo/__init__.py": "from . import alder, birch\n",
}


@pytest.mark.parametrize("name", ["alder", "birch"])
@pytest.mark.parametrize("files", [REGISTRY, FILLED_BY_PACKAGE], ids=["import_module", "package"])
def test_a_registry_is_filled_by_imports_whose_names_are_never_used(files, name, tmp_path):
    stderr = stderr_of(tmp_path, files, arguments=["--model", name])
    assert_located(ask(fenced(f"$ python train.py --model {name}\n{stderr}"), files), files, f"zoo/{name}.py")


def message(node):
    return (
        f"{BARE}: [torch.FloatTensor [3, 5]], which is output 0 of {node}, is at version 1; expected version 0 instead."
    )


def through(path):
    return f'Traceback (most recent call last):\n  File "/env/site-packages/{path}", line 9, in backward\n    run()\n'


@pytest.mark.parametrize(
    ("report", "oldest", "newest"),
    [
        (message("ReluBackward1"), (1, 0), (1, 9)),
        (message("SigmoidBackward"), (1, 0), (1, 9)),
        (message("SigmoidBackward0"), (1, 10), (2, 12)),
        (message("Sigmoid"), (2, 13), (2, 13)),
        (through("torch/tensor.py") + message("AddBackward0"), (1, 0), (1, 8)),
        (through("torch/autograd/graph.py") + message("ReluBackward0"), (2, 1), (2, 12)),
        ("I use torch 1.11.0.\n" + message("ReluBackward0"), (1, 11), (1, 11)),
    ],
    ids=["Relu1", "no digit", "digit", "no suffix", "tensor.py", "graph.py", "stated"],
)
def test_the_likeliest_release_is_inferred(report, oldest, newest):
    assert oldest <= torch_versions(parse_report(report))[0] <= newest


@pytest.mark.parametrize(
    ("release", "node", "expected"),
    [
        ("1.7.1", "MulBackward0", "located"),
        ("1.7.1", "DivBackward0", "unlocated"),
        ("1.13.0", "AddBackward0", "located"),
        ("1.13.0", "MulBackward0", "unlocated"),
    ],
)
def test_a_saved_input_is_named_after_its_maker_by_old_releases_and_its_writer_by_new_ones(release, node, expected):
    text = code("h = torch.randn(3, 5, requires_grad=True) * 2\ny = h.sin()\nh += 1\ny.sum().backward()\n")
    assert ask(f"torch=={release}\n{message(node)}", {"train.py": text}).verdict == expected


def test_a_port_to_another_framework_is_no_rival(tmp_path):
    files = {"torch_net.py": script().partition("def main")[0]}
    port = files["torch_net.py"].replace("import torch\n", "import paddle\n").replace("  # overwrites", "")
    port = re.sub(r"(?m)^(import torch|from torch).*", "from paddle import nn", port)
    error = message_in(stderr_of(tmp_path, {"train.py": script()}))
    assert blamed(ask(error, {"paddle_net.py": port})) == []
    assert_located(ask(error, files | {"paddle_net.py": port}), files)


def test_a_layer_that_writes_a_fraction_is_found_among_many_that_no_script_runs(tmp_path):
    faulty = script().replace("out += 1", "out += 1e-8").partition("def main")[0]
    heavy = script().replace("out += 1  # overwrites", "out = out + 1").partition("def main")[0]
    heavy = heavy.replace(
        "self.fc = ", "self.rest = [[nn.Linear(5, 5) for a in 'a' * 30] for b in 'b' * 30]\n        self.fc = "
    )
    files = {f"a{number}.py": heavy for number in range(20)} | {"z.py": faulty}
    assert_located(ask(message_in(stderr_of(tmp_path, {"train.py": script()})), files), files)


def test_a_message_without_a_node_rules_out_an_activations_output():
    layer = code("""
        class Net(nn.Module):
            def forward(self, x):
                x = F.relu(x, inplace=True)
                x += 1
                return x
    """)
    error = f"{BARE}: [torch.FloatTensor [256]] is at version 4; expected version 3 instead."
    assert ask(error, {"net.py": layer}).verdict != "located"
