"""Reporters say what they ran in many ways, and seldom as one command line."""

import pytest

from bot.report import parse_report
from tests.diagnosis.support import ask, assert_located, code, fenced, message_in, stderr_of

NET = code("""
    class Net(nn.Module):
        def __init__(self, merge="none"):
            super().__init__()
            self.fc, self.merge = nn.Linear(5, 7), merge
        def forward(self, x):
            out = self.fc(x).tanh()
            if self.merge == "scale":
                out *= 2
            if self.merge == "shift":
                out += 1  # overwrites
            return out
""")
TRAIN = code("""
    import argparse, yaml
    from net import Net
    parser = argparse.ArgumentParser()
    parser.add_argument("--merge", default="none")
    parser.add_argument("--shifted", action="store_true")
    if __name__ == "__main__":
        args = parser.parse_args()
        head = yaml.safe_load(open(__file__.replace("train.py", "") + "run.yaml"))["head"]
        Net("shift" if args.shifted else head.get("kind", args.merge))(torch.randn(3, 5)).sum().backward()
""")
FILES = {"net.py": NET, "train.py": TRAIN, "run.yaml": "head:\n  width: 3\n"}


@pytest.fixture(scope="module")
def error(tmp_path_factory):
    return message_in(stderr_of(tmp_path_factory.mktemp("run"), FILES, arguments=["--merge", "shift"]))


@pytest.mark.parametrize(
    "words",
    [
        "Plain `python train.py` is fine, but with --shifted I get",
        "It fails once I pass --merge shift:",
        "I set `merge` to shift.",
        "I changed the merge from scale to shift.",
        "```yaml\nhead:\n  # kind: scale\n  kind: shift\n```",
        "With the `shifted` option set to True:",
        "`python train.py --merge none` trains, while `python train.py --merge shift` gives",
        "My config:\n```yaml\nhead:\n  width: 3\n  kind: shift\n```",
        "In my own loop I build it like this:\n```python\nmodel = Net(merge='shift')\n```",
        "```python\nmodel = pk.models.Net('shift')\nmodel(batch).sum().backward()\n```",
        "```python\nout = Net('shift')(batch)\n(out.sum() + 1).backward()\n```",
    ],
)
def test_the_stated_option_chooses_the_write(words, error):
    diagnosis = ask(f"{words}\n\n{fenced(error)}", FILES)
    assert_located(diagnosis, FILES)
    assert not diagnosis.findings[0].guesses


def test_without_a_statement_the_writes_are_only_suspects(error):
    assert ask(fenced(error), FILES).verdict == "suspects"


def test_a_value_that_is_only_named_keeps_the_default_from_being_located(error):
    files = FILES | {"train.py": TRAIN.replace('default="none"', 'default="scale"')}
    files["net.py"] = NET.replace('if self.merge == "shift"', 'elif self.merge == "shift"')
    assert ask(fenced(error), files).verdict == "located"
    assert ask("The shift variant crashes.\n" + fenced(error), files).verdict == "suspects"


def test_a_fault_in_another_script_is_not_located(error):
    other = code("""
        if __name__ == "__main__":
            out = nn.Linear(5, 7)(torch.randn(3, 5)).tanh()
            out += 1
            out.sum().backward()
    """)
    files = {"train.py": other.replace("out += 1", "pass"), "old/train_old.py": other}
    assert ask(fenced(error), files).verdict == "located"
    assert ask("I ran `python train.py`.\n" + fenced(error), files).verdict != "located"


@pytest.mark.parametrize(
    ("text", "settings"),
    [
        ("with --amp and --lr 0.5, or --net=tiny", {"amp": True, "lr": 0.5, "net": "tiny"}),
        ("python train.py --amp", {}),
        ("I changed the depth to 12 and set retain_graph to True", {"depth": 12}),
        ("```\nneck:\n  name: FPN\n  sizes: [1, 2]\nepochs: 3\n```", {"neck.name": "FPN", "epochs": 3}),
        ("```\nif a:\n    b()\nelse:\n    c()\n```", {}),
    ],
)
def test_settings_are_read_from_prose_and_yaml(text, settings):
    assert dict(parse_report(text).settings) == settings
