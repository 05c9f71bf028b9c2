"""The block for pasting, from the tracer's hand to the report."""

import html

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bot.model.report import Frame, TracedSites
from bot.report import parse_report, traced
from bot.report.traced import read_traced
from bot.trace import agent

ROOT = "/home/ada/project"
MAIN = (f"{ROOT}/train.py", 8, "<module>")
FAULT = agent.Fault(
    "one of the variables needed for gradient computation has been modified by an inplace operation: "
    "[torch.FloatTensor [8, 64]], which is output 0 of ReluBackward0, is at version 2; expected version 0 instead.",
    "1.10.2",
    ((f"{ROOT}/train.py", 9, "<module>"),),
    agent.Site("ReluBackward0", (MAIN, (f"{ROOT}/my models/net.py", 12, "forward"))),
    (agent.Site("add_", (MAIN, (f"{ROOT}/my models/net.py", 13, "forward"))), agent.Site("mul_", (MAIN,))),
    ("Torch does not show this tensor, so the write was matched by versions and shape.",),
)
BLOCK = agent.format_block(FAULT, ROOT)
SITES = TracedSites(
    (Frame("train.py", 8, "<module>"), Frame("my models/net.py", 12, "forward")),
    (
        (Frame("train.py", 8, "<module>"), Frame("my models/net.py", 13, "forward")),
        (Frame("train.py", 8, "<module>"),),
    ),
)


def test_the_block_alone_is_a_full_report():
    report = parse_report(BLOCK)
    assert (report.torch, report.traced) == ("1.10.2", SITES)
    assert (report.error.grad_fn, report.error.shape, report.error.version) == ("ReluBackward0", (8, 64), 2)
    assert report.backward_frames == (Frame("train.py", 9, "<module>"),)
    assert not report.code and "ada" not in BLOCK


@pytest.mark.parametrize(
    "paste",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "".join(f"> > {line}\n" for line in text.splitlines()),
        lambda text: text.replace("```text", "").replace("```", "").replace("\n  ", "\n"),
        lambda text: text.replace("\n", "\n\n").replace("  ", "\xa0 "),
        lambda text: f"I ran `{traced.HEADER}`:\n{text}\nwritten by me\n  other.py:1 in f",
        lambda text: text.partition("note:")[0],
        html.escape,
    ],
)
def test_survives_pasting(paste):
    assert read_traced(paste(BLOCK)) == SITES


@pytest.mark.parametrize("text", ["", traced.HEADER, BLOCK.replace("v1", "v2"), BLOCK.replace("v1", "v12")])
def test_other_text_and_other_versions_are_no_trace(text):
    assert read_traced(text) is None


def test_a_block_with_a_write_wins_over_one_without():
    save_only = agent.format_block(FAULT._replace(writes=()), ROOT)
    assert read_traced(save_only) == TracedSites(SITES.saved, ())
    assert read_traced(save_only + "\n" + BLOCK) == SITES


def test_a_write_deep_in_a_library_keeps_the_projects_line():
    stack = (MAIN, *[("/env/site-packages/timm/x.py", line, "forward") for line in range(1, 30)])
    (write,) = read_traced(agent.format_block(FAULT._replace(writes=(agent.Site("add_", stack),)), ROOT)).writes
    assert (len(write), write[0].path, write[-1].line) == (8, "train.py", 29)


def test_what_is_read_is_bounded():
    sites = read_traced(traced.HEADER + "\n" + ("written by add_\n" + "a.py:1 in f\n" * 100) * 10_000)
    assert (len(sites.writes), len(sites.writes[0])) == (20, 40)


PIECES = ["\n", "saved by x\n", "written by x\n", "a.py", ":", "7", "²", "9" * 5000, " in ", "f", "\x1b", "&#0;"]


@settings(max_examples=150, derandomize=True, database=None)
@given(st.lists(st.sampled_from([*PIECES, "a.py:7 in f\n"]), max_size=30))
def test_any_text_gives_plain_frames_or_nothing(pieces):
    sites = read_traced(traced.HEADER + "\nwritten by x\n" + "".join(pieces))
    for frame in [frame for stack in (sites.saved, *sites.writes) for frame in stack] if sites else []:
        assert frame.line > 0 and frame.path.isprintable() and frame.function.isprintable()


@pytest.mark.parametrize(
    ("path", "root", "expected"),
    [
        ("/home/ada/project/a/net.py", ROOT, "a/net.py"),
        ("/home/ada/net.py", ROOT, "net.py"),
        ("/home/ada/project/net.py", "/", "project/net.py"),
        ("/home/ada/project/net.py", "/home", "project/net.py"),
        ("/home/ada/project/net.py", "/home/ada", "project/net.py"),
        ("/home/grace/lib/net.py", ROOT, "lib/net.py"),
        ("/scratch/ada/lib/net.py", ROOT, "net.py"),
        ("/srv/app/users/models/net.py", "/srv/app", "users/models/net.py"),
        ("/home/ada/project/.venv/lib/python3.8/site-packages/timm/x.py", ROOT, "site-packages/timm/x.py"),
        ("C:\\Users\\Grace\\lib\\net.py", "D:\\work", "lib/net.py"),
        ("/tmp/ipykernel_41/123.py", ROOT, "<cell>"),
        ("/home/ada/project/a\n```\x1b.py", ROOT, "a?????.py"),
    ],
)
def test_paths_carry_no_home_directory(path, root, expected, monkeypatch):
    monkeypatch.setenv("HOME", "/home/ada")
    assert agent.public_path(path, root) == expected
