from dataclasses import replace

import pytest

from bot.diagnosis.history import check_releases, recent_releases
from bot.diagnosis.repair import is_repaired
from bot.model.diagnosis import Diagnosis, Verdict
from bot.source import SourceTree
from tests.render.samples import FINDING, FIXED, REPORT, SOURCE, located, place

UNLOCATED = Diagnosis(Verdict.UNLOCATED, REPORT)
HIDDEN = SOURCE.replace(b"self.relu", b"self.activations[self.kind]")


def tree(source, **others):
    return SourceTree.from_files({"models/net.py": source, **{f"{name}.py": text for name, text in others.items()}})


def check(releases, head=FIXED, current=UNLOCATED, with_trees=True):
    """`releases` holds the source of v1.0, v1.1, ...; None cannot be downloaded."""
    sources = {f"v1.{minor}": source for minor, source in enumerate(releases)}
    calls = []

    def diagnose_at(tag):
        calls.append(tag)
        return sources[tag] and (located() if sources[tag] == SOURCE else UNLOCATED)

    def tree_at(tag):
        source = sources[tag] if tag else head
        return source and tree(source)

    return check_releases(current, list(sources), diagnose_at, tree_at=tree_at if with_trees else None), calls


def test_releases_are_final_versions_newest_first():
    tags = ["v0.9.0", "v0.10.0", "1.0.0rc1", "v1.0.0-beta", "weights", "2021", "0.10", "release-0.2", "v0.9.0.post1"]
    assert recent_releases(tags) == ["v0.10.0", "v0.9.0.post1", "v0.9.0", "release-0.2"]


@pytest.mark.parametrize("with_trees", [True, False])
@pytest.mark.parametrize("clean", range(8))
def test_names_the_first_release_without_the_fault(clean, with_trees):
    result, calls = check([SOURCE] * 12 + [FIXED] * clean, with_trees=with_trees)
    assert result.verdict is Verdict.ALREADY_FIXED
    assert result.fixed_in == ("v1.12" if clean else None)
    assert int(result.faulty_release[3:]) < 12
    assert result.findings[0].fix is None
    assert len(calls) == len(set(calls)) <= 6


def test_gives_up_after_four_releases():
    result, calls = check([SOURCE] + [FIXED] * 50)
    assert result is UNLOCATED and len(calls) == 4


@pytest.mark.parametrize("verdict", [Verdict.LOCATED, Verdict.IN_REPORT, Verdict.NOT_DETECTED])
def test_a_settled_verdict_costs_nothing(verdict):
    current = replace(UNLOCATED, verdict=verdict)
    assert check([SOURCE], current=current) == (current, [])


def test_no_releases():
    assert check([]) == (UNLOCATED, [])


def test_a_write_that_is_still_a_suspect_is_not_fixed():
    current = replace(located(), verdict=Verdict.SUSPECTS)
    assert check([SOURCE], current=current, with_trees=False)[0] is current


def test_a_fault_hidden_from_the_analysis_is_not_fixed():
    assert check([SOURCE, HIDDEN], head=HIDDEN)[0] is UNLOCATED


@pytest.mark.parametrize("between", [HIDDEN, None])
def test_a_release_that_hides_the_fault_or_cannot_be_read_is_not_the_fix(between):
    assert check([SOURCE, between, FIXED])[0].fixed_in == "v1.2"


@pytest.mark.parametrize(
    ("write", "repaired"),
    [
        (b"out = out + x", True),
        (b"out = torch.add(out, x)", True),
        (b"out = out.clone(); out += x", True),
        (b"out = pure(out, x)", True),
        (b"out  +=  (x)  # reformatted", False),
        (b"y = out; y += x", False),
        (b"out.add_(x)", False),
        (b"out[:] = out + x", False),
        (b"torch.add(out, x, out=out)", False),
        (b"out = merge(out, x)", False),
        (b"out = indirect(out, x)", False),
        (b"log(stats.detach()); out += x", False),
    ],
)
def test_repair_or_refactor(write, repaired):
    helpers = b"def merge(a, b):\n a += b\n return a\ndef indirect(a, b): return merge(a, b)\ndef pure(a, b): return a"
    assert is_repaired(FINDING, tree(SOURCE), tree(SOURCE.replace(b"out += x", write), helpers=helpers)) == repaired


def test_a_moved_file_or_renamed_class_is_no_repair():
    assert not is_repaired(FINDING, tree(SOURCE), SourceTree.from_files({"src/net.py": SOURCE}))
    assert not is_repaired(FINDING, tree(SOURCE), tree(SOURCE.replace(b"Block", b"Unit")))


def test_the_same_text_in_another_class_does_not_hide_a_repair():
    twin = SOURCE.replace(b"Block", b"Other")
    assert is_repaired(FINDING, tree(SOURCE + twin), tree(twin + FIXED))


@pytest.mark.parametrize(("flag", "repaired"), [(b"", True), (b", inplace=False", True), (b", True", False)])
def test_a_dropped_flag(flag, repaired):
    old = b"class A:\n def __init__(s):\n  s.d = nn.Dropout(0.1, inplace=True)\n def forward(s, x):\n  return s.d(x)\n"
    write = place(5, source=old)
    fault = replace(FINDING, write=write, saved_at=write, origin=place(3, source=old))
    assert is_repaired(fault, tree(old), tree(old.replace(b", inplace=True", flag))) == repaired


def test_a_step_moved_behind_the_backward_pass():
    old = b"def train():\n y = net(x)\n a.backward()\n opt.step()\n b.backward()\n"
    new = b"def train():\n y = net(x)\n a.backward()\n b.backward()\n opt.step()\n"
    fault = replace(FINDING, write=place(4, source=old), saved_at=place(2, source=old))
    assert is_repaired(fault, tree(old), tree(new))
    assert not is_repaired(fault, tree(old), tree(old.replace(b"opt", b"optimizer")))
