"""Scripts reach their model in roundabout ways. Each must still be followed from the script to the update."""

from dataclasses import replace

import pytest

from bot.autograd.context import Context
from bot.engine.machine import Hints
from bot.faults.overwritten import find_faults
from bot.search.entries import script
from bot.search.runs import Runner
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
    "a folder with a module of its own name": {
        "zoo/zoo.py": "",
        "train.py": "from zoo import nets\nnet = nets.NAME()",
    },
    "a checkout that imports itself by name": {
        "__init__.py": "",
        "train.py": "from project.zoo.nets import NAME\nnet = NAME()",
    },
    "a copy of yacs": {
        "config.py": "class CfgNode(dict):\n    def merge_from_other_cfg(self, other):\n        absent(self, other)",
        "run.yaml": "net: NAME",
        "train.py": "from config import CfgNode\ncfg = CfgNode()\ncfg.merge_from_file('run.yaml')\n"
        + BY_NAME.format("cfg.net"),
    },
    "a long config copied onto a class": {
        "run.yaml": "".join(f"option{number}: {number}\n" for number in range(300)) + "net: NAME",
        "train.py": """
import yaml
def as_class(settings):
    class Options: pass
    for key in settings:
        value = settings[key]
        setattr(Options, key, value)
    return Options
"""
        + BY_NAME.format("as_class(yaml.safe_load(open('run.yaml'))).net"),
    },
    "nested settings with gaps, flattened": {
        "run.yaml": "".join(f"gap{number}: null\n" for number in range(40)) + "model:\n  net: NAME",
        "train.py": """
import yaml
def flat(nested):
    found = {}
    for key, value in nested.items():
        if type(value) == dict:
            found.update(flat(value))
        else:
            found[key] = value
    return found
"""
        + BY_NAME.format("flat(yaml.safe_load(open('run.yaml')))['net']"),
    },
    "one of several clients": {
        "train.py": "import numpy\nfrom zoo.nets import NAME\nnet = numpy.random.choice([NAME(), NAME()], 2)[0]"
    },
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
    context = Context(hints=Hints(options.pop("words", frozenset())))
    return Runner(tree, context).run(replace(script("train.py"), **{"tolerance": 0.6} | options))


def written_lines(trace):
    return {fault.write.site.key for fault in find_faults(trace) if fault.backward and fault.cost < 0.5}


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
    program = f"import sys\nfrom zoo.nets import *\nname = sys.argv[1]\nif name == 'model0':\n    net = Sound()\n{arms}"
    trace = trace_of({"train.py": program + TRAIN}, tolerance=0.2, words=frozenset(words))
    assert written_lines(trace) == expected
    assert trace.pruned


def test_parameter_groups_of_a_large_model_come_out_whole():
    program = f"""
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
    assert len(trace_of({"train.py": program}).updates[0].parameters) == 400


def test_importing_does_not_follow_stars_for_a_builtin():
    files = {f"big/m{n}.py": f"from .m{n + 1} import *" for n in range(300)}
    files |= {"big/__init__.py": "from .m0 import *\nkinds = frozenset()", "train.py": "from big import kinds\nkinds"}
    assert trace_of(files).steps < 50


def test_a_decorator_that_only_idles_is_followed_once():
    helpers = "def documented(cls):\n    for n in [0] * 200:\n        cls.note = n\n    return cls\n"
    classes = "".join(f"@documented\nclass C{n}:\n    pass\n" for n in range(100))
    assert trace_of({"many.py": helpers + classes, "train.py": "import many\nmany.C0"}).steps < 1000


WORKER = """
import torch
from zoo.nets import *
def work(net=None, *rest):
    Faulty()(torch.ones(2, 4)).sum().backward()
"""
STARTS = {
    "a process": "import torch.multiprocessing as mp\nmp.Process(target=work, args=(Sound(),)).start()",
    "a thread": "import threading\nthreading.Thread(target=work).start()",
    "a thread's subclass": "import threading\nclass Job(threading.Thread):\n    run = work\nJob().start()",
    "a pool": "import multiprocessing\nmultiprocessing.Pool(2).map(work, [1, 2])",
    "an engine": "from ignite.engine import Engine\nEngine(work).run(None)",
    "sacred": """
import sacred
ex = sacred.Experiment()
@ex.config
def defaults():
    mode = "fit"
@ex.automain
def main(mode):
    {"fit": work, "show": print}[mode]()
""",
    "a buffer that has to fill": """
current_size = 0
for _ in range(10_000):
    current_size = min(current_size + 1, 500)
    if current_size >= 256:
        update = work
        update()
""",
    "data that we see as empty": "for batch in []:\n    Faulty()(batch).sum().backward()",
}


@pytest.mark.parametrize("start", STARTS)
def test_training_is_reached_however_it_is_started(start):
    assert written_lines(trace_of({"train.py": WORKER + STARTS[start]}, tolerance=0.2)) == {("zoo/nets.py", 12)}


def test_a_function_that_is_only_stored_is_not_run():
    assert not trace_of({"train.py": WORKER + "import atexit\natexit.register(work)"}).backwards


@pytest.mark.parametrize("pick", ["eval(args.model)", "globals()[args.model]"])
def test_a_class_picked_by_an_unknown_name_is_one_of_the_models(pick):
    options = "p = argparse.ArgumentParser()\np.add_argument('--model', required=True)\nargs = p.parse_args()"
    program = f"import argparse\nfrom zoo.nets import *\n{options}\nnet = {pick}()"
    assert written_lines(trace_of({"train.py": program + TRAIN})) == {("zoo/nets.py", 12)}


def test_a_validation_pass_is_skipped_but_a_policy_that_evaluates_is_not():
    program = """
import torch
from zoo.nets import *
def validate(net, loader):
    net.eval()
    for batch in loader:
        net(batch)
def evaluate(net, state):
    return net(state)
net = Sound()
net(torch.ones(2, 4)).sum().backward()
validate(net, [torch.ones(2, 4)])
evaluate(Faulty(), torch.ones(2, 4)).sum().backward()
"""
    trace = trace_of({"train.py": program})
    assert {forward.site.call.function for forward in trace.forwards} == {"<module>", "evaluate", "Faulty.forward"}
    assert written_lines(trace) == {("zoo/nets.py", 12)}
