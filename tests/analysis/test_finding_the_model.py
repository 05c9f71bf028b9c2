"""Scripts reach their model in roundabout ways. Each must still be followed from the script to the update."""

import pytest

from bot.analysis.context import Context
from bot.analysis.entries import Entries
from bot.analysis.hazards import find_hazards
from bot.analysis.interpreter import Entry, Interpreter
from bot.analysis.repository import Repository
from bot.source import SourceTree

NETS = """
import torch
from torch import nn

class Faulty(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(4, 4)

    def forward(self, x):
        y = self.layer(x).exp()
        y += 1
        return y

class Sound(nn.Linear):
    def __init__(self):
        super().__init__(4, 4)
"""
TRAIN = "\nimport torch\nnet(torch.ones(2, 4)).sum().backward()\n"
BY_NAME = "import zoo.nets\nnet = getattr(zoo.nets, {})()"
WAYS = {
    "sys.modules": {"train.py": "import sys\nnet = getattr(sys.modules['zoo.nets'], 'NAME')()"},
    "__import__ gives the top package": {"train.py": "net = __import__('zoo.nets').nets.NAME()"},
    "a wrapper that we cannot see": {
        "train.py": "from absent import FancyParallel\nfrom zoo.nets import NAME\nnet = FancyParallel(NAME())"
    },
    "JSON with its comments stripped": {
        "options/run.json": '{"net": "NAME"}',
        "read_options.py": "import json\ndef read(path):\n    return json.loads(open(path).read().replace('//', ''))",
        "train.py": "import sys\nfrom read_options import read\n" + BY_NAME.format("read(sys.argv[1])['net']"),
    },
    "a Python config loaded by path": {
        "configs/run.py": "model = dict(name='NAME')",
        "train.py": "import imp, sys\n" + BY_NAME.format("imp.load_source('c', sys.argv[1]).model['name']"),
    },
}


def trace_of(files, **options):
    tree = SourceTree.from_files({path: text.encode() for path, text in {"zoo/nets.py": NETS, **files}.items()})
    context = Context(words=options.pop("words", frozenset()))
    return Interpreter(Repository(tree), context).run(Entry("script", "train.py", **options))


def written_lines(trace):
    return {hazard.write.site.key for hazard in find_hazards(trace) if hazard.backward and hazard.cost < 0.5}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(("name", "expected"), [("Faulty", {("zoo/nets.py", 12)}), ("Sound", set())])
def test_the_chosen_model_is_the_one_that_runs(way, name, expected):
    files = {path: text.replace("NAME", name) for path, text in WAYS[way].items()}
    trace = trace_of(files | {"train.py": files["train.py"] + TRAIN})
    assert len(trace.backwards[0].parameters) == 2
    assert written_lines(trace) == expected


@pytest.mark.parametrize(("words", "expected"), [(frozenset(), set()), ({"model7"}, {("zoo/nets.py", 12)})])
def test_a_long_chain_on_an_unknown_name_takes_its_first_arms_and_the_named_one(words, expected):
    arms = "".join(f"elif name == 'model{n}':\n    net = {'Faulty' if n == 7 else 'Sound'}()\n" for n in range(1, 9))
    script = f"import sys\nfrom zoo.nets import *\nname = sys.argv[1]\nif name == 'model0':\n    net = Sound()\n{arms}"
    trace = trace_of({"train.py": script + TRAIN}, tolerance=0.2, words=frozenset(words))
    assert written_lines(trace) == expected
    assert trace.pruned


def test_parameter_groups_of_a_large_model_come_out_whole():
    script = f"""
import torch
from torch import nn
def optimizer_for(net):
    decayed = []
    for name, parameter in net.named_parameters():
        if parameter.requires_grad:
            decayed.append(parameter)
    return torch.optim.SGD([dict(params=decayed)], lr=1)
optimizer_for(nn.Sequential({"nn.Linear(4, 4), " * 200})).step()
"""
    assert len(trace_of({"train.py": script}).updates[0].parameters) == 400


def test_importing_does_not_follow_stars_for_a_builtin():
    files = {f"big/m{n}.py": f"from .m{n + 1} import *" for n in range(300)}
    files |= {"big/__init__.py": "from .m0 import *\nkinds = frozenset()", "train.py": "from big import kinds\nkinds"}
    assert trace_of(files).steps < 50


def test_a_decorator_that_only_idles_is_followed_once():
    helpers = "def documented(cls):\n    for n in [0] * 200:\n        cls.note = n\n    return cls\n"
    classes = "".join(f"@documented\nclass C{n}:\n    pass\n" for n in range(100))
    assert trace_of({"many.py": helpers + classes, "train.py": "import many\nmany.C0"}).steps < 1000


def test_files_that_write_after_an_activation_are_read_first():
    block = "import torch\ndef forward(self, x):\n    y = self.{}(x)\n    y += x\n    return y\n"
    files = {f"m{n}.py": block.format("relu" if n == 7 else "norm").encode() for n in range(20)}
    assert Entries(Repository(SourceTree.from_files(files)), Context()).model_files({})[0] == "m7.py"
