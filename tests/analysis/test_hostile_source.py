"""Source is read, never run, and whatever it holds the reading ends within its budget."""

import sys

import pytest

from bot.autograd.context import Context
from bot.faults.overwritten import find_faults
from bot.search.entries import Entry
from bot.search.runs import Runner
from tests.diagnosis.support import BARE, IMPORTS, ask, assert_located, tree_of

BUDGET = 8_000
FAULT = "y = torch.randn(3, requires_grad=True).exp()\ny += 1  # overwrites\ny.sum().backward()\n"

# The fault that follows each of these is still found.
SURVIVED = {
    "huge loop": "n = 0\nfor i in range(10 ** 15):\n    n += i\n",
    "endless loop": "import random\nwhile True:\n    if random.random() > 2:\n        break\n",
    "huge comprehension": "a = [i * j for i in range(10 ** 9) for j in range(10 ** 9)]\n",
    "huge range as a list": "a = list(range(10 ** 12))\nb = sum(range(10 ** 12))\nc = 0.5 in range(10 ** 12)\n",
    "repeated string": "s = 'ab' * 10 ** 11\n",
    "doubled string": "s = 'ab'\n" + "s = s + s\n" * 60,
    "doubled f-string": "s = 'ab'\n" + "s = f'{s}{s}'\n" * 60,
    "padded string": "a = 'x'.ljust(10 ** 11)\nb = '1'.zfill(10 ** 11)\nc = 'x'.center(10 ** 11)\n",
    "wide format": "a = '%099999999999d' % 1\nb = '{:>99999999999}'.format(1)\nc = f'{1:99999999999}'\n",
    "computed width": "n = 10 ** 11\na = '%*d' % (n, 1)\nb = '{:{}}'.format(1, n)\nc = f'{1:{n}}'\n",
    "replaced string": "s = 'a' * 1000\n" + "s = s.replace('a', s)\n" * 6,
    "joined string": "s = 'a' * 1000\n" + "s = s.join([s] * 1000)\n" * 6,
    "repeated list": "a = [0] * 10 ** 11\n",
    "doubled list": "a = [0]\n" + "a = a + a\n" * 60,
    "list extended by itself": "a = [0]\n" + "a.extend(a)\na += a\n" * 30,
    "list unpacked into itself": "a = [0]\n" + "a = [*a, *a]\n" * 60,
    "nested tuples": "a = (0,)\n" + "a = (a, a)\n" * 60 + "b = {a: 1}\nc = str(a)\nd = a == a\n",
    "list that holds itself": "import copy\na = []\na.append(a)\nb = copy.deepcopy(a)\nc = str(a)\nd = a == b\n",
    "tower of powers": "n = 9 ** 9 ** 9 ** 9\nm = 1 << 10 ** 12\nk = pow(9, 10 ** 12)\n",
    "squared number": "n = 99\n" + "n = n * n\n" * 60,
    "huge tensor": "t = torch.zeros(10 ** 9, 10 ** 9)\nparts = t.chunk(10 ** 9)\nrows = list(t.unbind(0))\n",
    "endless recursion": "def f(n):\n    return f(n + 1)\nf(0)\n",
    "mutual recursion": "def f(n):\n    return g(n)\ndef g(n):\n    return f(n)\nf(0)\n",
    "recursive __getattr__": "class A:\n    def __getattr__(self, name):\n        return self.other\nA().x\n",
    "module that holds itself": "m = nn.Module()\nm.me = m\nm.eval()\nlist(m.parameters())\n",
    "import cycle": "from first import value\nfrom second import *\nprint(value, missing)\n",
    "many branches": "import os\nn = 0\n" + "".join(f"if os.getenv('V{i}'):\n    n = n * 2 + {i}\n" for i in range(40)),
}
# These may use up the budget.
ENDED = {
    "nested loops": "".join(f"{' ' * i}for i{i} in range(9):\n" for i in range(15)) + " " * 15 + "n = i0\n",
    "tree of calls": "def f0():\n    pass\n"
    + "".join(f"def f{i + 1}():\n    f{i}()\n    f{i}()\n" for i in range(50))
    + "f50()\n",
    "branching recursion": "def f(t):\n    return [f(t) for _ in range(12)] if t.go() else t\nf(unknown)\n",
    "long expression": "n = " + "1 + " * 2500 + "1\n",
    "diamond of classes": "class A0: pass\nclass B0: pass\n"
    + "".join(f"class A{i + 1}(A{i}, B{i}): pass\nclass B{i + 1}(A{i}, B{i}): pass\n" for i in range(40))
    + "A40().x\n",
    "nested tuples as a loss": "a = (torch.ones(1),)\n" + "a = (a, a)\n" * 60 + "unknown(a).backward()\n",
}
CYCLE = {
    "first.py": "from second import *\nfrom second import value\n",
    "second.py": "from first import *\nfrom first import value\n",
}


def trace_of(source):
    tree = tree_of({"train.py": IMPORTS + source + FAULT, **CYCLE})
    return Runner(tree, Context()).run(Entry("script", "train.py", budget=BUDGET))


@pytest.mark.parametrize("name", SURVIVED)
def test_the_code_after_it_is_still_read(name):
    trace = trace_of(SURVIVED[name])
    assert not trace.exhausted and trace.steps <= BUDGET
    assert [fault.write.op for fault in find_faults(trace)][:1] in (["add_"], ["add_.scalar"])


@pytest.mark.parametrize("name", ENDED)
def test_it_ends_within_the_budget(name):
    trace = trace_of(ENDED[name])
    assert trace.steps <= BUDGET * 1.1
    assert trace.exhausted or find_faults(trace)


def test_nothing_in_the_repository_is_executed(tmp_path):
    witness = tmp_path / "witness"
    touch = f"open({str(witness)!r}, 'w').close()"
    files = {
        "train.py": f"{IMPORTS}import os, yaml, never_imported\n{touch}\neval({touch!r})\nexec({touch!r})\n"
        f"os.mkdir({str(witness)!r})\nprint(never_imported.value, yaml.unsafe_load(open('run.yaml'))['key'])\n{FAULT}",
        "never_imported.py": f"value = {touch}\n",
        "run.yaml": f"key: !!python/object/apply:os.mkdir [{str(witness)!r}]\n",
    }
    assert_located(ask(BARE, files), files)
    assert not witness.exists() and "never_imported" not in sys.modules
