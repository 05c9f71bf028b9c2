"""Small seeded versions of benchmarks/unlabelled.py, on repositories made of the test programs."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.properties.checking import Checker, hidden_by_more_code
from benchmarks.properties.injection import injections
from benchmarks.properties.renaming import changed_by_renaming, renamed
from bot.doctor import diagnose
from bot.report import parse_report
from bot.source import SourceTree
from tests.diagnosis.support import code, run
from tests.programs.runner import ERROR, PROGRAMS

SOUND = code("""
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.second = nn.Linear(4, 4), nn.Linear(4, 4)
            self.bend = nn.Tanh()

        def forward(self, x):
            x = F.relu(self.first(x))
            x = self.bend(self.second(x))
            return x

    net = Net()
    solver = torch.optim.SGD(net.parameters(), lr=0.1)
    for _ in range(2):
        loss = net(torch.ones(3, 4)).sum()
        loss.backward()
        solver.step()
""")
SINGLE_FILES = [one for one in PROGRAMS if len(one.files) == 1 and not one.recorded]
some_programs = st.lists(st.sampled_from(SINGLE_FILES), min_size=3, max_size=6, unique_by=lambda one: one.name)
seeded = settings(derandomize=True, max_examples=12, deadline=None)


def repository(programs):
    """Their classes and functions share names, as a real repository's do."""
    return SourceTree.from_files({f"{one.name}.py": next(iter(one.files.values())) for one in programs})


@seeded
@given(some_programs)
def test_more_code_hides_nothing(programs):
    tree = repository(programs)
    shown, hidden = hidden_by_more_code(tree, Checker(tree).writes())
    assert shown and not hidden


@seeded
@given(some_programs, st.integers(0, 99))
def test_names_mean_nothing(programs, seed):
    tree = repository(programs)
    assert changed_by_renaming(tree, Checker(tree).writes(), seed) == []


@pytest.mark.parametrize("program", SINGLE_FILES[::12], ids=lambda one: one.name)
def test_a_renamed_program_is_the_same_program(program, tmp_path):
    tree, paths = renamed(repository([program]), 0)
    [(old, new)] = paths.items()
    assert old != new and ERROR in run(tmp_path, {new: tree.text(new)}, new).stderr


def test_few_writes_stay_unknown():
    checker = Checker(repository(SINGLE_FILES))
    outcomes = [checker.ruling(one.path, one.line).outcome for one in checker.writes()]
    assert len(outcomes) > 50 and outcomes.count("unknown") <= len(outcomes) // 20


def test_an_injected_fault_fails_on_torch_and_is_found(tmp_path):
    tree = SourceTree.from_files({"train.py": SOUND.encode()})
    faults = injections(tree, tree.python_paths, random.Random(0), 3)
    assert {fault.kind for fault in faults} == {"named", "unnamed", "step"}
    for fault in faults:
        assert ERROR in run(tmp_path, {fault.path: fault.source}, fault.path).stderr, fault[:3]
        answer = diagnose(parse_report(fault.report), SourceTree.from_files({fault.path: fault.source.encode()}))
        assert answer.findings[0].write.line == fault.line, fault[:3]
