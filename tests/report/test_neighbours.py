"""The messages of the errors beside the overwritten save. The rules' tests read those of the installed torch."""

import pytest

from bot.model.report import Post
from bot.report import mentions_error, parse_report, parse_thread
from tests.diagnosis.support import BARE

SECOND = "RuntimeError: Trying to backward through the graph a second time"
LEAF = "RuntimeError: a leaf Variable that requires grad is being used in an in-place operation."
VIEW = "Output 0 of SplitBackward is a view and is being modified inplace. "


@pytest.mark.parametrize(
    ("text", "error", "wordings", "release"),
    [
        (f"{SECOND}, but the buffers have already been freed.", "second-backward", {"freed-graph"}, (1, 4)),
        (
            f"{SECOND}, but the saved intermediate results have already been freed.",
            "second-backward",
            {"freed-graph"},
            (1, 7),
        ),
        ("Trying to backward through the graph second time, but", "second-backward", {"freed-graph"}, (0, 1)),
        (LEAF.replace("requires ", "requi\nres "), "leaf-write", {"leaf"}, None),
        (LEAF.replace("a leaf", "a view of a leaf"), "leaf-write", {"view-of-leaf"}, None),
        (LEAF.replace("is being", "has been"), "leaf-write", {"leaf"}, (1, 4)),
        ("**leaf variable has been moved into the graph interior**", "leaf-write", {"moved-leaf"}, (1, 7)),
        (
            VIEW + "This view is an output of a function that returns multiple views. "
            "Inplace operators on such views is forbidden.",
            "view-write",
            {"view-written", "multiple-views"},
            (1, 8),
        ),
        ("Inference tensors do not track version counter.", "inference-tensor", {"inference-tracked"}, None),
    ],
)
def test_wordings(text, error, wordings, release):
    message = parse_report(text).error
    assert (message.kind, message.wordings, next(iter(message.releases), None)) == (error, wordings, release)
    assert mentions_error(text)


def test_the_overwritten_save_comes_first_in_a_post_and_in_a_thread():
    assert parse_report(f"{SECOND}\n\nand with retain_graph:\n{BARE}").error.kind == "overwritten-save"
    assert parse_thread("", [Post("ada", SECOND), Post("ada", BARE)]).error.kind == "overwritten-save"
    assert parse_thread("", [Post("ada", BARE), Post("ada", f"/diagnose\n{LEAF}")]).error.kind == "leaf-write"


def test_frames_without_a_header_that_end_in_forward_are_the_failing_ones():
    report = parse_report(f'  File "net.py", line 8, in forward\n{LEAF}')
    assert ([frame.line for frame in report.backward_frames], report.forward_frames) == ([8], ())


def test_the_advice_in_the_message_is_nothing_that_was_tried():
    advice = (
        ", but the buffers have already been freed. Specify retain_graph=True when calling backward the first time."
    )
    report = parse_report(SECOND + advice)
    assert (report.tried, report.settings) == (frozenset(), ())
